"""What every reader makes of its source: rows of cells that remember where they came from."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise, zip_longest
from typing import Any

import pandas as pd

from intent_interp.core import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import is_blank, trimmed

HeaderTest = Callable[[Iterable[Any]], bool]
PlacedRow = tuple[str, list[Any]]

MOST_TITLE_ROWS = 10


@dataclass(frozen=True)
class Converted:
    """A cell that a spreadsheet made something else of. `None` is a use that it is unfit for."""

    fault: str
    as_text: str | None = None
    as_key: str | None = None


@dataclass(frozen=True)
class Sheet:
    """Named columns of unconverted cells. A place reads like "line 3 of notes.csv".

    It `is_by_label` if it was joined from a list or a file for each. `notes` collects the warnings.
    """

    header: list[str]
    header_place: str
    rows: list[list[Any]]
    places: list[str]
    is_by_label: bool = False
    notes: list[str] = field(default_factory=list)

    def column(self, name: str) -> list[Any]:
        """A row may lack its last cells, or have empty ones too many."""
        width, position = len(self.header), self.header.index(name)
        for row, place in zip(self.rows, self.places, strict=True):
            # Checked only now, so that a title row is reported as a header without our columns.
            if not all(map(is_blank, row[width:])):
                raise InputError(
                    f"The header has {width} fields, but {place} has {len(row)}. Put double quotes "
                    "around any text that holds the separator or a line break."
                )
        return [row[position] if position < len(row) else "" for row in self.rows]

    def cells(self, name: str, *, keys: bool = False) -> list[Any]:
        """The column `name`, to be read as texts, or as labels, groups or items."""
        cells, notes = self.column(name), []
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
    return "_".join(trimmed(str(name)).casefold().split())


def fields(record: Mapping[Any, Any], place: str) -> dict[str, Any]:
    """An object's values, by the spelling that columns are matched in."""
    named: dict[str, Any] = {}
    for key, value in record.items():
        if column_name(key) in named:
            raise InputError(f"The key {key!r} appears twice in {place}. Keep one.")
        named[column_name(key)] = value
    return named


def make_sheet(header: Iterable[Any], header_place: str, rows: Iterable[PlacedRow]) -> Sheet:
    rows = list(rows)
    cells, places = [row for _, row in rows], [place for place, _ in rows]
    return Sheet(list(map(column_name, header)), header_place, cells, places)


def filled(rows: Iterable[PlacedRow]) -> Iterator[PlacedRow]:
    return ((place, row) for place, row in rows if not all(map(is_blank, row)))


def under_header(rows: Iterable[PlacedRow], source: str, is_header: HeaderTest) -> Sheet:
    """The rows of a file whose first, after any title, names the columns."""
    found = list(islice(filled(rows), limits.MAX_ROWS + MOST_TITLE_ROWS + 2))
    if not found:
        raise InputError(f"{source} has only blank rows. Add a header and a row per stimulus.")
    starts = (n for n, (_, row) in enumerate(found[: MOST_TITLE_ROWS + 1]) if is_header(row))
    (header_place, header), *body = found[(start := next(starts, 0)) :]
    limits.check_rows(len(body), source)
    names = list(map(column_name, header))
    known = set(names) - {""}
    # Joined files repeat their title and their header.
    body = [(at, row) for at, row in body if all(row != title for _, title in found[:start])]
    repeats = {
        at: row
        for at, row in body
        if len(shared := known & {*map(column_name, row)}) >= min(len(known), 2)
        or ("label" in shared and is_header(row))
    }
    for place, row in repeats.items():
        if any(column_name(a) not in ("", b) for a, b in zip_longest(row, names, fillvalue="")):
            raise InputError(f"The columns change in {place}. Give all rows one header.")
    # Stimuli share a label with other rows, and titles do not.
    others = (row for at, row in found[:start] + body if at not in repeats)
    counts = Counter(cell for row in others for cell in _cells(row))
    has_shared_labels = "label" in known and len(counts) < counts.total()
    for (place, row), (below, _) in pairwise(body if start or has_shared_labels else ()):
        if below in repeats and max(map(counts.__getitem__, _cells(row))) == 1:
            raise InputError(
                f"What is in {place} may be a title, as the header is repeated below it. Delete "
                "that header, and any title."
            )
    skipped = [(at, row) for at, row in found[:start] if len(_cells(row)) > 1]
    for place, row in skipped:
        if max(map(counts.__getitem__, _cells(row))) > 1:
            raise InputError(
                f"The header is in {header_place}, below what looks like a stimulus in {place}. "
                "Move the header to the top, or delete that row if it is a title."
            )
    body = [(at, row) for at, row in body if at not in repeats]
    sheet = make_sheet(header, f"the header, {header_place}", body)
    if known.isdisjoint(("label", "rating")):  # Any two words could be a pair.
        sheet.notes.extend(
            f"What is in {at} is skipped as a title or a header." for at in dict(skipped) | repeats
        )
    return sheet


def _cells(row: list[Any]) -> set[tuple[int, str]]:
    return {(n, column_name(cell)) for n, cell in enumerate(row) if not is_blank(cell)}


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
