"""JSON, JSON Lines, and Python's own lists and dicts: find the rows in whatever holds them."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from intent_interp.core import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import describe, is_blank, list_values
from intent_interp.stimuli.conversations import as_dicts, is_conversation, is_list
from intent_interp.stimuli.pairs import is_lettered, read_side
from intent_interp.stimuli.roles import LABELS, PARTS, ROLE_COLUMNS, TEXTS, Request, note_unread
from intent_interp.stimuli.sheets import read_sheet, text_of
from intent_interp.stimuli.tables import Sheet, fields, make_sheet, under_header

_SPLITS = ("train", "test", "dev", "val", "valid", "validation", "eval")
_UNLABELLED = "Give each a label, as in {'text': ..., 'label': ...}, or use Stimuli(texts, labels)."


def read_records(path: Path, request: Request) -> Sheet:
    """JSON, JSON Lines, or a text on each line."""
    text, suffix = text_of(path, request.encoding), path.suffix.lower()
    if suffix == ".json":
        return read_nested(_parse(text, str(path)), str(path), request)
    # Not splitlines(), which also splits at separators that JSON allows inside a string.
    lines = {f"line {n} of {path}": s for n, s in enumerate(text.split("\n"), 1) if s.strip()}
    limits.check_rows(len(lines), str(path))
    if suffix != ".txt":
        lines = {place: _parse(line, place) for place, line in lines.items()}
    elif request.is_header(re.split(r"\t|[,;](?! )", next(iter(lines.values())).replace('"', ""))):
        return read_sheet(path, request.is_header, encoding=request.encoding)
    return _read_entries(lines, str(path), request)


def read_nested(data: Any, source: str, request: Request) -> Sheet:
    """A list of rows, a dict of columns, a list for each label, or one of these inside a dict."""
    if not (is_list(data) or isinstance(data, Mapping)):
        raise InputError(f"{source} holds only {describe(data)}. Give a list of rows.")
    limits.check_rows(len(data), source)
    if is_list(data):
        entries = {f"entry {number} of {source}": _record(row) for number, row in enumerate(data)}
        return _read_entries(entries, source, request)
    named = fields(data, source)
    if request.is_header(list(named)):
        return _read_columns(named, source, request)
    if "data" in named:  # DataFrame.to_json writes these beside it
        named = {key: value for key, value in named.items() if key not in ("schema", "index")}
    if _are_lists_by_label(named, request):
        return _read_lists(_columns(data), source, request)
    inner = [key for key, value in named.items() if _holds_rows(value, request)]
    if len(inner) == len(named) > 1 and all(_is_row(each, request) for each in named.values()):
        entries = {f"entry {key!r} of {source}": entry for key, entry in data.items()}
        return _read_entries(entries, source, request)
    if len(inner) > 1:
        raise InputError(
            f"There are rows under each of {list_values(inner)} in {source}. Pass one of them, "
            f"as in load_stimuli(data[{inner[0]!r}])."
        )
    lists = {key: column for key, column in _columns(named).items() if key not in inner}
    # One row beside a list is likelier to name the list's labels than to be the whole set.
    if not inner or (lists and _is_row(named[inner[0]], request)):
        return make_sheet(named, source, [])  # to be told which column it lacks
    rows, place = named[inner[0]], f"{inner[0]!r} in {source}"
    width = len(rows[0]) if is_list(rows) and is_list(_record(rows[0])) else None
    # A list as long as each row may say which cell is which.
    fitting = {key: names for key, names in lists.items() if len(names) == width}
    if names := fitting.get("columns") or next(filter(request.is_header, fitting.values()), None):
        entries = {f"entry {number} of {place}": row for number, row in enumerate(rows)}
        limits.check_rows(len(entries), place)
        sheet = make_sheet(names, source, _checked_rows(entries, is_list, "a list"))
    else:
        sheet = read_nested(rows, place, request)
        sheet.notes.extend(f"The list {key!r} in {source} is not read." for key in fitting)
    note_unread(sheet, [key for key in named if key not in inner], source)
    return sheet


def labelled(sheets: Mapping[Any, Sheet], source: str, request: Request) -> Sheet:
    """The rows of each sheet, under its key as their label."""
    lengths = {len(sheet.rows) for sheet in sheets.values()}
    if request.paired and len(lengths) > 1:
        raise InputError(f"The labels of {source} have {sorted(lengths)} rows, so are not pairs.")
    headers = {label: sheet.header for label, sheet in sheets.items() if sheet.rows}
    if len({frozenset(TEXTS).intersection(own) for own in headers.values()}) > 1:
        raise InputError(f"The headers in {source} differ: {headers}. Start each with 'text'.")
    records = []
    for label, sheet in sheets.items():
        if "label" in sheet.header or not sheet.rows:
            fault = "labels of its own" if sheet.rows else f"no {label} text"
            raise InputError(f"Expected texts alone in {sheet.header_place}, but found {fault}.")
        columns = {name: sheet.column(name) for name in sheet.header}
        for n, place in enumerate(sheet.places):
            known = {"label": label, "item": n} if request.paired else {"label": label}
            records.append((place, known | {name: cells[n] for name, cells in columns.items()}))
    joined = _read_objects(records, source)
    joined.notes.extend(note for sheet in sheets.values() for note in sheet.notes)
    if request.paired is None and len(lengths) == 1:
        joined.notes.append(
            f"The lists {tuple(sheets)} in {source} are equally long, but are read as unpaired, so "
            "a fold may split a pair. Pass paired=True if they are pairs, or paired=False if not."
        )
    return dataclasses.replace(joined, is_by_label=True)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice")
    return found


def _parse(text: str, place: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object)
    except (RecursionError, ValueError) as error:
        fix = "Correct it. A .json file holds one whole, and a .jsonl file an object on each line."
        raise InputError(f"Invalid JSON in {place}: {error}. {fix}") from error


def _record(row: Any) -> Any:
    """A row whose cells have names as a dict, so that they are never taken by position."""
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    if isinstance(row, pd.Series):
        return row.to_dict()
    return row._asdict() if hasattr(row, "_asdict") else row


def _holds_rows(value: Any, request: Request) -> bool:
    if isinstance(value, Mapping):
        return request.is_header(value) or any(_holds_rows(own, request) for own in value.values())
    first = _record(value[0]) if is_list(value) and len(value) else None
    return isinstance(first, Mapping) or is_list(first)


def _is_row(value: Any, request: Request) -> bool:
    is_named = isinstance(value, Mapping) and request.is_header(list(value))
    return is_named and not _columns(fields(value, "a row"))


def _columns(named: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    return {
        key: list(value)
        for key, value in named.items()
        if (isinstance(value, Sequence) or getattr(value, "ndim", None) == 1)
        and not (isinstance(value, str | bytes) or is_conversation(value))
    }


def _are_lists_by_label(named: Mapping[str, Any], request: Request) -> bool:
    """And not a table's columns under other names, or its splits."""
    lists = list(_columns(named).values())
    taken = PARTS.union(_SPLITS, request.columns.values())
    is_table = "label" in request.columns or any({k, k.rstrip("s")} & taken for k in named)
    if is_table or len(lists) < 2:
        return False
    if len(set(map(len, lists))) == 1 and any(_like_labels(own, lists[0]) for own in lists):
        return False
    has_text = dataclasses.replace(request, needs_labels=False).is_header
    firsts = [first for own in lists for first in own[:1]]
    return all(
        has_text(first) and not request.is_header(first)
        if isinstance(first, Mapping)
        else isinstance(first, str) or is_conversation(first)
        for first in firsts
    )


def _read_lists(lists: Mapping[Any, list[Any]], source: str, request: Request) -> Sheet:
    limits.check_rows(sum(map(len, lists.values())), source)
    text, sheets, notes = request.columns.get("text", "text"), {}, list[str]()

    def row(entry: Any, place: str) -> tuple[str, Any]:
        if isinstance(entry, Mapping) and "text" in request.columns:
            return place, entry
        context, said, response = read_side(notes, entry, None, place)
        own = {text: said, "context": as_dicts(context)}
        return place, own if response is None else own | {"response": response}

    for label, entries in lists.items():
        rows = [row(own, f"entry {n} of {label!r} in {source}") for n, own in enumerate(entries)]
        sheets[label] = dataclasses.replace(_read_objects(rows, source), notes=notes)
    return labelled(sheets, source, request)


def _read_columns(named: dict[str, Any], source: str, request: Request) -> Sheet:
    if all(isinstance(v, Mapping) and all(str(k).isdigit() for k in v) for v in named.values()):
        # What DataFrame.to_json and to_dict write: each column by row number.
        numbers = list(dict.fromkeys(number for column in named.values() for number in column))
        return _zipped({key: list(map(own.get, numbers)) for key, own in named.items()}, source)
    columns, sides = _columns(named), next(iter(request.sides_among(named)), ())
    unread, needed = [key for key in named if key not in columns], ROLE_COLUMNS.union(sides)
    many = [*columns, *(k for k in named if k not in needed and _holds_rows(named[k], request))]
    if not many:
        return make_sheet(named, source, [(source, list(named.values()))])
    if single := [key for key in unread if key in needed]:
        raise InputError(
            f"The {single[0]!r} in {source} is not a list, but {many[0]!r} holds one. Give one for "
            f"each row, or if the rows are under {many[0]!r}, pass those alone."
        )
    has_sides_alone = sides and {*named} & ROLE_COLUMNS.union(request.columns.values()) <= {*sides}
    are_pairs = request.paired is None and sides and is_lettered(*(columns[own] for own in sides))
    if has_sides_alone and not (request.paired or are_pairs):
        lists = {label: columns.pop(side) for label, side in zip(LABELS, sides, strict=True)}
        lists |= {"neutral": columns.pop("neutral")} if "neutral" in columns else {}
        sheet = _read_lists(lists, source, request)
        sheet.notes.extend(f"Of the lists in {source}, {key!r} is not read." for key in columns)
    else:
        sheet = _zipped(columns, source)
    note_unread(sheet, unread, source)
    return sheet


def _zipped(columns: dict[str, list[Any]], source: str) -> Sheet:
    limits.check_rows(max(map(len, columns.values()), default=0), source)
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{len(column)} in {key!r}" for key, column in columns.items())
        raise InputError(f"The lists in {source} differ in length: {lengths}. Make them match.")
    rows = enumerate(zip(*columns.values(), strict=True))
    return make_sheet(columns, source, ((f"entry {n} of {source}", [*row]) for n, row in rows))


def _read_entries(entries: dict[str, Any], source: str, request: Request) -> Sheet:
    if not entries:
        raise InputError(f"There are no rows in {source}. Add one per stimulus.")
    first = next(iter(entries.values()))
    if isinstance(first, str) or is_conversation(first):
        if request.needs_labels:
            raise InputError(f"The entries of {source} have no labels. {_UNLABELLED}")
        text = request.columns.get("text", "text")
        return make_sheet([text], source, ((place, [own]) for place, own in entries.items()))
    if not is_list(first):
        objects = _checked_rows(entries, lambda own: isinstance(own, Mapping), "an object")
        return _read_objects(objects, source)
    rows = _checked_rows(entries, is_list, "a list")
    if request.is_header(rows[0][1]):
        return under_header(rows, source, request.is_header)
    return _read_couples(rows, source, request.paired)


def _checked_rows(entries: dict[str, Any], fits: Any, kind: str) -> list[tuple[str, Any]]:
    if odd := next((place for place, entry in entries.items() if not fits(entry)), None):
        raise InputError(f"What is in {odd} is not {kind}, but {describe(entries[odd])}.")
    return [(place, list(own) if is_list(own) else own) for place, own in entries.items()]


def _read_objects(entries: list[tuple[str, Any]], source: str) -> Sheet:
    """An absent key reads as an empty cell."""
    records = [(place, fields(entry, place)) for place, entry in entries]
    header = list(dict.fromkeys(key for _, record in records for key in record))
    limits.check_unpacked(8 * len(header) * len(records), source)  # if each has keys of its own
    return make_sheet(header, source, ((at, list(map(own.get, header))) for at, own in records))


def _read_couples(rows: list[tuple[str, list[Any]]], source: str, paired: bool | None) -> Sheet:
    for place, row in rows:
        if len(row) != 2:
            raise InputError(
                f"The list in {place} has a length of {len(row)}, but a pair is [positive, "
                "negative]. Give two unpaired lists as {'positive': [...], 'negative': [...]}."
            )
    firsts, seconds = zip(*(row for _, row in rows), strict=True)
    if paired is None and (_like_labels(seconds, firsts) or _like_labels(firsts, seconds)):
        raise InputError(
            f"The entries of {source} look like texts with labels, not like pairs of texts. "
            f"{_UNLABELLED} If they are pairs, pass paired=True."
        )
    sheet = make_sheet(LABELS, source, rows)
    if len(rows) > 1 and _like_labels(rows[0][1], firsts[1:] + seconds[1:]):
        sheet.notes.append(
            f"The pair in {rows[0][0]} looks like a header, but is read as two texts. If it is "
            "one, name the sides 'positive' and 'negative'."
        )
    return sheet


def _like_labels(side: Sequence[Any], other: Sequence[Any]) -> bool:
    """Few and short values, or single words beside sentences."""
    if not side or any(isinstance(c, Mapping) or is_list(c) or is_blank(c) for c in side):
        return False
    most_words = max(len(str(cell).split()) for cell in side)
    if most_words <= 3 and 2 * len(set(map(str, side))) <= len(side):
        return True
    return most_words == 1 and all(len(str(cell).split()) > 1 for cell in other)
