"""CSV files, JSON Lines files and DataFrames as rows of cells that remember where they came from.

CSV goes through the standard library rather than pandas, which pads short rows, turns the first
column of long ones into an index, renames duplicate columns and does not report line numbers.
"""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from intent_interp.errors import InputError
from intent_interp.stimuli.columns import is_blank

_DELIMITERS = ",;\t"


@dataclass(frozen=True)
class Sheet:
    """Named columns of unconverted cells. A place reads like "line 3 of notes.csv"."""

    header: list[str]
    header_place: str
    rows: list[list[Any]]
    places: list[str]

    def column(self, position: int) -> list[Any]:
        for row, place in zip(self.rows, self.places, strict=True):
            # Checked only now, so that a title row is reported as a header without our columns.
            if len(row) != len(self.header):
                raise InputError(
                    f"The header has {len(self.header)} fields, but {place} has {len(row)}. Give "
                    "every row one field per column, and put double quotes around any text that "
                    "holds the separator or a line break."
                )
        return [row[position] for row in self.rows]


def column_name(name: object) -> str:
    """The spelling by which columns are matched: "Positive Response " is positive_response."""
    return "_".join(str(name).casefold().split())


def read_frame(frame: pd.DataFrame) -> Sheet:
    """A DataFrame's columns, and the named levels of its index."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [frame.index.get_level_values(frame.index.names.index(name)) for name in levels]
    cells = zip(*columns, *(column for _, column in frame.items()), strict=True)
    filled = [
        (f"row {index!r} of the DataFrame", list(row))
        for index, row in zip(frame.index, cells, strict=False)  # no columns, no cells
        if not all(map(is_blank, row))
    ]
    return _sheet([*levels, *frame.columns], "the DataFrame", filled)


def read_csv(path: Path) -> Sheet:
    """A CSV file whose first row that is not blank names the columns."""
    text = _read_text(path)
    first_line = next(line for line in text.split("\n") if line.strip())
    delimiter = max(_DELIMITERS, key=first_line.count)
    # Spaces after a separator are part of the text, unless the header is typed that way too.
    padded = f"{delimiter} " in first_line and all(
        name.startswith(" ") for name in first_line.split(delimiter)[1:]
    )
    rows = list(_csv_rows(text, path, delimiter, padded))
    if not rows:
        raise InputError(f"{path} has only blank rows. Add a header and a row per stimulus.")
    (header_place, header), *body = rows
    for place, row in body:
        if row == header:
            raise InputError(f"The header is repeated in {place}. Delete that line.")
    return _sheet(header, f"the header, {header_place}", body)


def read_jsonl(path: Path) -> Sheet:
    """A file with a JSON object on each line. An absent key reads as an empty cell."""
    # Not splitlines(), which also splits at separators that JSON allows inside a string.
    lines = _read_text(path).split("\n")
    records = {
        place: _parse_record(line, place)
        for place, line in ((f"line {n} of {path}", line) for n, line in enumerate(lines, start=1))
        if line.strip()
    }
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [(place, [record.get(key) for key in header]) for place, record in records.items()]
    return _sheet(header, str(path), rows)


def _sheet(header: list[Any], header_place: str, rows: list[tuple[str, list[Any]]]) -> Sheet:
    return Sheet(
        header=[column_name(name) for name in header],
        header_place=header_place,
        rows=[row for _, row in rows],
        places=[place for place, _ in rows],
    )


def _read_text(path: Path) -> str:
    fix = 'Save it as UTF-8 (in Excel, "CSV UTF-8").'
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 text, from line {line}. {fix}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path} is not UTF-8 text: line {line} holds a null byte. {fix}")
    if not text.strip():
        raise InputError(f"{path} is empty. Add a row per stimulus.")
    return text


def _csv_rows(
    text: str, path: Path, delimiter: str, padded: bool
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=padded, strict=True
    )
    line = 1  # where the next row starts; a quoted text can span lines
    try:
        for row in reader:
            if not all(map(is_blank, row)):
                yield f"line {line} of {path}", row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read the row that starts in line {line} of {path}: {error}. Check its quotes: "
            'a quoted text must be closed, and a quote inside it doubled ("").'
        ) from error


def _parse_record(line: str, place: str) -> dict[str, Any]:
    fix = "Put one complete JSON object on each line."
    try:
        # As pairs, because a dict would keep only the last of two equal keys.
        pairs = json.loads(line, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Invalid JSON in {place}, column {error.colno}: {error.msg}. {fix}"
        ) from error
    if not isinstance(pairs, tuple):
        raise InputError(f"The JSON in {place} is not an object. {fix}")
    record: dict[str, Any] = {}
    for key, value in pairs:
        if column_name(key) in record:
            raise InputError(f"The key {key!r} appears twice in {place}. Keep one.")
        record[column_name(key)] = dict(value) if isinstance(value, tuple) else value
    return record
