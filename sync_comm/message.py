"""`Message`: named objects, each with weighted words from an inventory."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import pandas as pd

from intent_interp.core import InputError, Shown, checks, display
from sync_comm.inventory import MAX_INVENTORY, Inventory
from sync_comm.names import check_names
from sync_comm.packet import Entries, Link, decode, decode_json, encode, encode_json
from sync_comm.words import check_word

MAX_WORDS_PER_OBJECT = 64
MAX_OPEN_WORDS = 64
MAX_RELATIONS = 64
FULL_WEIGHT = 255

Relation = tuple[str, str, str]  # Subject, word, object: ("KORV", "inside", "TELM").


@dataclass(frozen=True, repr=False)
class Message(Shown):
    """What a sender tells a receiver. Build one with `from_words`, `from_bytes` or `from_json`.

    Attributes:
        names: The objects in the order given, which is their order in the receiver's prompt.
        entries: For each name, its `(index, weight)` pairs by rising index.
        open_words: Words from outside the inventory, sorted. Their indices follow the inventory's.
        links: The relations, each as the indices of a name, a word and a name, sorted.

    Example:
        >>> message = Message.from_words({"KORV": ["sour", "red"]}, Inventory.default())
        >>> Message.from_bytes(message.to_bytes(), message.inventory).words
        {'KORV': {'red': 255, 'sour': 255}}
    """

    inventory: Inventory
    names: tuple[str, ...]
    entries: tuple[Entries, ...]
    open_words: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()

    def __post_init__(self) -> None:
        _check_inventory(self.inventory)
        object.__setattr__(self, "names", check_names(self.names))
        object.__setattr__(self, "entries", tuple(tuple(map(tuple, e)) for e in self.entries))
        if len(self.entries) != len(self.names):
            raise InputError("A message needs one tuple of entries for each name.")
        object.__setattr__(self, "open_words", tuple(self.open_words))
        object.__setattr__(self, "links", tuple(map(tuple, self.links)))
        size = len(self.inventory) + len(self.open_words)
        for name, entries in zip(self.names, self.entries, strict=True):
            _check_entries(name, entries, size)
        _check_links(self.links, len(self.names), size)
        used = {i for each in self.entries for i, _ in each} | {i for _, i, _ in self.links}
        _check_open_words(self.open_words, self.inventory, used)

    @classmethod
    def from_words(
        cls, objects: Any, inventory: Any, *, relations: Any = (), open_vocabulary: bool = False
    ) -> "Message":
        """A message from `{name: [word, ...]}` or `{name: {word: weight}}`.

        A listed word weighs 255. Whole weights run from 0 to 255. If any weight in the message is
        a float, every given weight is a share from 0 to 1, and is scaled to 255.

        Args:
            relations: Triples such as `("KORV", "inside", "TELM")`, between these objects.
            open_vocabulary: Spell out any word that the inventory lacks, and do not refuse it.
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
        weighted = [_weighted(name, objects[name], shares=shares) for name in names]
        triples = check_relations(relations, names)
        words = [word for each in weighted for word, _ in each] + [word for _, word, _ in triples]
        outside = sorted({w for w in words if isinstance(w, str) and w not in inventory})
        added = {w: len(inventory) + n for n, w in enumerate(outside)} if open_vocabulary else {}

        def index(word: object) -> int:
            return added[word] if isinstance(word, str) and word in added else inventory.index(word)

        entries = (sorted({index(w): weight for w, weight in each}.items()) for each in weighted)
        links = sorted({(names.index(a), index(word), names.index(b)) for a, word, b in triples})
        return cls(inventory, names, tuple(map(tuple, entries)), tuple(added), tuple(links))

    @classmethod
    def from_bytes(cls, packet: Any, inventory: Any) -> "Message":
        """Read an untrusted packet. Any fault raises an `InputError` that names it."""
        _check_inventory(inventory)
        return cls(inventory, *decode(packet, inventory.fingerprint))

    @classmethod
    def from_json(cls, text: Any, inventory: Any) -> "Message":
        """Read untrusted JSON. Any fault raises an `InputError` that names it."""
        _check_inventory(inventory)
        objects, open_words, relations = decode_json(text, inventory.fingerprint)
        message = cls.from_words(
            objects, inventory, relations=relations, open_vocabulary=bool(open_words)
        )
        if list(message.open_words) != open_words:
            raise InputError(
                f'"open_words" must list just the words outside the inventory, sorted: '
                f"{reprlib.repr(list(message.open_words))}."
            )
        return message

    @property
    def words(self) -> dict[str, dict[str, int]]:
        """A fresh `{name: {word: weight}}`, each object's words in the inventory's order."""
        return {
            name: {self._word(index): weight for index, weight in entries}
            for name, entries in zip(self.names, self.entries, strict=True)
        }

    @property
    def relations(self) -> list[Relation]:
        return [(self.names[a], self._word(index), self.names[b]) for a, index, b in self.links]

    def to_bytes(self) -> bytes:
        fingerprint = self.inventory.fingerprint
        return encode(fingerprint, self.names, self.entries, self.open_words, self.links)

    def to_json(self) -> str:
        return encode_json(self.inventory.fingerprint, self.words, self.open_words, self.relations)

    def __repr__(self) -> str:
        objects = [f"{name}: {_spelled(words)}" for name, words in self.words.items()]
        text = "; ".join([*objects, *map(" ".join, self.relations)])
        return f"Message({text if len(text) <= 120 else self._summary()})"

    def _notes(self) -> list[str]:
        return [self._summary(), *map(" ".join, self.relations)]

    def _body(self) -> str:
        rows = [(name, _spelled(words)) for name, words in self.words.items()]
        return display.text_table(pd.DataFrame(rows, columns=["object", "words"]))

    def _word(self, index: int) -> str:
        known = self.inventory.words
        return known[index] if index < len(known) else self.open_words[index - len(known)]

    def _summary(self) -> str:
        n_words = sum(map(len, self.entries))
        return f"objects: {len(self.names)}, words: {n_words}, bytes: {len(self.to_bytes())}"


def check_max_words(max_words: object) -> int:
    limit = checks.integer(max_words, "max_words", at_least=1)
    if limit > MAX_WORDS_PER_OBJECT:
        raise InputError(f"max_words can be at most {MAX_WORDS_PER_OBJECT}.")
    return limit


def check_relations(relations: object, names: Sequence[str]) -> tuple[Relation, ...]:
    """`(subject, word, object)` triples, each between two of `names`."""
    is_list = isinstance(relations, Iterable) and not isinstance(relations, str | bytes)
    found: list[Any] = list(relations) if is_list else [relations]  # type: ignore[call-overload]
    for each in found:
        if not isinstance(each, list | tuple) or [isinstance(p, str) for p in each] != [True] * 3:
            raise InputError(
                f"Give relations as a list of (name, word, name), not one of {reprlib.repr(each)}."
            )
        if not {each[0], each[2]} <= set(names) or each[0] == each[2]:
            raise InputError(
                f"The relation {reprlib.repr(each)} needs two different objects of "
                f"{reprlib.repr(list(names))}."
            )
    return tuple((subject, word, other) for subject, word, other in found)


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


def _check_links(links: tuple[Link, ...], n_names: int, size: int) -> None:
    if len(links) > MAX_RELATIONS:
        raise InputError(
            f"The message has too many relations: {len(links):,}, and the limit is {MAX_RELATIONS}."
        )
    for link in links:
        limits = zip(link, (n_names, size, n_names), strict=False)
        if len(link) != 3 or not all(type(i) is int and 0 <= i < limit for i, limit in limits):
            raise InputError(f"The relation {reprlib.repr(link)} has an index out of range.")
        if link[0] == link[2]:
            raise InputError("A relation needs two different objects.")
    if list(links) != sorted(set(links)):
        raise InputError("The message has repeated or unsorted relations.")


def _check_open_words(words: tuple[str, ...], inventory: Inventory, used: set[int]) -> None:
    room = min(MAX_OPEN_WORDS, MAX_INVENTORY - len(inventory))
    if len(words) > room:
        raise InputError(
            f"The message has too many words from outside the inventory: {len(words):,}, and the "
            f"limit is {room}. Put them in an Inventory."
        )
    for index, word in enumerate(words, start=len(inventory)):
        check_word(word)
        if word in inventory or index not in used:
            raise InputError(f"The open word {word!r} is in the inventory, or is never used.")
    if list(words) != sorted(set(words)):
        raise InputError("The message has repeated or unsorted open words.")


def _weighted(name: str, words: object, *, shares: bool) -> list[tuple[Any, int]]:
    if isinstance(words, str | bytes) or not isinstance(words, Iterable):
        raise InputError(
            f"{name} needs a list of words or {{word: weight}}, not {reprlib.repr(words)}."
        )
    if isinstance(words, Mapping):
        return [(word, _weight(words[word], shares=shares)) for word in words]
    return [(word, FULL_WEIGHT) for word in words]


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
