"""Holds a `result.json` to the fields of the class that it names.

It reads no other file, so a save can afford to check the result that it would replace.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from typing import Any


class Mismatch(ValueError):
    """Says which part is wrong."""


class UnknownKind(Mismatch):
    """Says which kind."""


def files_named(manifest: dict[str, Any], kinds: Mapping[str, type]) -> list[str]:
    """The files of a sound manifest. `kinds` gives the dataclass of each kind of result."""
    match manifest:
        case {"files": list(listed), "result": {"kind": str()} as result}:
            named = list(_files(result, "result", kinds))
        case _:
            raise Mismatch("it lacks its list of files or its result")
    if not all(isinstance(name, str) for name in listed) or set(listed) != set(named):
        raise Mismatch("its list of files differs from those that its fields name")
    return named


def _files(node: Any, where: str, kinds: Mapping[str, type]) -> Iterator[str]:
    match node:
        case {"kind": str(kind), "fields": dict(parts)}:
            if kind not in kinds:
                raise UnknownKind(repr(kind))
            _require_fields(kinds[kind], parts, where)
            for name, part in parts.items():
                yield from _files(part, f"{where}.{name}", kinds)
        case {"results": dict(results)}:
            for key, each in results.items():
                yield from _files(each, f"{where}[{key!r}]", kinds)
        case {"stimuli": table, "name": _}:
            yield from _files(table, where, kinds)
        case {"parquet": str(file)} | {"safetensors": str(file)} if len(node) == 1:
            [form] = node
            # A save deletes these, so none may name a file that a save would not have written.
            if not re.fullmatch(rf"[^/\\\0]+\.[0-9a-f]{{12}}\.{form}", file):
                raise Mismatch(f"{where} names {file!r:.80}, which is no file of a result")
            yield file
        case {"tuple": list()} | {"value": _} if len(node) == 1:
            pass
        case _:
            raise Mismatch(f"{where} is not laid out as a saved field")


def _require_fields(kind: type, parts: dict[str, Any], where: str) -> None:
    known = {field.name: field for field in fields(kind)}
    for name, field in known.items():
        # A field with a default may be later than the file.
        if name not in parts and field.default is MISSING and field.default_factory is MISSING:
            raise Mismatch(f"{where} lacks the field {name!r}")
    if unknown := parts.keys() - known.keys():
        raise Mismatch(f"{where} has the unknown field {min(unknown)!r:.60}")
