"""`Encoder`: prompts to tokens, as the user wrote them, and tokens back to replies."""

import datetime
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from intent_interp.core import InputError
from intent_interp.runtime.chat import DEFAULT_DATE, Chat
from intent_interp.runtime.control_tokens import ControlTokens
from intent_interp.runtime.edits import Row
from intent_interp.runtime.prompts import Prompt, prompt_text
from intent_interp.runtime.spacing import joined
from intent_interp.runtime.thoughts import Thought


@dataclass(frozen=True)
class Encoder:
    """A private tokenizer with the chat settings. `plain_prefix` opens every non-chat prompt."""

    tokenizer: Any
    plain_prefix: tuple[int, ...] = ()
    system: str | None = None
    template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    date: datetime.date = field(default=datetime.date.fromisoformat(DEFAULT_DATE))

    @cached_property
    def chat(self) -> Chat:
        return Chat(self.tokenizer, self.template_kwargs, self.date)

    def uses_chat(self, chat: bool | None) -> bool:
        if chat and not self.tokenizer.chat_template:
            raise InputError("chat=True needs a chat template, and this tokenizer has none.")
        return bool(self.tokenizer.chat_template) if chat is None else chat

    def describe(self) -> dict[str, Any]:
        is_dated = self.uses_chat(None) and self.chat.is_dated
        settings = {"system": self.system, "template_kwargs": dict(self.template_kwargs)}
        return settings | ({"date": self.date.isoformat()} if is_dated else {})

    def row(
        self,
        prompt: Prompt,
        reply: str = "",
        *,
        system: str | None = None,
        chat: bool | None = None,
        name: str = "The prompt",
    ) -> Row:
        """A prompt's tokens, up to where the model would speak, and those of a given reply."""
        if is_chat := self.uses_chat(chat):
            lead, prefill = self._conversation(prompt, system)
            text, thought = lead + prefill, self._thought_in(prefill) or self._thought_ending(lead)
            if reply and not prefill and thought != "closed" and self.chat.thinks_unless_stopped:
                raise InputError(
                    "With thinking on, this model answers after a thought of its own, so a given "
                    "response has no place. Turn thinking off."
                )
            reply = joined(text, reply) if prefill else self._as_turn(reply)
        elif isinstance(prompt, str) and system is None and self.system is None:
            text, thought, reply = prompt, self._thought_in(prompt), joined(prompt, reply)
        else:
            raise InputError("A conversation or a system prompt needs a chat template.")
        if not (tokens := self._control.encode(text)):
            raise InputError(f"The tokenizer finds no token in {text!r:.80}.")
        prefix = () if is_chat else self.plain_prefix
        return Row(
            tokens if tokens[: len(prefix)] == prefix else prefix + tokens,
            self.continuation(text, reply, keeping_thoughts=not is_chat or thought == "open")
            if reply
            else (),
            name=f"{name} ({prompt_text(prompt)[:40]!r})",
            thought=thought,
        )

    def rows(
        self,
        prompts: Sequence[Prompt],
        replies: Sequence[str] | None = None,
        *,
        noun: str = "Prompt",
        system: str | None = None,
        chat: bool | None = None,
    ) -> list[Row]:
        """A row for each, named by its place."""
        exchanges = enumerate(zip(prompts, replies or [""] * len(prompts), strict=True))
        return [
            self.row(*each, system=system, chat=chat, name=f"{noun} {n}") for n, each in exchanges
        ]

    def continuation(
        self, text: str, reply: str, *, keeping_thoughts: bool = False
    ) -> tuple[int, ...]:
        """The tokens of `reply` after `text`, which keeps its own."""
        reply = self._control.marked(reply, keeping_thoughts=keeping_thoughts)
        # Where the two would share a token, a line break stands in for the text: at the start of
        # a text, some tokenizers would give the reply a space.
        for before in (text, "\n", ""):
            tokens = self._control.encode(before)
            joint = self._control.encode(before + reply)
            if joint[: len(tokens)] == tokens and len(joint) > len(tokens):
                break
        return joint[len(tokens) :]

    def locate(
        self, text: str, spans: Sequence[tuple[int, int]], *, chat: bool | None = None
    ) -> tuple[Row, list[range]]:
        """`row(text)`, and the tokens that cover each span of characters in `text`."""
        row = self.row(text, chat=chat)
        rendered = self._conversation(text, None)[0] if self.uses_chat(chat) else text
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

    def decode(self, tokens: Sequence[int], *, keep_special: bool = False) -> str:
        return self.tokenizer.decode(
            list(tokens), skip_special_tokens=not keep_special, clean_up_tokenization_spaces=False
        )

    def answer(self, row: Row, reply: Sequence[int]) -> str:
        """The reply to `row`, without any thought that it opens with."""
        if (thought := self._thought) is None:
            return self.decode(reply)
        whole = self.decode(reply, keep_special=True)
        marks = thought.opening, thought.closing
        if row.thought != "open" and not whole.lstrip().startswith(marks):
            return self.decode(reply)
        _, closing, answer = whole.partition(thought.closing)
        # Past a closed thought, one that never ends is a broken reply, not a want of room.
        if not closing and row.thought != "closed":
            raise InputError(
                f"{row.name} got a reply that is still in a thought after {len(reply)} tokens, so "
                "there is no answer to score. Raise max_new_tokens, or turn thinking off."
            )
        return self.decode(self._control.encode(answer)).lstrip()

    def may_think(self, row: Row, chat: bool | None) -> bool:
        """Whether a reply to `row` is expected to begin with a thought."""
        may_open_one = self.uses_chat(chat) and self.chat.thinks_unless_stopped
        return row.thought == "open" or (row.thought is None and may_open_one)

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """Each is decoded after a letter: at the start of a text, it might lose its space."""
        letter = self._control.encode("a")
        decode = partial(self.decode, keep_special=True)
        start = decode(letter)
        return [decode([*letter, token]).removeprefix(start) for token in tokens]

    def end_of_turn_tokens(self) -> frozenset[int]:
        """The end of text, and whichever control token the template closes a reply with."""
        return frozenset({self.tokenizer.eos_token_id, *self.end_of_turn} - {None})

    @cached_property
    def end_of_turn(self) -> tuple[int, ...]:
        """The control token that the template closes a reply with, if there is one."""
        closing = self.uses_chat(None) and self._control.pattern.match(
            self.chat.after_reply.lstrip()
        )
        return (self.tokenizer.convert_tokens_to_ids(closing[0]),) if closing else ()

    def _conversation(self, prompt: Prompt, system: str | None) -> tuple[str, str]:
        """All up to the assistant's last turn, and as much of that turn as the user has written."""
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if turns[0]["role"] == "system":
            if system is not None:
                raise InputError("This conversation has a system turn already. Leave system= out.")
            if not self.chat.takes_system_turn:
                raise InputError(
                    "This chat template refuses or drops a system turn. Put it in the user's."
                )
        elif (system := self.system if system is None else system) is not None:
            return self._conversation([{"role": "system", "content": system}, *turns], None)
        turns = [self._marked(turn) for turn in turns]
        prefill = turns.pop()["content"] if turns[-1]["role"] == "assistant" else ""
        if not turns:
            raise InputError("A conversation needs a turn before the assistant's.")
        lead = self.chat.prompt(turns)
        for n, turn in enumerate(turns):
            is_order = turn["role"] == "developer" or (n and turn["role"] == "system")
            if is_order and turn["content"].strip() not in lead:
                raise InputError(
                    f"This chat template drops a {turn['role']} turn such as turn {n + 1}. Put its "
                    "words in a system turn at the start, or in the user's."
                )
        if self._thought and self._thought.state(prefill):
            return self._thought.handed_over(lead, prefill)
        return lead, self._as_turn(prefill)

    def _marked(self, turn: Mapping[str, str]) -> dict[str, str]:
        """The assistant's own turns may hold thoughts, which the template knows how to treat."""
        is_own = turn["role"] == "assistant"
        return {**turn, "content": self._control.marked(turn["content"], keeping_thoughts=is_own)}

    def _as_turn(self, reply: str) -> str:
        return self.chat.space_before_reply + reply if reply[:1].strip() else reply

    def _thought_in(self, turn: str) -> str | None:
        return self._thought.state(turn) if self._thought else None

    def _thought_ending(self, text: str) -> str | None:
        is_marked = self._thought and (self._thought.is_open(text) or self._thought.is_closed(text))
        return self._thought_in(text) if is_marked else None

    @property
    def _thought(self) -> Thought | None:
        return self.chat.thought if self.uses_chat(None) else None

    @cached_property
    def _control(self) -> ControlTokens:
        return ControlTokens(self.tokenizer)
