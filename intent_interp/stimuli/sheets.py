"""Sheets, saved as workbooks or as text with commas, semicolons or tabs between the cells.

CSV goes through the standard library rather than pandas, which turns the first column of long rows
into an index, renames duplicate columns and does not report line numbers.
"""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from intent_interp.core import InputError, read_text
from intent_interp.stimuli import limits
from intent_interp.stimuli.tables import MOST_TITLE_ROWS, HeaderTest, PlacedRow, Sheet, under_header
from intent_interp.stimuli.workbooks import read_workbook

WORKBOOKS = (".xlsx", ".xlsm")


def read_sheet(
    path: Path, is_header: HeaderTest, name: str | None = None, encoding: str | None = None
) -> Sheet:
    if path.suffix.lower() in WORKBOOKS:
        return read_workbook(path, name, is_header)
    text = text_of(path, encoding)
    lines = list(islice(filter(str.strip, io.StringIO(text)), MOST_TITLE_ROWS + 1))
    delimiters = ",;\t" if path.suffix.lower() == ".csv" else "\t,;"
    split = [(line, max(delimiters, key=line.count)) for line in lines]
    headers = (own for own in split if is_header(own[0].replace('"', "").split(own[1])))
    header, delimiter = next(headers, split[0])
    # Spaces after a separator are part of the text, unless the header is typed that way too.
    is_padded = header.count(delimiter) == header.count(f"{delimiter} ") > 0
    sheet = under_header(_csv_rows(text, path, delimiter, is_padded), str(path), is_header)
    if delimiter == "\t":  # such files are often written with no quoting at all
        rows = zip(sheet.places, sheet.rows, strict=True)
        if merged := [place for place, row in rows if any("\t" in c and "\n" in c for c in row)]:
            sheet.notes.append(
                f"A quoted cell in {merged[0]} holds tabs and line breaks, so it may be several "
                "rows read as one. If its quotes are part of the texts, pass "
                "pandas.read_csv(path, sep='\\t', quoting=csv.QUOTE_NONE, keep_default_na=False)."
            )
    return sheet


def text_of(path: Path, encoding: str | None) -> str:
    limits.check_file(path)
    text = read_text(path, encoding, "Save it as UTF-8, or give load_stimuli its encoding=.")
    if not text.strip():
        raise InputError(f"{path} is empty.")
    return text


def _csv_rows(text: str, path: Path, delimiter: str, is_padded: bool) -> Iterator[PlacedRow]:
    rows = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=is_padded, strict=True
    )
    line = 1  # where the next row starts; a quoted text can span lines
    try:
        for row in rows:
            yield f"line {line} of {path}", row
            line = rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read the row that starts in line {line} of {path}: {error}. Check its "
            'quotes: a quoted text must be closed, and a quote inside it doubled ("").'
        ) from error
