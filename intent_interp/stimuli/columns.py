"""Turn a user's column into a tuple of plain Python values, or say which row is wrong."""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import pandas as pd

from intent_interp.core import InputError, counted

Key = str | int | bool  # a label, a group or an item
RowNamer = Callable[[int], str]

_MOST_VALUES_LISTED = 12
_PANDAS_HINT = ' pandas reads "NA" and "None" as empty, unless given keep_default_na=False.'
# What is left of an emoji cut in two. JSON can hold one; tokenizers and Parquet cannot.
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def text_column(values: object, noun: str, row_name: RowNamer = "row {}".format) -> tuple[str, ...]:
    """Check a column of texts or responses. They are kept to the byte, spaces included."""
    column = as_list(values, f"{noun}s")
    for row, value in enumerate(column):
        if is_blank(value):
            hint = _PANDAS_HINT if isinstance(value, float) else ""
            raise InputError(
                f"The {noun} in {row_name(row)} is empty. Fill it in or drop the row.{hint}"
            )
        if not isinstance(value, str):
            raise InputError(
                f"The {noun} in {row_name(row)} is {describe(value)}. Give it as a string."
            )
        if half := _SURROGATE.search(value):
            raise InputError(
                f"The {noun} in {row_name(row)} holds half of a character, {half[0]!r}. Delete it."
            )
    return tuple(column)


def key_column(values: object, noun: str, row_name: RowNamer = "row {}".format) -> tuple[Key, ...]:
    """Check a column of labels, groups or items: all strings, all integers or all booleans."""
    # pandas and torch often hold whole numbers as floats.
    column = [
        int(value) if isinstance(value, float) and value.is_integer() else value
        for value in as_list(values, f"{noun}s")
    ]
    for row, value in enumerate(column):
        if is_blank(value):
            raise InputError(
                f"The {noun} in {row_name(row)} is missing. Fill it in or drop the row."
            )
        if type(value) not in (str, int, bool):
            raise InputError(
                f"The {noun} in {row_name(row)} is {describe(value)}. "
                f"Give {noun}s as strings, whole numbers or booleans."
            )
        if type(value) is not type(column[0]):
            raise InputError(
                f"The {noun}s are of mixed types: {describe(column[0])} in {row_name(0)}, but "
                f"{describe(value)} in {row_name(row)}. Give them all one type."
            )
    return tuple(column)


def check_lengths(columns: Mapping[str, tuple[Any, ...]]) -> None:
    n_texts = len(columns["text"])
    for noun, column in columns.items():
        if len(column) != n_texts:
            raise InputError(
                f"Got {counted(n_texts, 'text')} but {counted(len(column), noun)}, so row "
                f"{min(n_texts, len(column))} is incomplete. Give one {noun} per text."
            )
    if n_texts == 0:
        raise InputError("There are no stimuli. Give at least one text and its label.")


def as_list(values: object, argument: str) -> list[Any]:
    """The elements of a list, array, Series or tensor, in order, as plain Python values."""
    # Sets have no order to match the other columns by; dicts and frames would yield their keys.
    if (
        not isinstance(values, Iterable)
        or isinstance(values, str | bytes | Set | Mapping)
        or getattr(values, "ndim", 1) != 1
    ):
        raise InputError(
            f"`{argument}` must be a list, or a one-dimensional array, Series or tensor, "
            f"but this {type(values).__name__} is not. Pass one entry per stimulus, in order."
        )
    return [plain(value) for value in values]


def plain(value: Any) -> Any:
    """A numpy or torch scalar as a Python one; anything else as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def is_blank(value: Any) -> bool:
    """True for None, NaN, pandas' NA and strings of nothing but whitespace."""
    if isinstance(value, str):
        return not trimmed(value)
    return pd.isna(value) is True


def trimmed(text: str) -> str:
    """Less the spaces at its ends, those of no width included."""
    return text.strip().strip("\u200b\u200e\u200f\u2060\ufeff").strip()


def list_values(values: Iterable[object]) -> str:
    """The distinct values, for a message; a long list is cut short."""
    distinct = list(dict.fromkeys(values))
    listed = ", ".join(_shorten(repr(value)) for value in distinct[:_MOST_VALUES_LISTED])
    left_out = len(distinct) - _MOST_VALUES_LISTED
    return f"{listed} and {left_out} more" if left_out > 0 else listed


def describe(value: object) -> str:
    return f"{_shorten(repr(value))} ({type(value).__name__})"


def _shorten(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
