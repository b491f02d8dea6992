"""Holds a `result.json` to the fields and annotations of the class that it names.

It reads no other file, so a save can afford to check the result that it would replace.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from types import UnionType
from typing import Any, Union, get_args, get_origin

import pandas as pd
from jaxtyping import AbstractArray
from torch import Tensor

from intent_interp.stimuli import Stimuli

# A direction made by hand is saved with whatever its maker put in these.
_FREE_FORM = {"direction": ("toward", "method", "positions")}
_BULK = {"parquet": pd.DataFrame, "safetensors": Tensor}
# What may stand for each of these types.
_ALIKE: dict[type, tuple[type, ...]] = {float: (int,), list: (tuple,), tuple: (list,)}


class Mismatch(ValueError):
    """Says which part is wrong."""


class UnknownKind(Mismatch):
    """Says which kind."""


def files_named(manifest: dict[str, Any], kinds: Mapping[str, type]) -> list[str]:
    """The files of a sound manifest. `kinds` gives the dataclass of each kind of result."""
    match manifest:
        case {"files": list(listed), "result": {"kind": str()} as result}:
            named = list(_files(result, Any, "result", kinds))
        case _:
            raise Mismatch("it lacks its list of files or its result")
    if not all(isinstance(name, str) for name in listed) or set(listed) != set(named):
        raise Mismatch("its list of files differs from those that its fields name")
    return named


def _files(node: Any, hint: Any, where: str, kinds: Mapping[str, type]) -> Iterator[str]:
    """The files under a node, which must decode to a `hint`."""
    match node:
        case {"kind": str(kind), "fields": dict(parts)}:
            if kind not in kinds:
                raise UnknownKind(repr(kind))
            fits = bool(_options(hint, kinds[kind]))
            yield from _field_files(kind, parts, where, kinds)
        case {"results": dict(results)}:
            fits = bool(options := _options(hint, dict))
            inner = (get_args(options[0]) or [Any])[-1] if fits else Any
            for key, each in results.items():
                yield from _files(each, inner, f"{where}[{key!r}]", kinds)
        case {"stimuli": table, "name": _}:
            fits = bool(_options(hint, Stimuli))
            yield from _files(table, pd.DataFrame, where, kinds)
        case {"parquet": str(file)} | {"safetensors": str(file)} if len(node) == 1:
            [form] = node
            # A save deletes these, so none may name a file that a save would not have written.
            if not re.fullmatch(rf"[^/\\\0]+\.[0-9a-f]{{12}}\.{form}", file):
                raise Mismatch(f"{where} names {file!r:.80}, which is no file of a result")
            fits = bool(_options(hint, _BULK[form]))
            yield file
        case {"tuple": list(value)} | {"value": value} if len(node) == 1:
            fits = _fits(value, hint)
        case _:
            raise Mismatch(f"{where} is not laid out as a saved field")
    if not fits:
        raise Mismatch(f"{where} must be of type {hint.__name__ if type(hint) is type else hint}")


def _field_files(
    kind: str, parts: dict[str, Any], where: str, kinds: Mapping[str, type]
) -> Iterator[str]:
    known = {field.name: field for field in fields(kinds[kind])}
    for name, field in known.items():
        # A field with a default may be later than the file.
        if name not in parts and field.default is MISSING and field.default_factory is MISSING:
            raise Mismatch(f"{where} lacks the field {name!r}")
    for name, part in parts.items():
        if name not in known:
            raise Mismatch(f"{where} has the unknown field {name!r:.60}")
        hint = Any if name in _FREE_FORM.get(kind, ()) else known[name].type
        yield from _files(part, hint, f"{where}.{name}", kinds)


def _fits(value: Any, hint: Any) -> bool:
    """Whether plain JSON is a `hint`."""
    return any(_items_fit(value, option) for option in _options(hint, type(value)))


def _items_fit(value: Any, hint: Any) -> bool:
    if not (hints := get_args(hint)) or not isinstance(value, dict | list):
        return True
    if isinstance(value, dict):
        return all(_fits(each, hints[-1]) for each in value.values())
    if get_origin(hint) is tuple and ... not in hints:
        return len(value) == len(hints) and all(map(_fits, value, hints))
    return all(_fits(each, hints[0]) for each in value)


def _options(hint: Any, found: type) -> list[Any]:
    """The members of a union, or the one annotation, that the class `found` can stand for."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [member for member in members if _admits(get_origin(member) or member, found)]


def _admits(expected: Any, found: type) -> bool:
    if expected is Any or not isinstance(expected, type):
        return True
    if issubclass(expected, AbstractArray):
        return found is Tensor
    return issubclass(found, (expected, *_ALIKE.get(expected, ())))
