"""Tells the control tokens that a template wrote from those that a user typed, which stay text."""

import re
from copy import deepcopy
from functools import cached_property
from typing import Any

from tokenizers import AddedToken

from intent_interp.runtime.thoughts import THOUGHTS

# Unicode keeps noncharacters for internal use. This one marks a control token typed by the user.
_MARK = "\ufdd0"
_TAG = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")
_BARRED = re.compile(r"<[|\uff5c].*>")


class ControlTokens:
    """Special tokens, and tags such as `</think>` that were added as if they were words.

    Other added tokens, such as runs of spaces or Gemma's `<b>`, are how that text is always read.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        known = f"{tokenizer.chat_template} {THOUGHTS}"
        self._tokens = [
            token
            for token in tokenizer.added_tokens_decoder.values()
            if token.special
            or _BARRED.fullmatch(token.content)
            or (_TAG.fullmatch(token.content) and token.content in known)
        ]
        names = sorted((token.content for token in self._tokens), key=len, reverse=True)
        self.pattern = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")

    def marked(self, typed: str, *, keeping_thoughts: bool = False) -> str:
        def mark(found: re.Match[str]) -> str:
            is_kept = keeping_thoughts and any(found[0] in each[:2] for each in THOUGHTS)
            return found[0] if is_kept else found[0][0] + _MARK + found[0][1:]

        return self.pattern.sub(mark, typed)

    def encode(self, text: str) -> tuple[int, ...]:
        """Marked control tokens are spelled out; the others keep their meaning."""
        pieces = self.pattern.split(text) if _MARK in text else [text]
        return tuple(token for piece in pieces for token in self._encoded(piece))

    def _encoded(self, piece: str) -> list[int]:
        is_typed = _MARK in piece
        return (self._speller if is_typed else self._tokenizer).encode(
            piece.replace(_MARK, ""),
            add_special_tokens=False,
            split_special_tokens=is_typed,
            verbose=False,
        )

    @cached_property
    def _speller(self) -> Any:
        """A copy in which all of them are special, since a tokenizer will split only those."""
        speller = deepcopy(self._tokenizer)
        ordinary = [token.content for token in self._tokens if not token.special]
        speller.add_tokens([AddedToken(each, special=True) for each in ordinary], True)
        return speller
