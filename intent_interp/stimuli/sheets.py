"""CSV files and DataFrames as rows of cells that remember where they came from.

CSV goes through the standard library rather than pandas, which pads short rows, turns the first
column of long ones into an index, renames duplicate columns and does not report line numbers.
"""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from intent_interp.errors import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import is_blank

HeaderTest = Callable[[Sequence[Any]], bool]
PlacedRow = tuple[str, list[Any]]

MOST_TITLE_ROWS = 10
_DELIMITERS = ",;\t"


@dataclass(frozen=True)
class Converted:
    """A cell that a spreadsheet made something else of. `None` is a use that it is unfit for."""

    fault: str
    as_text: str | None = None
    as_key: str | None = None


@dataclass(frozen=True)
class Sheet:
    """Named columns of unconverted cells. A place reads like "line 3 of notes.csv".

    `paired` is what the source's own form says of its two sides. `notes` collects the warnings.
    """

    header: list[str]
    header_place: str
    rows: list[list[Any]]
    places: list[str]
    paired: bool | None = None
    notes: list[str] = field(default_factory=list)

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

    def cells(self, name: str, *, keys: bool = False) -> list[Any]:
        """The column `name`, to be read as texts, or as labels, groups or items."""
        cells, notes = self.column(self.header.index(name)), []
        for row, cell in enumerate(cells):
            if isinstance(cell, Converted):
                cells[row] = cell.as_key if keys else cell.as_text
                fault = f"The {name!r} cell in {self.places[row]} {cell.fault}."
                if cells[row] is None:
                    raise InputError(f"{fault} Format it as Text, and type it again.")
                if cell.as_key is None:
                    notes.append(f"{fault} Such cells are read as typed.")
        self.notes.extend(notes[:1])
        return cells


def column_name(name: object) -> str:
    """The spelling by which columns are matched: "Positive Response " is positive_response."""
    return "_".join(str(name).casefold().split())


def make_sheet(header: Iterable[Any], header_place: str, rows: Iterable[PlacedRow]) -> Sheet:
    rows = list(rows)
    return Sheet(
        header=[column_name(name) for name in header],
        header_place=header_place,
        rows=[row for _, row in rows],
        places=[place for place, _ in rows],
    )


def filled(rows: Iterable[PlacedRow]) -> Iterator[PlacedRow]:
    return ((place, row) for place, row in rows if not all(map(is_blank, row)))


def under_header(rows: Iterable[PlacedRow], source: str, is_header: HeaderTest | None) -> Sheet:
    """The rows of a file whose first, after any title, names the columns."""
    found = list(islice(filled(rows), limits.MAX_ROWS + MOST_TITLE_ROWS + 2))
    if not found:
        raise InputError(f"{source} has only blank rows. Add a header and a row per stimulus.")
    start = _header_index([row for _, row in found[: MOST_TITLE_ROWS + 1]], is_header)
    (header_place, header), *body = found[start:]
    for place, row in found[:start]:
        # A fuller row may be a stimulus, above a header that was sorted in with the rest.
        if sum(not is_blank(cell) for cell in row) > 1:
            raise InputError(
                f"The header is in {header_place}, below several cells in {place}. Move the "
                "header to the top, or delete that row if it is a title."
            )
    limits.check_rows(len(body), source)
    for place, row in body:
        if row == header:
            raise InputError(f"The header is repeated in {place}. Delete that line.")
    return make_sheet(header, f"the header, {header_place}", body)


def read_frame(frame: pd.DataFrame) -> Sheet:
    """A DataFrame's columns, and the named levels of its index."""
    limits.check_rows(len(frame), "the DataFrame")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [frame.index.get_level_values(frame.index.names.index(name)) for name in levels]
    cells = zip(*columns, *(column for _, column in frame.items()), strict=True)
    rows = (
        (f"row {index!r} of the DataFrame", list(row))
        for index, row in zip(frame.index, cells, strict=False)  # no columns, no cells
    )
    return make_sheet([*levels, *frame.columns], "the DataFrame", filled(rows))


def read_csv(path: Path, is_header: HeaderTest | None = None) -> Sheet:
    """Cells between commas, semicolons or tabs. With `is_header`, a title may come first."""
    text = read_text(path)
    lines = list(islice((line for line in io.StringIO(text) if line.strip()), MOST_TITLE_ROWS + 1))
    names = [[name.strip(' "\n') for name in line.split(_delimiter(line))] for line in lines]
    header_line = lines[_header_index(names, is_header)]
    delimiter = _delimiter(header_line)
    # Spaces after a separator are part of the text, unless the header is typed that way too.
    padded = f"{delimiter} " in header_line and all(
        name.startswith(" ") for name in header_line.split(delimiter)[1:]
    )
    return under_header(_csv_rows(text, path, delimiter, padded), str(path), is_header)


def read_text(path: Path) -> str:
    limits.check_file(path)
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


def _header_index(rows: list[list[Any]], is_header: HeaderTest | None) -> int:
    return next((n for n, row in enumerate(rows) if is_header is None or is_header(row)), 0)


def _delimiter(line: str) -> str:
    return max(_DELIMITERS, key=line.count)


def _csv_rows(text: str, path: Path, delimiter: str, padded: bool) -> Iterator[PlacedRow]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=padded, strict=True
    )
    line = 1  # where the next row starts; a quoted text can span lines
    try:
        for row in reader:
            yield f"line {line} of {path}", row
            line = reader.line_num + 1
    except csv.Error as error:
        fault = f"{error}. Check"
        if "field limit" in fault:
            fault = f"a cell is over the limit of {csv.field_size_limit():,} characters. "
            fault += "Shorten it, or check"
        raise InputError(
            f"Cannot read the row that starts in line {line} of {path}: {fault} its quotes: "
            'a quoted text must be closed, and a quote inside it doubled ("").'
        ) from error
