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
    PlacedRow,
    Sheet,
    under_header,
)

# openpyxl has no error of its own for a damaged file. The XML parsers' are SyntaxErrors.
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, LookupError, SyntaxError, TypeError, ValueError)


def read_workbook(path: Path, sheet: str | None, is_header: HeaderTest) -> Sheet:
    """The sheet of that name, or else the only visible one that holds anything."""
    limits.check_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_unpacked(sum(part.file_size for part in archive.infolist()), str(path))
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
            typed = _choose(_open(path, stack, data_only=False), sheet, path)
            source = f"sheet {typed.title!r} of {path}"
            rows = list(_rows(typed, path, source, stack))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"Cannot read {path} as an Excel workbook: {error}. Save it again as .xlsx, with no "
            "password."
        ) from error
    width = max((len(row) for _, row in rows), default=0)
    padded = ((place, row + [""] * (width - len(row))) for place, row in rows)
    return under_header(padded, source, is_header)


def _open(path: Path, stack: ExitStack, *, data_only: bool) -> Any:
    import openpyxl  # type: ignore[import-untyped]  # slow to import, and seldom needed

    return stack.enter_context(
        closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only))
    )


def _choose(book: Any, name: str | None, path: Path) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise InputError(f"{path} has no sheet {name!r}. Its sheets are {list_values(sheets)}.")
        return sheets[name]
    used = [
        title
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible" and _holds_anything(sheet)
    ]
    if len(used) > 1:
        raise InputError(f"{path} has the sheets {list_values(used)}. Choose one with `sheet=`.")
    return sheets[used[0]] if used else book.worksheets[0]


def _holds_anything(sheet: Any) -> bool:
    # A stated size of one cell is also what some writers leave when they do not count.
    if sheet.max_row == 1:
        sheet.reset_dimensions()
    rows = islice(sheet.iter_rows(values_only=True), limits.MAX_ROWS)
    return any(not is_blank(value) for row in rows for value in row)


def _rows(typed: Any, path: Path, source: str, stack: ExitStack) -> Iterator[PlacedRow]:
    fix = "Keep a sample of them, and delete any formatted empty rows below."
    limits.check_rows((typed.max_row or 0) - MOST_TITLE_ROWS - 1, source, fix)
    typed.reset_dimensions()  # where the stated size is too small, it would cut rows off
    results: Any = None
    for number, cells in enumerate(typed.iter_rows(), start=1):
        limits.check_rows(number - MOST_TITLE_ROWS - 1, source, fix)
        # A second reading holds the results of formulas. Most sheets never need it.
        if results is None and any(cell.data_type == "f" for cell in cells):
            computed = _open(path, stack, data_only=True)[typed.title]
            computed.reset_dimensions()
            results = islice(computed.iter_rows(), number - 1, None)
        shown = cells if results is None else next(results)
        row = [_cell(cell, result) for cell, result in zip(cells, shown, strict=True)]
        while row and is_blank(row[-1]):
            row.pop()
        if row:
            yield f"row {number} of {source}", row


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
