"""`Chat`: a tokenizer's chat template, on a fixed date, up to where the model's answer begins."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from intent_interp.core import InputError
from intent_interp.runtime.prompts import Conversation
from intent_interp.runtime.thoughts import Thought, thought_in

# An ordinary day. A template that read the clock would change every result overnight.
DEFAULT_DATE = "2026-01-15"
_CLOCK = re.compile(r"""strftime_now\s*\((?:\s*(["'])(?P<format>.*?)\1\s*\))?""")
_QUESTION = {"role": "user", "content": "?"}
_PLACEHOLDER = "\ufdd1"


@dataclass(frozen=True)
class Chat:
    tokenizer: Any
    keywords: Mapping[str, Any]
    date: datetime.date

    @cached_property
    def source(self) -> str:
        return self.tokenizer.get_chat_template(*map(self.keywords.get, ("chat_template", "tools")))

    @property
    def is_dated(self) -> bool:
        return bool(_CLOCK.search(self.source))

    @cached_property
    def thought(self) -> Thought | None:
        return thought_in(self.source)

    @cached_property
    def thinks_unless_stopped(self) -> bool:
        """Whether it takes an empty thought to make this model answer at once."""
        unthinking = replace(self, keywords={**self.keywords, "enable_thinking": False})
        return self.thought is not None and self.thought.is_closed(unthinking.prompt([_QUESTION]))

    @cached_property
    def takes_system_turn(self) -> bool:
        """Some chat templates refuse one, and some leave it out in silence."""
        turns = [{"role": "system", "content": _PLACEHOLDER}, _QUESTION]
        try:
            return _PLACEHOLDER in self.prompt(turns)
        except InputError:
            return False

    @cached_property
    def space_before_reply(self) -> str:
        """Some templates end their prompt at "[/INST]", and leave the space to the reply."""
        gap = self._around_reply[0].removeprefix(self.prompt([_QUESTION]))
        return gap if gap.isspace() else ""

    @property
    def after_reply(self) -> str:
        return self._around_reply[1]

    def prompt(self, turns: Conversation) -> str:
        """The turns, and all that comes before the model's next word."""
        text = self._rendered(turns, add_generation_prompt=True)
        # A template that cannot be told not to think gets the empty thought of those that can.
        is_off = not self.keywords.get("enable_thinking")
        return self.thought.skipped(text) if self.thought and is_off else text

    @cached_property
    def _dated_source(self) -> str:
        """transformers lets no keyword replace its clock, so each reading of it is written out."""

        def reading(call: re.Match[str]) -> str:
            if call["format"] is None:
                raise InputError(
                    "This chat template reads the clock in a way that cannot be fixed to one date. "
                    "Give strftime_now its format as plain text."
                )
            return json.dumps(self.date.strftime(call["format"]))

        return _CLOCK.sub(reading, self.source)

    @cached_property
    def _around_reply(self) -> Sequence[str]:
        turns = [_QUESTION, {"role": "assistant", "content": _PLACEHOLDER}]
        return self._rendered(turns, add_generation_prompt=False).partition(_PLACEHOLDER)[::2]

    def _rendered(self, turns: Conversation, *, add_generation_prompt: bool) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                list(turns),
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                **{"enable_thinking": False, **self.keywords, "chat_template": self._dated_source},
            )
        except TemplateError as error:
            roles = [turn["role"] for turn in turns]
            raise InputError(f"The chat template refuses the turns {roles}: {error}") from error
