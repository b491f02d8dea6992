"""JSON, JSON Lines, and Python's own lists and dicts: find the rows in whatever holds them."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from intent_interp.core import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import describe, is_blank, list_values
from intent_interp.stimuli.conversations import is_conversation, is_list
from intent_interp.stimuli.pairs import is_lettered
from intent_interp.stimuli.roles import ROLE_COLUMNS, note_unread, sides_among
from intent_interp.stimuli.sheets import read_text
from intent_interp.stimuli.tables import (
    HeaderTest,
    RepeatedKeys,
    Sheet,
    fields,
    make_sheet,
    under_header,
)

_UNLABELLED = "Give each a label, as in {'text': ..., 'label': ...}, or use Stimuli(texts, labels)."


def read_json(path: Path, is_header: HeaderTest, paired: bool | None) -> Sheet:
    fix = "Correct it, or name the file .jsonl if it has an object on each line."
    return read_nested(_parse(read_text(path), path, 1, fix), str(path), is_header, paired)


def read_jsonl(path: Path, is_header: HeaderTest, paired: bool | None) -> Sheet:
    """A file with a row on each line. An absent key reads as an empty cell."""
    fix = "Put one complete JSON object on each line, or name the file .json if it is one whole."
    # Not splitlines(), which also splits at separators that JSON allows inside a string.
    lines = read_text(path).split("\n")
    limits.check_rows(sum(bool(line.strip()) for line in lines), str(path))
    entries = {
        f"line {number} of {path}": _parse(line, path, number, fix)
        for number, line in enumerate(lines, start=1)
        if line.strip()
    }
    return _read_entries(entries, str(path), is_header, paired)


def read_nested(data: Any, source: str, is_header: HeaderTest, paired: bool | None) -> Sheet:
    """A list of rows, a dict of columns, two lists, or one of these inside a dict."""
    if is_list(data):
        limits.check_rows(len(data), source)
        entries = {f"entry {number} of {source}": _record(row) for number, row in enumerate(data)}
        return _read_entries(entries, source, is_header, paired)
    if not isinstance(data, Mapping):
        raise InputError(f"{source} holds only {describe(data)}. Give a list of rows.")
    limits.check_rows(len(data), source)
    named = fields(data, source)
    if is_header(list(named)):
        return _read_columns(named, source, is_header, paired)
    if "data" in named:  # DataFrame.to_json writes these beside it
        named = {key: value for key, value in named.items() if key not in ("schema", "index")}
    inner = [key for key, value in named.items() if _holds_rows(value, is_header)]
    if len(inner) == len(named) > 1 and all(_is_row(each, is_header) for each in named.values()):
        entries = {f"entry {key!r} of {source}": entry for key, entry in data.items()}
        return _read_entries(entries, source, is_header, paired)
    if len(inner) > 1:
        raise InputError(
            f"There are rows under each of {list_values(inner)} in {source}. Pass one of them, "
            f"as in load_stimuli(data[{inner[0]!r}])."
        )
    lists = {key: column for key, column in _columns(named).items() if key not in inner}
    # One row beside a list is likelier to name the list's labels than to be the whole set.
    if not inner or (lists and _is_row(named[inner[0]], is_header)):
        return make_sheet(named, source, [])  # to be told which column it lacks
    rows, place = named[inner[0]], f"{inner[0]!r} in {source}"
    width = len(rows[0]) if is_list(rows) and is_list(_record(rows[0])) else None
    for key, names in lists.items():
        if width and (key == "columns" or is_header(names)):
            limits.check_rows(len(rows), place)
            entries = {f"{key!r} in {source}": names}
            entries |= {f"entry {number} of {place}": row for number, row in enumerate(rows)}
            sheet = _read_entries(entries, place, lambda _: True, paired)
            break
    else:
        sheet = read_nested(rows, place, is_header, paired)
        sheet.notes.extend(
            f"The list {key!r} in {source} is not read. If it names the cells of each row, call "
            "it 'columns', and a pair's sides 'positive' and 'negative'."
            for key, names in lists.items()
            if len(names) == width
        )
    note_unread(sheet, [key for key in named if key not in inner], source)
    return sheet


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)  # several times faster
    return plain if len(plain) == len(pairs) else RepeatedKeys(pairs)


def _parse(text: str, path: Path, first_line: int, fix: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Invalid JSON in line {first_line + error.lineno - 1} of {path}, column "
            f"{error.colno}: {error.msg}. {fix}"
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"Cannot read the JSON from line {first_line} of {path}: {error}."
        ) from error


def _record(row: Any) -> Any:
    """A row whose cells have names as a dict, so that they are never taken by position."""
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    if isinstance(row, pd.Series):
        return row.to_dict()
    return row._asdict() if hasattr(row, "_asdict") else row


def _holds_rows(value: Any, is_header: HeaderTest) -> bool:
    if isinstance(value, Mapping):
        return is_header(list(value)) or any(_holds_rows(v, is_header) for v in value.values())
    first = _record(value[0]) if is_list(value) and len(value) else None
    return isinstance(first, Mapping) or is_list(first)


def _is_row(value: Any, is_header: HeaderTest) -> bool:
    return (
        isinstance(value, Mapping)
        and is_header(list(value))
        and not _columns(fields(value, "a row"))
    )


def _columns(named: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {
        key: list(value)
        for key, value in named.items()
        if (isinstance(value, Sequence) or getattr(value, "ndim", None) == 1)
        and not (isinstance(value, str | bytes) or is_conversation(value))
    }


def _read_columns(
    named: dict[str, Any], source: str, is_header: HeaderTest, paired: bool | None
) -> Sheet:
    columns = _columns(named)
    if all(isinstance(v, Mapping) and all(str(k).isdigit() for k in v) for v in named.values()):
        # What DataFrame.to_json and to_dict write: each column by row number.
        numbers = list(dict.fromkeys(number for column in named.values() for number in column))
        columns, paired = {key: list(map(v.get, numbers)) for key, v in named.items()}, True
    sides = sides_among(named)
    needed = ROLE_COLUMNS.union(*sides)
    many = [*columns, *(k for k in named if k not in needed and _holds_rows(named[k], is_header))]
    if not many:
        return make_sheet(named, source, [(source, list(named.values()))])
    if single := [key for key in named if key in needed and key not in columns]:
        raise InputError(
            f"The {single[0]!r} in {source} is not a list, but {many[0]!r} holds one. Give one for "
            f"each row, or if the rows are under {many[0]!r}, pass those alone."
        )
    limits.check_rows(max(map(len, columns.values()), default=0), source)
    if sides and paired is None and is_lettered(*(columns[side] for side in sides[0])):
        paired = True
    if sides and not paired and ROLE_COLUMNS.isdisjoint(named):
        return _read_two_lists(named, columns, sides[0], source, paired)
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{len(column)} in {key!r}" for key, column in columns.items())
        raise InputError(f"The lists in {source} differ in length: {lengths}. Make them match.")
    rows = enumerate(zip(*columns.values(), strict=True))
    sheet = make_sheet(columns, source, ((f"entry {n} of {source}", list(row)) for n, row in rows))
    note_unread(sheet, [key for key in named if key not in columns], source)
    return sheet


def _read_two_lists(
    named: dict[str, Any],
    columns: dict[str, list[Any]],
    sides: tuple[str, str],
    source: str,
    paired: bool | None,
) -> Sheet:
    rows = [
        (f"entry {number} of {side!r} in {source}", [entry if s == side else None for s in sides])
        for side in sides
        for number, entry in enumerate(columns[side])
    ]
    sheet = dataclasses.replace(make_sheet(sides, source, rows), paired=False)
    note_unread(sheet, [key for key in named if key not in columns], source)
    if others := [key for key in columns if key not in sides]:
        sheet.notes.append(f"Of the lists in {source}, {list_values(others)} is not read.")
    if paired is None and len(columns[sides[0]]) == len(columns[sides[1]]):
        sheet.notes.append(
            f"The lists {sides} in {source} are equally long, but are read as unpaired, so a fold "
            "may split a pair. Pass paired=True if they are pairs, or paired=False if not."
        )
    return sheet


def _read_entries(
    entries: dict[str, Any], source: str, is_header: HeaderTest, paired: bool | None
) -> Sheet:
    if not entries:
        raise InputError(f"There are no rows in {source}. Add one per stimulus.")
    first = next(iter(entries.values()))
    if isinstance(first, str) or is_conversation(first):
        raise InputError(f"The entries of {source} have no labels. {_UNLABELLED}")
    for place, entry in entries.items():
        if not (is_list(entry) if is_list(first) else isinstance(entry, Mapping)):
            raise InputError(
                f"What is in {place} is not {'a list' if is_list(first) else 'an object'}, but "
                f"{describe(entry)}. Give every row as an object, or every pair as a list of two."
            )
    if is_list(first):
        rows = [(place, list(entry)) for place, entry in entries.items()]
        if is_header(rows[0][1]):
            return under_header(rows, source, None)
        return _read_couples(rows, source, paired)
    records = {place: _flat(entry, place, is_header) for place, entry in entries.items()}
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    limits.check_unpacked(8 * len(header) * len(records), source)  # if each has keys of its own
    rows = [(place, [record.get(key) for key in header]) for place, record in records.items()]
    return make_sheet(header, source, rows)


def _flat(entry: Mapping[Any, Any], place: str, is_header: HeaderTest) -> dict[str, Any]:
    """A record, with the sides brought up from {"prompt": ..., "responses": {"positive": ...}}."""
    record = fields(entry, place)
    if not is_header(list(record)):
        inner = {key: fields(v, place) for key, v in record.items() if isinstance(v, Mapping)}
        holders = [key for key in inner if sides_among(inner[key])]
        if len(holders) == 1 and ROLE_COLUMNS.isdisjoint(record.keys() & inner[holders[0]].keys()):
            del record[holders[0]]
            return record | inner[holders[0]]
    return record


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
    sheet = make_sheet(["positive", "negative"], source, rows)
    if len(rows) > 1 and _like_labels(tuple(rows[0][1]), firsts[1:] + seconds[1:]):
        sheet.notes.append(
            f"The pair in {rows[0][0]} looks like a header, but is read as two texts. If it is "
            "one, name the sides 'positive' and 'negative'."
        )
    return sheet


def _like_labels(side: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    """Few and short values, or single words beside sentences."""
    if any(isinstance(cell, Mapping) or is_list(cell) or is_blank(cell) for cell in side):
        return False
    most_words = max(len(str(cell).split()) for cell in side)
    if most_words <= 3 and 2 * len(set(map(str, side))) <= len(side):
        return True
    return most_words == 1 and all(len(str(cell).split()) > 1 for cell in other)
