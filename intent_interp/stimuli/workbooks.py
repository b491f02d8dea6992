"""Excel workbooks, with each cell as the text that its author sees.

This uses openpyxl rather than pandas, which hides formulas, number formats and row numbers.
"""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

from intent_interp.core import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import is_blank, list_values
from intent_interp.stimuli.tables import (
    MOST_TITLE_ROWS,
    Converted,
    HeaderTest,
    Sheet,
    under_header,
)

# openpyxl has no error of its own for a damaged file. The XML parsers' are SyntaxErrors.
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, LookupError, SyntaxError, TypeError, ValueError)


def read_workbook(path: Path, name: str | None, is_header: HeaderTest) -> Sheet:
    """The sheet of that name, or else the only visible one that has such a header."""
    limits.check_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_unpacked(sum(part.file_size for part in archive.infolist()), str(path))
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
            typed = _choose(_open(path, stack, data_only=False), name, path, is_header)
            source = f"sheet {typed.title!r} of {path}"
            rows = dict(islice(_rows(typed, path, stack), limits.MAX_ROWS + MOST_TITLE_ROWS + 2))
            _fill_merged(rows, typed)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"Cannot read {path} as an Excel workbook: {error}. Save it again as .xlsx, with no "
            "password."
        ) from error
    width = max(map(len, rows.values()), default=0)
    padded = ((f"row {n} of {source}", rows[n] + [""] * (width - len(rows[n]))) for n in rows)
    return under_header(padded, source, is_header)


def _open(path: Path, stack: ExitStack, *, data_only: bool) -> Any:
    import openpyxl  # type: ignore[import-untyped]  # slow to import, and seldom needed

    book = stack.enter_context(closing(openpyxl.load_workbook(path, True, data_only=data_only)))
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # A stated size may be too small, or count empty cells.
    return {sheet.title: sheet for sheet in book.worksheets}


def _choose(sheets: dict[str, Any], name: str | None, path: Path, is_header: HeaderTest) -> Any:
    if name is not None:
        if name not in sheets:
            raise InputError(f"{path} has no sheet {name!r}. Its sheets are {list_values(sheets)}.")
        return sheets[name]
    tops = {
        title: list(islice(filter(any, sheet.iter_rows(values_only=True)), MOST_TITLE_ROWS + 1))
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    used = [t for t in tops if any(map(is_header, tops[t]))] or [t for t in tops if tops[t]]
    if len(used) > 1:
        fix = "Keep one, or give load_stimuli its `sheet=`."
        raise InputError(f"{path} has the sheets {list_values(used)}. {fix}")
    return sheets[next(iter(used or sheets))]


def _rows(typed: Any, path: Path, stack: ExitStack) -> Iterator[tuple[int, list[Any]]]:
    results: Any = None
    for number, cells in enumerate(typed.iter_rows(), start=1):
        # A second reading holds the results of formulas. Most sheets never need it.
        if results is None and any(cell.data_type == "f" for cell in cells):
            computed = _open(path, stack, data_only=True)[typed.title]
            results = islice(computed.iter_rows(), number - 1, None)
        row = list(map(_cell, cells, cells if results is None else next(results)))
        while row and is_blank(row[-1]):
            row.pop()
        if row:
            yield number, row


def _fill_merged(rows: dict[int, list[Any]], sheet: Any) -> None:
    """A cell that spans several rows stands in each. Read-only sheets do not list them."""
    from openpyxl.utils import range_boundaries  # type: ignore[import-untyped]

    with sheet._get_source() as xml:
        spans = re.findall(r'mergeCell ref="(\w+:\w+)"', xml.read().decode())
    for column, first, _, last in map(range_boundaries, spans):
        for number in filter(rows.__contains__, range(first + 1, last + 1)):
            rows[number] += [""] * (column - len(rows[number]))
            [rows[number][column - 1]] = rows.get(first, [])[column - 1 : column] or [""]


def _cell(typed: Any, result: Any) -> str | Converted:
    if typed.data_type != "f" or result.data_type in ("s", "str", "e"):
        return _shown(result)
    formula = str(getattr(typed.value, "text", typed.value))
    if result.value is None:
        # pandas and openpyxl store any text that starts with "=" in this way.
        return Converted(f"is a formula with no saved result, {formula!r:.60}", as_text=formula)
    shown = _shown(result)
    key = shown.as_key if isinstance(shown, Converted) else shown
    return Converted(f"is a formula whose result is not text, {formula!r:.60}", as_key=key)


def _shown(cell: Any) -> str | Converted:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return Converted(f"holds the error {value}")
    if isinstance(value, str):
        return re.sub(r"(_x000D_|\r)\n?", "\n", value)
    if isinstance(value, bool):
        return Converted("is a truth value", as_text=str(value).upper(), as_key=str(value))
    if not isinstance(value, int | float):
        return Converted(f"was turned into a date or time, {value}", as_key=str(value))
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"
    if cell.number_format in ("General", "@"):
        return plain
    if digits := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format):
        padded = f"{value:0{len(cell.number_format)}.{len(digits[1] or '')}f}"
        if float(padded) == value:
            return padded
    return Converted(f"is {plain} shown in the format {cell.number_format!r}", as_key=plain)
