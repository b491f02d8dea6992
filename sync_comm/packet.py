"""A message's two wire forms, bytes and JSON, as docs/sync-packet.md lays them out.

This module checks the framing. `Message` checks what the frame holds, however it arrived.
"""

import json
import reprlib
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from intent_interp.errors import InputError

MAGIC = b"SYNC"
VERSION = 1
JSON_FORMAT = "sync-message"
# Both exceed what the largest valid message needs, so whatever is written can be read.
MAX_PACKET_BYTES = 32_768
MAX_JSON_LENGTH = 1_048_576

Entries = tuple[tuple[int, int], ...]  # One object's (index, weight) pairs.

_ENTRY = struct.Struct(">HB")
_JSON_KEYS = ("format", "version", "inventory", "objects")


def encode(fingerprint: str, names: Sequence[str], entries: Sequence[Entries]) -> bytes:
    parts = [MAGIC, bytes([VERSION]), bytes.fromhex(fingerprint), bytes([len(names)])]
    for name, pairs in zip(names, entries, strict=True):
        spelled = name.encode()
        parts += [bytes([len(spelled)]), spelled, bytes([len(pairs)])]
        parts += [_ENTRY.pack(*pair) for pair in pairs]
    body = b"".join(parts)
    return body + _checksum(body)


def decode(packet: object, fingerprint: str) -> tuple[tuple[str, ...], tuple[Entries, ...]]:
    """The names and entries of a packet that was made for the inventory with this fingerprint."""
    reader = _Reader(_bounded(packet))
    if reader.take(len(MAGIC), "the magic bytes") != MAGIC:
        raise InputError(f"This is not a SYNC packet: it does not begin with {MAGIC!r}.")
    _check_version(reader.byte("the version"))
    theirs = reader.take(8, "the fingerprint").hex()
    names, entries = [], []
    for _ in range(reader.byte("the number of objects")):
        names.append(reader.take(reader.byte("a name's length"), "a name"))
        pairs = reader.take(reader.byte("a word count") * _ENTRY.size, "an object's words")
        entries.append(tuple(_ENTRY.iter_unpack(pairs)))
    # The checksum comes first, so that damage is not blamed on the inventory or on a name.
    reader.finish()
    _check_fingerprint(theirs, fingerprint)
    try:
        return tuple(name.decode() for name in names), tuple(entries)
    except UnicodeDecodeError:
        raise InputError("A name in the packet is not valid UTF-8.") from None


def encode_json(fingerprint: str, words: Mapping[str, Mapping[str, int]]) -> str:
    fields = dict(zip(_JSON_KEYS, (JSON_FORMAT, VERSION, fingerprint, words), strict=True))
    return json.dumps(fields, ensure_ascii=False)


def decode_json(text: object, fingerprint: str) -> dict[str, dict[str, int]]:
    """`{name: {word: weight}}` from the JSON form made for the inventory with this fingerprint."""
    fields = _parsed(text)
    if not isinstance(fields, dict) or fields.get("format") != JSON_FORMAT:
        raise InputError(f'This is not a SYNC message: it lacks "format": "{JSON_FORMAT}".')
    _check_version(fields.get("version"))
    if set(fields) != set(_JSON_KEYS):
        raise InputError(
            f"A JSON message has exactly the keys {', '.join(_JSON_KEYS)}, "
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
    return objects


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

    def finish(self) -> None:
        expected = _checksum(self.packet[: self.offset])
        if self.take(len(expected), "the checksum") != expected:
            raise InputError("The packet is damaged: its checksum does not match. Send it again.")
        if extra := len(self.packet) - self.offset:
            raise InputError(
                f"The packet has trailing bytes: {extra} after its checksum. "
                "Pass exactly one packet."
            )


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


def _check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"The message has no valid format version: {reprlib.repr(version)}.")
    if version > VERSION:
        raise InputError(
            f"The message has format version {reprlib.repr(version)}, newer than the {VERSION} "
            "that this release reads. Upgrade the package."
        )


def _check_fingerprint(theirs: object, ours: str) -> None:
    if theirs != ours:
        raise InputError(
            f"The message was made for another inventory: fingerprint {reprlib.repr(theirs)}, "
            f"not {ours!r}. Both ends need the same words in the same order."
        )
