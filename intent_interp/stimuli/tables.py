"""What every reader makes of its source: rows of cells that remember where they came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pandas as pd

from intent_interp.core import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import is_blank

HeaderTest = Callable[[Sequence[Any]], bool]
PlacedRow = tuple[str, list[Any]]

MOST_TITLE_ROWS = 10


class RepeatedKeys(dict[str, Any]):
    """A JSON object with all its pairs, as a dict keeps only the last of two equal keys."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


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


def fields(record: Mapping[Any, Any], place: str) -> dict[str, Any]:
    """An object's values, by the spelling that columns are matched in."""
    named: dict[str, Any] = {}
    for key, value in record.pairs if isinstance(record, RepeatedKeys) else record.items():
        if column_name(key) in named:
            raise InputError(f"The key {key!r} appears twice in {place}. Keep one.")
        named[column_name(key)] = value
    return named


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


def header_index(rows: list[list[Any]], is_header: HeaderTest | None) -> int:
    return next((n for n, row in enumerate(rows) if is_header is None or is_header(row)), 0)


def under_header(rows: Iterable[PlacedRow], source: str, is_header: HeaderTest | None) -> Sheet:
    """The rows of a file whose first, after any title, names the columns."""
    found = list(islice(filled(rows), limits.MAX_ROWS + MOST_TITLE_ROWS + 2))
    if not found:
        raise InputError(f"{source} has only blank rows. Add a header and a row per stimulus.")
    start = header_index([row for _, row in found[: MOST_TITLE_ROWS + 1]], is_header)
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
