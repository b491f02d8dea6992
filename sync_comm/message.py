"""`Message`: named objects, each with weighted words from an inventory."""

import reprlib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import pandas as pd

from intent_interp import display
from intent_interp.errors import InputError
from sync_comm.inventory import Inventory, is_plain
from sync_comm.packet import Entries, decode, decode_json, encode, encode_json

MAX_OBJECTS = 64
MAX_WORDS_PER_OBJECT = 64
MAX_NAME_LENGTH = 24
FULL_WEIGHT = 255


@dataclass(frozen=True, repr=False)
class Message:
    """What a sender tells a receiver. Build one with `from_words`, `from_bytes` or `from_json`.

    Attributes:
        names: The objects in the order given, which is their order in the receiver's prompt.
        entries: For each name, its `(index, weight)` pairs by rising index.

    Example:
        >>> message = Message.from_words({"KORV": ["sour", "red"]}, Inventory.default())
        >>> Message.from_bytes(message.to_bytes(), message.inventory).words
        {'KORV': {'red': 255, 'sour': 255}}
    """

    inventory: Inventory
    names: tuple[str, ...]
    entries: tuple[Entries, ...]

    def __post_init__(self) -> None:
        _check_inventory(self.inventory)
        object.__setattr__(self, "names", check_names(self.names))
        object.__setattr__(self, "entries", tuple(tuple(map(tuple, e)) for e in self.entries))
        if len(self.entries) != len(self.names):
            raise InputError("A message needs one tuple of entries for each name.")
        for name, entries in zip(self.names, self.entries, strict=True):
            _check_entries(name, entries, len(self.inventory))

    @classmethod
    def from_words(cls, objects: Any, inventory: Any) -> "Message":
        """A message from `{name: [word, ...]}` or `{name: {word: weight}}`.

        A listed word weighs 255. Whole weights run from 0 to 255. If any weight in the message is
        a float, every given weight is a share from 0 to 1, and is scaled to 255.
        """
        _check_inventory(inventory)
        if not isinstance(objects, Mapping):
            raise InputError(
                "Give {name: [word, ...]} or {name: {word: weight}}, "
                f"not {reprlib.repr(objects)}."
            )
        names = check_names(objects)
        given = [
            _number(weight)
            for words in objects.values()
            if isinstance(words, Mapping)
            for weight in words.values()
        ]
        shares = any(isinstance(weight, float) for weight in given)
        entries = (_entries(name, objects[name], inventory, shares=shares) for name in names)
        return cls(inventory, names, tuple(entries))

    @classmethod
    def from_bytes(cls, packet: Any, inventory: Any) -> "Message":
        """Read an untrusted packet. Any fault raises an `InputError` that names it."""
        _check_inventory(inventory)
        return cls(inventory, *decode(packet, inventory.fingerprint))

    @classmethod
    def from_json(cls, text: Any, inventory: Any) -> "Message":
        """Read untrusted JSON. Any fault raises an `InputError` that names it."""
        _check_inventory(inventory)
        return cls.from_words(decode_json(text, inventory.fingerprint), inventory)

    @property
    def words(self) -> dict[str, dict[str, int]]:
        """A fresh `{name: {word: weight}}`, each object's words in the inventory's order."""
        return {
            name: {self.inventory.words[index]: weight for index, weight in entries}
            for name, entries in zip(self.names, self.entries, strict=True)
        }

    def to_bytes(self) -> bytes:
        return encode(self.inventory.fingerprint, self.names, self.entries)

    def to_json(self) -> str:
        return encode_json(self.inventory.fingerprint, self.words)

    def __repr__(self) -> str:
        text = "; ".join(f"{name}: {_spelled(words)}" for name, words in self.words.items())
        return f"Message({text if len(text) <= 120 else self._summary()})"

    def _repr_html_(self) -> str:
        rows = [(name, _spelled(words)) for name, words in self.words.items()]
        table = display.text_table(pd.DataFrame(rows, columns=["object", "words"]))
        return display.card("Message", self._summary(), body=table)

    def _summary(self) -> str:
        n_words = sum(map(len, self.entries))
        return f"objects: {len(self.names)}, words: {n_words}, bytes: {len(self.to_bytes())}"


def check_names(names: Any) -> tuple[str, ...]:
    """The names of one message's objects, if a receiver can put them in its prompt.

    A name is one short word: letters and digits of any script, with single hyphens or underscores
    between them. Answers are matched without case, so names must differ by more than case.
    """
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise InputError(f"Give a list of names, not {reprlib.repr(names)}.")
    found = list(names)
    if not found:
        raise InputError("The message has no objects: give at least one.")
    if len(found) > MAX_OBJECTS:
        raise InputError(
            f"The message has too many objects: {len(found):,}, and the limit is {MAX_OBJECTS}."
        )
    seen: dict[str, str] = {}
    for name in found:
        _check_name(name)
        key = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
        if key in seen:
            raise InputError(
                f"A name is repeated: {seen[key]!r} and {name!r}. Answers are matched without "
                "case, so rename one."
            )
        seen[key] = name
    return tuple(map(str, found))


def _check_name(name: object) -> None:
    shown = reprlib.repr(name)
    if not isinstance(name, str):
        raise InputError(f"A name must be a string, not {shown}.")
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InputError(f"A name has 1 to {MAX_NAME_LENGTH} characters; {shown} has {len(name)}.")
    if not is_plain(name, "-_"):
        raise InputError(
            f"The name {shown} could alter the receiver's prompt. Use one word of letters and "
            "digits, with single hyphens or underscores between them."
        )


def _check_inventory(inventory: object) -> None:
    if not isinstance(inventory, Inventory):
        raise InputError(
            f"inventory must be an Inventory, not {type(inventory).__name__}: "
            "use Inventory(words) or Inventory.default()."
        )


def _check_entries(name: str, entries: Entries, size: int) -> None:
    if len(entries) > MAX_WORDS_PER_OBJECT:
        raise InputError(
            f"{name} has too many words: {len(entries):,}, and the limit is {MAX_WORDS_PER_OBJECT}."
        )
    for index, weight in entries:
        if type(index) is not int or not 0 <= index < size:
            raise InputError(
                f"Index {index!r} of {name} is out of range: the inventory has 0 to {size - 1}."
            )
        if type(weight) is not int or not 0 <= weight <= FULL_WEIGHT:
            raise InputError(
                f"{name} has the weight {reprlib.repr(weight)}: "
                f"whole weights run from 0 to {FULL_WEIGHT}."
            )
    # One order only, so that a message has exactly one packet.
    for (before, _), (after, _) in pairwise(entries):
        if after <= before:
            fault = "repeated" if after == before else "unsorted"
            raise InputError(f"{name} has {fault} indices: {before}, then {after}. They must rise.")


def _entries(name: str, words: object, inventory: Inventory, *, shares: bool) -> Entries:
    if isinstance(words, str | bytes) or not isinstance(words, Iterable):
        raise InputError(
            f"{name} needs a list of words or {{word: weight}}, not {reprlib.repr(words)}."
        )
    if isinstance(words, Mapping):
        weights = {inventory.index(word): _weight(words[word], shares=shares) for word in words}
    else:
        weights = {inventory.index(word): FULL_WEIGHT for word in words}
    return tuple(sorted(weights.items()))


def _weight(value: object, *, shares: bool) -> int:
    weight = _number(value)
    if not shares:
        return int(weight)
    if not 0 <= weight <= 1:
        raise InputError(
            f"The message has a float weight, so every weight must be a share from 0 to 1, not "
            f"{weight}. Or give only whole numbers from 0 to {FULL_WEIGHT}."
        )
    return round(weight * FULL_WEIGHT)


def _number(value: Any) -> int | float:
    """A weight as a plain int or float, be it a NumPy scalar or a tensor's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"A weight must be a number, not {reprlib.repr(value)}.")
    return int(value) if isinstance(value, Integral) else float(value)


def _spelled(words: Mapping[str, int]) -> str:
    parts = (w if weight == FULL_WEIGHT else f"{w} [{weight}/255]" for w, weight in words.items())
    return ", ".join(parts) or "(no words)"
