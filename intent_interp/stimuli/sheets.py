"""Sheets saved as text, with commas, semicolons or tabs between the cells.

CSV goes through the standard library rather than pandas, which pads short rows, turns the first
column of long ones into an index, renames duplicate columns and does not report line numbers.
"""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from intent_interp.core import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.tables import (
    MOST_TITLE_ROWS,
    HeaderTest,
    PlacedRow,
    Sheet,
    header_index,
    under_header,
)

_DELIMITERS = ",;\t"


def read_csv(path: Path, is_header: HeaderTest | None = None) -> Sheet:
    """Cells between commas, semicolons or tabs. With `is_header`, a title may come first."""
    text = read_text(path)
    lines = list(islice((line for line in io.StringIO(text) if line.strip()), MOST_TITLE_ROWS + 1))
    names = [[name.strip(' "\n') for name in line.split(_delimiter(line))] for line in lines]
    header_line = lines[header_index(names, is_header)]
    delimiter = _delimiter(header_line)
    # Spaces after a separator are part of the text, unless the header is typed that way too.
    padded = f"{delimiter} " in header_line and all(
        name.startswith(" ") for name in header_line.split(delimiter)[1:]
    )
    sheet = under_header(_csv_rows(text, path, delimiter, padded), str(path), is_header)
    if delimiter == "\t":  # such files are often written with no quoting at all
        rows = zip(sheet.places, sheet.rows, strict=True)
        if merged := [place for place, row in rows if any("\t" in c and "\n" in c for c in row)]:
            sheet.notes.append(
                f"A quoted cell in {merged[0]} holds tabs and line breaks, so it may be several "
                "rows read as one. If its quotes are part of the texts, pass "
                "pandas.read_csv(path, sep='\\t', quoting=csv.QUOTE_NONE, keep_default_na=False)."
            )
    return sheet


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
