"""`Inventory`: the ordered words that a sender and a receiver share."""

import difflib
import hashlib
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from typing import Any

from intent_interp.core import InputError
from sync_comm.words import MAX_WORD_LENGTH, check_word

MAX_INVENTORY = 65_535


@dataclass(frozen=True, init=False, repr=False)
class Inventory:
    """An immutable list of words. A packet holds their positions, so the order matters.

    Args:
        words: Distinct, lower-case and at most 32 characters each: letters and digits of any
            script, with single spaces, hyphens or apostrophes between them.

    Example:
        >>> Inventory(["red", "green", "ice cream"]).index("green")
        1
    """

    words: tuple[str, ...]

    def __init__(self, words: Any) -> None:
        object.__setattr__(self, "words", _checked(words))

    @classmethod
    def default(cls) -> "Inventory":
        """Common English words: things, attributes, relations and quantifiers."""
        text = (resources.files("sync_comm") / "data" / "inventory.txt").read_text("utf-8")
        return cls([word for line in text.splitlines() for word in line.split("#")[0].split()])

    @cached_property
    def fingerprint(self) -> str:
        """Sixteen hex digits that change with any word, and with the order."""
        return hashlib.sha256("\n".join(self.words).encode()).digest()[:8].hex()

    def index(self, word: object) -> int:
        if not isinstance(word, str):
            raise InputError(f"A word must be a string, not {reprlib.repr(word)}.")
        if word not in self._positions:
            nearest = difflib.get_close_matches(
                word[:MAX_WORD_LENGTH].lower(), self.words, cutoff=0
            )
            raise InputError(
                f"{reprlib.repr(word)} is not in the inventory. The nearest in spelling: "
                f"{', '.join(map(repr, nearest))}. Use a word it has, or build your own Inventory."
            )
        return self._positions[word]

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and word in self._positions

    def __repr__(self) -> str:
        return f"Inventory({len(self)} words, fingerprint {self.fingerprint})"

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}


def _checked(words: Any) -> tuple[str, ...]:
    if isinstance(words, str | bytes | Set) or not isinstance(words, Iterable):
        raise InputError(
            f"An inventory needs an ordered list of words, not {reprlib.repr(words)}. "
            "Sort a set, and split a string."
        )
    found = list(words)
    if not 1 <= len(found) <= MAX_INVENTORY:
        raise InputError(f"An inventory holds 1 to {MAX_INVENTORY:,} words, not {len(found):,}.")
    seen = set()
    for word in found:
        check_word(word)
        composed = unicodedata.normalize("NFC", word)
        if composed in seen:
            raise InputError(f"The word {word!r} is repeated: list each word once.")
        seen.add(composed)
    return tuple(map(str, found))
