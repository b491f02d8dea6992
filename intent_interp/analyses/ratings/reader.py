"""Reads filled rating sheets, as they come back from a spreadsheet."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intent_interp.core import InputError, checks
from intent_interp.stimuli import Sheet, column_name, read_sheet

# pandas writes 1.0 in a column that has blanks.
_YES, _NO = ("1", "1.0", "yes", "y", "true"), ("0", "0.0", "no", "n", "false")
_RATINGS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0) | {"": np.nan}


def read_ratings(sheets: Any, items: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
    """A column of 1, 0 or NaN per rater for `items`, which are indexed by id; and the question."""
    ratings, questions = {}, dict[str, tuple[str, str]]()
    for rater, path in _named(sheets).items():
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise InputError(f"Cannot read the workbook {path}. Save it as .xlsx or as CSV.")
        sheet = read_sheet(path, lambda row: {"id", "rating"} <= set(map(column_name, row)))
        ratings[rater] = _ratings(sheet, items)
        if ratings[rater].isna().all():
            raise InputError(f"{path} has no ratings. Fill in its rating column, or leave it out.")
        for question, place in _optional(sheet, "question"):
            if question.strip():
                questions.setdefault(_letters(question), (question.strip().strip('"'), place))
    if len(questions) > 1:
        asked = " and ".join(f"{text!r} in {place}" for text, place in list(questions.values())[:2])
        raise InputError(f"The questions differ: {asked}. Compare answers to one question.")
    return pd.DataFrame(ratings), next((text for text, _ in questions.values()), None)


def _named(sheets: Any) -> dict[str, Path]:
    is_named = isinstance(sheets, Mapping)
    given = checks.listed(list(sheets.values()) if is_named else sheets, "sheets")
    if not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("sheets must be a path, a list of paths or {rater's name: path}.")
    paths = [Path(path).expanduser() for path in given]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("One file is given twice, and would agree with itself. Give each once.")
    names = [str(name) for name in sheets] if is_named else [path.stem for path in paths]
    if len(set(names)) < len(names):
        raise InputError(f"The raters' names, {names}, must differ. Pass {{rater's name: path}}.")
    return dict(zip(names, paths, strict=True))


def _ratings(sheet: Sheet, items: pd.DataFrame) -> pd.Series:
    ratings, seen = dict[str, float](), dict[str, str]()
    cells = zip(_column(sheet, "id"), _column(sheet, "rating"), sheet.places, strict=True)
    for written, rating, place in cells:
        key, word = column_name(written), column_name(rating)
        if key not in items.index:
            raise InputError(
                f"The id {written!r:.40} in {place} belongs to none of these replies. Pass the "
                "replies that the sheet was made from, and leave its ids as they were."
            )
        if key in seen:
            raise InputError(f"The id {key} is in {seen[key]} and in {place}. Keep one of them.")
        if word not in _RATINGS:
            raise InputError(
                f"The rating in {place} is {rating!r:.40}. Write 1, 0, yes or no, or nothing."
            )
        ratings[key], seen[key] = _RATINGS[word], place
    # A sort that left the ids behind would give every rating to another reply.
    for key, (reply, place) in zip(ratings, _optional(sheet, "reply"), strict=False):
        if _letters(reply) != _letters(str(items.loc[key, "reply"])):
            raise InputError(
                f"The reply in {place} is not the one that was written beside the id {key}. "
                "Undo the edit, or the sort if it left some columns behind."
            )
    return pd.Series(ratings, dtype=float).reindex(items.index)


def _column(sheet: Sheet, name: str) -> list[str]:
    if sheet.header.count(name) != 1:
        raise InputError(
            f"Expected one column {name!r} in {sheet.header_place}. It has {sheet.header!r:.200}. "
            "Keep the header that rating_sheet wrote."
        )
    return sheet.cells(name, keys=True)


def _optional(sheet: Sheet, name: str) -> list[tuple[str, str]]:
    """The cells of a column that a rater may have deleted, with their places."""
    cells = _column(sheet, name) if name in sheet.header else []
    return list(zip(cells, sheet.places, strict=False))


def _letters(text: str) -> str:
    """What is left of a text whatever a spreadsheet did to its quotes, spaces and accents."""
    return re.sub(r"\W", "", unicodedata.normalize("NFKD", text)).lower()
