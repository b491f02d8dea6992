"""JSON, JSON Lines, and Python's own lists and dicts: find the rows in whatever holds them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from intent_interp.errors import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import describe, is_blank, list_values
from intent_interp.stimuli.conversations import is_conversation, is_list
from intent_interp.stimuli.roles import ROLE_COLUMNS, note_unread, sides_among
from intent_interp.stimuli.sheets import (
    HeaderTest,
    Sheet,
    column_name,
    make_sheet,
    read_text,
    under_header,
)

_UNLABELLED = "Give each a label, as in {'text': ..., 'label': ...}, or use Stimuli(texts, labels)."


class _Object(dict[str, Any]):
    """A JSON object with all its pairs, as a dict keeps only the last of two equal keys."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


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
        entries = {f"entry {number} of {source}": entry for number, entry in enumerate(data)}
        return _read_entries(entries, source, is_header, paired)
    if not isinstance(data, Mapping):
        raise InputError(f"{source} holds only {describe(data)}. Give a list of rows.")
    limits.check_rows(len(data), source)
    named = fields(data, source)
    if is_header(list(named)):
        return _read_columns(named, source, paired)
    inner = [key for key, value in named.items() if _holds_rows(value, is_header)]
    if len(inner) == len(named) > 1 and all(_is_row(each, is_header) for each in named.values()):
        entries = {f"entry {key!r} of {source}": entry for key, entry in data.items()}
        return _read_entries(entries, source, is_header, paired)
    if len(inner) > 1:
        raise InputError(
            f"There are rows under each of {list_values(inner)} in {source}. Pass one of them, "
            f"as in load_stimuli(data[{inner[0]!r}])."
        )
    if not inner:
        return make_sheet(named, source, [])  # to be told which column it lacks
    sheet = read_nested(named[inner[0]], f"{inner[0]!r} in {source}", is_header, paired)
    note_unread(sheet, [key for key in named if key not in inner], source)
    return sheet


def fields(record: Mapping[Any, Any], place: str) -> dict[str, Any]:
    """An object's values, by the spelling that columns are matched in."""
    named: dict[str, Any] = {}
    for key, value in record.pairs if isinstance(record, _Object) else record.items():
        if column_name(key) in named:
            raise InputError(f"The key {key!r} appears twice in {place}. Keep one.")
        named[column_name(key)] = value
    return named


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)  # several times faster
    return plain if len(plain) == len(pairs) else _Object(pairs)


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


def _holds_rows(value: Any, is_header: HeaderTest) -> bool:
    if isinstance(value, Mapping):
        return is_header(list(value)) or any(_holds_rows(v, is_header) for v in value.values())
    return (
        is_list(value) and len(value) > 0 and (isinstance(value[0], Mapping) or is_list(value[0]))
    )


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
        if (is_list(value) and not is_conversation(value)) or isinstance(value, pd.Series)
    }


def _read_columns(named: dict[str, Any], source: str, paired: bool | None) -> Sheet:
    columns = _columns(named)
    if all(isinstance(v, Mapping) and all(str(k).isdigit() for k in v) for v in named.values()):
        # What DataFrame.to_json and to_dict write: each column by row number.
        numbers = list(dict.fromkeys(number for column in named.values() for number in column))
        columns, paired = {key: list(map(v.get, numbers)) for key, v in named.items()}, True
    sides = sides_among(columns)
    if not sides and ROLE_COLUMNS.isdisjoint(columns) and len(columns) < 2:
        return make_sheet(named, source, [(source, list(named.values()))])
    limits.check_rows(max(map(len, columns.values()), default=0), source)
    if sides and not paired and ROLE_COLUMNS.isdisjoint(named):
        return _read_two_lists(named, columns, sides[0], source)
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{len(column)} in {key!r}" for key, column in columns.items())
        raise InputError(f"The lists in {source} differ in length: {lengths}. Make them match.")
    if single := [key for key in named if key in ROLE_COLUMNS and key not in columns]:
        raise InputError(f"The {single[0]!r} in {source} is not a list. Give one for each row.")
    rows = enumerate(zip(*columns.values(), strict=True))
    sheet = make_sheet(columns, source, ((f"entry {n} of {source}", list(row)) for n, row in rows))
    note_unread(sheet, [key for key in named if key not in columns], source)
    return sheet


def _read_two_lists(
    named: dict[str, Any], columns: dict[str, list[Any]], sides: tuple[str, str], source: str
) -> Sheet:
    rows = [
        (f"entry {number} of {side!r} in {source}", [entry if s == side else None for s in sides])
        for side in sides
        for number, entry in enumerate(columns[side])
    ]
    sheet = replace(make_sheet(sides, source, rows), paired=False)
    note_unread(sheet, [key for key in named if key not in columns], source)
    if others := [key for key in columns if key not in sides]:
        sheet.notes.append(f"Of the lists in {source}, {list_values(others)} is not read.")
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
    return make_sheet(["positive", "negative"], source, rows)


def _like_labels(side: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    """Few and short values, or single words beside sentences."""
    if any(isinstance(cell, Mapping) or is_list(cell) or is_blank(cell) for cell in side):
        return False
    most_words = max(len(str(cell).split()) for cell in side)
    if most_words <= 3 and 2 * len(set(map(str, side))) <= len(side):
        return True
    return most_words == 1 and all(len(str(cell).split()) > 1 for cell in other)
