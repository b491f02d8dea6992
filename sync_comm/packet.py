"""A message's two wire forms, bytes and JSON, as docs/formats.md lays them out.

This module checks the framing. `Message` checks what the frame holds, however it arrived.
"""

import json
import reprlib
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from intent_interp.core import InputError

MAGIC = b"SYNC"
# Version 2 adds open words and relations. A message with neither is written as version 1.
VERSION = 2
JSON_FORMAT = "sync-message"
# Both exceed what the largest valid message needs, so whatever is written can be read.
MAX_PACKET_BYTES = 32_768
MAX_JSON_LENGTH = 1_048_576

Entries = tuple[tuple[int, int], ...]  # One object's (index, weight) pairs.
Link = tuple[int, int, int]  # A relation's subject, word and object, as indices.

_ENTRY = struct.Struct(">HB")
_LINK = struct.Struct(">BHB")
_JSON_KEYS: dict[int, tuple[str, ...]] = {1: ("format", "version", "inventory", "objects")}
_JSON_KEYS[2] = (*_JSON_KEYS[1], "open_words", "relations")


def encode(
    fingerprint: str,
    names: Sequence[str],
    entries: Sequence[Entries],
    open_words: Sequence[str],
    links: Sequence[Link],
) -> bytes:
    version = _version_for(open_words, links)
    parts = [MAGIC, bytes([version]), bytes.fromhex(fingerprint), bytes([len(names)])]
    for name, pairs in zip(names, entries, strict=True):
        parts += [_sized(name), bytes([len(pairs)]), *(_ENTRY.pack(*pair) for pair in pairs)]
    if version == 2:
        parts += [bytes([len(open_words)]), *map(_sized, open_words)]
        parts += [bytes([len(links)]), *(_LINK.pack(*link) for link in links)]
    body = b"".join(parts)
    return body + _checksum(body)


def decode(
    packet: object, fingerprint: str
) -> tuple[tuple[str, ...], tuple[Entries, ...], tuple[str, ...], tuple[Link, ...]]:
    """What `encode` was given, from a packet made for the inventory with this fingerprint."""
    reader = _Reader(_bounded(packet))
    if reader.take(len(MAGIC), "the magic bytes") != MAGIC:
        raise InputError(f"This is not a SYNC packet: it does not begin with {MAGIC!r}.")
    version = _checked_version(reader.byte("the version"))
    theirs = reader.take(8, "the fingerprint").hex()
    names, entries, words, links = [], [], [], []
    for _ in range(reader.byte("the number of objects")):
        names.append(reader.counted(1, "a name"))
        entries.append(tuple(_ENTRY.iter_unpack(reader.counted(_ENTRY.size, "an object's words"))))
    if version == 2:
        words = [reader.counted(1, "an open word") for _ in range(reader.byte("the open words"))]
        links = list(_LINK.iter_unpack(reader.counted(_LINK.size, "the relations")))
    # The checksum comes first, so that damage is not blamed on the inventory or on a name.
    reader.finish()
    _check_fingerprint(theirs, fingerprint)
    _check_needed(version, words, links)
    try:
        spelled, open_words = (tuple(each.decode() for each in texts) for texts in (names, words))
    except UnicodeDecodeError:
        raise InputError("A name or word in the packet is not valid UTF-8.") from None
    return spelled, tuple(entries), open_words, tuple(links)


def encode_json(
    fingerprint: str,
    words: Mapping[str, Mapping[str, int]],
    open_words: Sequence[str],
    relations: Sequence[Sequence[str]],
) -> str:
    version = _version_for(open_words, relations)
    values = (JSON_FORMAT, version, fingerprint, words, open_words, relations)
    return json.dumps(dict(zip(_JSON_KEYS[version], values, strict=False)), ensure_ascii=False)


def decode_json(
    text: object, fingerprint: str
) -> tuple[dict[str, dict[str, int]], list[Any], list[Any]]:
    """What `encode_json` was given, from JSON made for the inventory with this fingerprint."""
    fields = _parsed(text)
    if not isinstance(fields, dict) or fields.get("format") != JSON_FORMAT:
        raise InputError(f'This is not a SYNC message: it lacks "format": "{JSON_FORMAT}".')
    version = _checked_version(fields.get("version"))
    if set(fields) != set(_JSON_KEYS[version]):
        raise InputError(
            f"A JSON message has exactly the keys {', '.join(_JSON_KEYS[version])}, "
            f"not {reprlib.repr(list(fields))}."
        )
    _check_fingerprint(fields["inventory"], fingerprint)
    objects = fields["objects"]
    if not isinstance(objects, dict) or not all(isinstance(v, dict) for v in objects.values()):
        raise InputError('"objects" must have the form {name: {word: weight}}.')
    for words in objects.values():
        for weight in words.values():
            # No shares here: 1.0 would mean 255, and many JSON writers spell it 1.
            if type(weight) is not int:
                raise InputError(
                    f"A JSON weight is a whole number from 0 to 255, not {reprlib.repr(weight)}."
                )
    open_words, relations = fields.get("open_words", []), fields.get("relations", [])
    if not isinstance(open_words, list) or not isinstance(relations, list):
        raise InputError('"open_words" and "relations" must be lists.')
    _check_needed(version, open_words, relations)
    return objects, open_words, relations


class _Reader:
    """Hands out a packet's bytes in order, and says where it ran out."""

    def __init__(self, packet: bytes) -> None:
        self.packet = packet
        self.offset = 0

    def take(self, size: int, what: str) -> bytes:
        start, self.offset = self.offset, self.offset + size
        if self.offset > len(self.packet):
            raise InputError(
                f"The packet is truncated or damaged: it ends after {len(self.packet)} bytes, "
                f"short of {what}. Send it again."
            )
        return self.packet[start : self.offset]

    def byte(self, what: str) -> int:
        return self.take(1, what)[0]

    def counted(self, size: int, what: str) -> bytes:
        """A count in one byte, and then that many items of `size` bytes."""
        return self.take(self.byte(f"the length of {what}") * size, what)

    def finish(self) -> None:
        expected = _checksum(self.packet[: self.offset])
        if self.take(len(expected), "the checksum") != expected:
            raise InputError("The packet is damaged: its checksum does not match. Send it again.")
        if extra := len(self.packet) - self.offset:
            raise InputError(
                f"The packet has trailing bytes: {extra} after its checksum. "
                "Pass exactly one packet."
            )


def _sized(text: str) -> bytes:
    return bytes([len(spelled := text.encode())]) + spelled


def _version_for(open_words: Sequence[object], relations: Sequence[object]) -> int:
    return 2 if open_words or relations else 1


def _check_needed(version: int, open_words: Sequence[object], relations: Sequence[object]) -> None:
    """So that a message has exactly one packet."""
    if version != _version_for(open_words, relations):
        raise InputError("A message with no open word or relation must have format version 1.")


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "big")


def _bounded(packet: object) -> bytes:
    if not isinstance(packet, bytes | bytearray | memoryview):
        raise InputError(
            f"A packet is bytes, not {type(packet).__name__}. For JSON, use Message.from_json."
        )
    size = memoryview(packet).nbytes
    if size > MAX_PACKET_BYTES:
        raise InputError(
            f"The packet is oversized: {size:,} bytes, and the limit is {MAX_PACKET_BYTES:,}."
        )
    return bytes(packet)


def _parsed(text: object) -> Any:
    if not isinstance(text, str | bytes):
        raise InputError(f"A JSON message is a string, not {type(text).__name__}.")
    if len(text) > MAX_JSON_LENGTH:
        raise InputError(
            f"The JSON is oversized: its length is {len(text):,}, "
            f"and the limit is {MAX_JSON_LENGTH:,}."
        )
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"The message is truncated or is not valid JSON: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Left alone, `json` keeps a repeated key's last value and says nothing."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"The JSON key {reprlib.repr(key)} is repeated: give each once.")
        fields[key] = value
    return fields


def _checked_version(version: object) -> int:
    if type(version) is not int or version < 1:
        raise InputError(f"The message has no valid format version: {reprlib.repr(version)}.")
    if version > VERSION:
        raise InputError(
            f"The message has format version {reprlib.repr(version)}, newer than the {VERSION} "
            "that this release reads. Upgrade the package."
        )
    return version


def _check_fingerprint(theirs: object, ours: str) -> None:
    if theirs != ours:
        raise InputError(
            f"The message was made for another inventory: fingerprint {reprlib.repr(theirs)}, "
            f"not {ours!r}. Both ends need the same words in the same order."
        )
