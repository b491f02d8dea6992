"""Turns prompts into tokens: through the chat template, with users' text kept as text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from intent_interp import checks
from intent_interp.errors import InputError
from intent_interp.runtime.edits import Row

Conversation = Sequence[Mapping[str, str]]
Prompt = str | Conversation

# Unicode keeps noncharacters for internal use. This one marks a control token typed by the user.
_MARK = "\ufdd0"


def as_prompts(prompts: object) -> tuple[list[Prompt], bool]:
    """A checked list of prompts, and whether a single one was given."""
    found = checks.listed(prompts, "prompts")
    is_conversation = all(isinstance(turn, Mapping) for turn in found)
    found = [found] if is_conversation else found
    for index, prompt in enumerate(found):
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not isinstance(turns, Sequence) or not all(map(_is_turn, turns)):
            raise InputError(
                f"Prompt {index} must be a string, or a list of {{'role': ..., 'content': ...}} "
                f"turns, not {prompt!r:.80}."
            )
        if not turns or not turns[-1]["content"].strip():
            raise InputError(f"Prompt {index} is empty.")
    return found, is_conversation or isinstance(prompts, str)


def prompt_text(prompt: Prompt) -> str:
    """A prompt as tables and scorers see it. A conversation has a "role: content" line per turn."""
    if isinstance(prompt, str):
        return prompt
    return "\n".join(f"{turn['role']}: {turn['content']}" for turn in prompt)


def _is_turn(turn: object) -> bool:
    return isinstance(turn, Mapping) and all(
        isinstance(turn.get(key), str) for key in ("role", "content")
    )


@dataclass(frozen=True)
class Encoder:
    """A private tokenizer with the chat settings. `plain_prefix` opens every non-chat prompt."""

    tokenizer: Any
    plain_prefix: tuple[int, ...] = ()
    system: str | None = None
    template_kwargs: Mapping[str, Any] = field(default_factory=dict)

    def uses_chat(self, chat: bool | None) -> bool:
        if chat and not self.tokenizer.chat_template:
            raise InputError("chat=True needs a chat template, and this tokenizer has none.")
        return bool(self.tokenizer.chat_template) if chat is None else chat

    def row(
        self,
        prompt: Prompt,
        reply: str = "",
        *,
        system: str | None = None,
        chat: bool | None = None,
    ) -> Row:
        """A prompt's tokens, up to where the model would speak, and those of a given reply."""
        if system is not None and not isinstance(prompt, str) and prompt[0]["role"] == "system":
            raise InputError("This conversation has a system turn already. Leave system= out.")
        system = self.system if system is None else system
        if self.uses_chat(chat):
            text = self._render(prompt, system)
            has_system_turn = not isinstance(prompt, str) and prompt[0]["role"] == "system"
            if has_system_turn and not self.takes_system_turn:
                raise InputError("This chat template drops a system turn. Put it in the user's.")
            if reply and not reply[0].isspace():
                reply = self._space_before_reply + reply
        elif isinstance(prompt, str) and system is None:
            text = prompt
            if reply and not (text[-1].isspace() or reply[0].isspace()):
                reply = " " + reply
        else:
            raise InputError("A conversation or a system prompt needs a chat template.")
        prefix = () if self.uses_chat(chat) else self.plain_prefix
        tokens = self._tokens(text)
        if not tokens:
            raise InputError(f"The tokenizer finds no token in {text!r:.80}.")
        if tokens[: len(prefix)] == prefix:
            prefix = ()
        return Row(prefix + tokens, self.continuation(text, reply) if reply else ())

    def continuation(self, text: str, reply: str) -> tuple[int, ...]:
        """The tokens of `reply` after `text`. Alone, some tokenizers would give it a space."""
        tokens, joint = self._tokens(text), self._tokens(text + self._marked(reply))
        if joint[: len(tokens)] == tokens and len(joint) > len(tokens):
            return joint[len(tokens) :]
        return self._tokens(self._marked(reply))

    def locate(
        self, text: str, spans: Sequence[tuple[int, int]], *, chat: bool | None = None
    ) -> tuple[Row, list[range]]:
        """`row(text)`, and the tokens that cover each span of characters in `text`."""
        row = self.row(text, chat=chat)
        rendered = self._render(text, self.system) if self.uses_chat(chat) else text
        encoded = self.tokenizer(
            rendered, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        n_added, origin = len(row.prompt) - len(encoded["input_ids"]), rendered.rfind(text.strip())
        if origin < 0 or list(row.prompt[n_added:]) != encoded["input_ids"]:
            raise InputError(
                "The chat template or a control token alters this text, "
                "so its words cannot be located."
            )
        origin -= len(text) - len(text.lstrip())
        starts, ends = zip(*encoded["offset_mapping"], strict=True)
        return row, [
            range(
                n_added + bisect_right(ends, origin + start),
                n_added + bisect_left(starts, origin + end),
            )
            for start, end in spans
        ]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(
            list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        return [self.tokenizer.decode([token]) for token in tokens]

    def end_of_turn_tokens(self) -> frozenset[int]:
        """The end of text, and whichever control token the template closes a reply with."""
        ends = {self.tokenizer.eos_token_id} - {None}
        if self.tokenizer.chat_template:
            after = self._around_reply()[1]
            if closing := self._control_tokens.match(after.lstrip()):
                ends.add(self.tokenizer.convert_tokens_to_ids(closing[0]))
        return frozenset(ends)

    @cached_property
    def takes_system_turn(self) -> bool:
        """Some chat templates refuse one, and some leave it out in silence."""
        try:
            return _MARK in self._render("?", _MARK)
        except InputError:
            return False

    def _around_reply(self) -> tuple[str, str]:
        """What the template puts before and after the text of a reply."""
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _MARK}]
        before, _, after = self._apply_template(turns, add_generation_prompt=False).partition(_MARK)
        return before, after

    @cached_property
    def _space_before_reply(self) -> str:
        """Some templates end their prompt at "[/INST]", and leave the space to the reply."""
        gap = self._around_reply()[0].removeprefix(self._render("?", None))
        return gap if gap.isspace() else ""

    def _render(self, prompt: Prompt, system: str | None) -> str:
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if system is not None and turns[0]["role"] != "system":
            turns = [{"role": "system", "content": system}, *turns]
        marked = [{**turn, "content": self._marked(turn["content"])} for turn in turns]
        return self._apply_template(marked, add_generation_prompt=True)

    def _apply_template(self, turns: list[Any], *, add_generation_prompt: bool) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                turns,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                **{"enable_thinking": False, **self.template_kwargs},
            )
        except TemplateError as error:
            roles = [turn["role"] for turn in turns]
            raise InputError(f"The chat template refuses the turns {roles}: {error}") from error

    def _marked(self, text: str) -> str:
        return self._control_tokens.sub(lambda found: found[0][0] + _MARK + found[0][1:], text)

    def _tokens(self, text: str) -> tuple[int, ...]:
        """Marked control tokens are spelled out; the others keep their meaning."""
        if _MARK not in text:
            return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
        return tuple(
            token
            for piece in self._control_tokens.split(text)
            for token in self.tokenizer.encode(
                piece.replace(_MARK, ""),
                add_special_tokens=False,
                split_special_tokens=_MARK in piece,
                verbose=False,
            )
        )

    @cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        names = sorted((token.content for token in added if token.special), key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")
