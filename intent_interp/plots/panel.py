"""A panel: a table of estimates, with what they measure and what to read them against."""

import math
from dataclasses import dataclass

import pandas as pd

from intent_interp.core import InputError

from . import scales

_NUMBERS = ["value", "low", "high"]


@dataclass(frozen=True, eq=False)
class Panel:
    """One panel of `forest_figure` or `curves_figure`, which list the columns of `rows`.

    `axis` says what is measured. `scale` is "share" (0 to 100%), "points" (a difference of shares,
    shown as signed percentage points) or "number". `reference` is drawn as a line, and `band` as a
    grey stripe named `band_name`. Both are in the units of ``value``.
    """

    axis: str
    rows: pd.DataFrame
    scale: str
    reference: float | None = None
    band: tuple[float, float] | None = None
    band_name: str = ""

    def __post_init__(self) -> None:
        if self.scale not in scales.NAMES:
            raise InputError(f"Unknown scale {self.scale!r}: use one of {list(scales.NAMES)}.")


def require(table: pd.DataFrame, *columns: str) -> None:
    """Refuse a table that is empty or lacks a column."""
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"The table lacks the columns {missing}; it has {list(table.columns)}.")
    if table.empty:
        raise InputError("The table has no rows to draw.")


def estimates(panel: Panel, *required: str, **defaults: str | bool) -> pd.DataFrame:
    """The rows with every optional column filled in, and NaN for any number that has no place."""
    require(panel.rows, "value", *required)
    rows = panel.rows.reset_index(drop=True)
    numbers = rows.reindex(columns=_NUMBERS).astype(float)
    rows[_NUMBERS] = numbers.where(numbers.abs() < math.inf)
    for column, default in defaults.items():
        given = rows.get(column, [None] * len(rows))
        rows[column] = [default if pd.isna(cell) else type(default)(cell) for cell in given]
    return rows


def reference_of(panel: Panel) -> float | None:
    """The reference, if there is one to draw."""
    return panel.reference if scales.finite([panel.reference]) else None


def band_of(panel: Panel) -> tuple[float, float] | None:
    """The band, if there is one to draw."""
    return panel.band if len(scales.finite(panel.band or ())) == 2 else None


def extent(panel: Panel) -> list[float]:
    """Every number that the panel's axis must hold."""
    numbers = estimates(panel)[_NUMBERS].to_numpy().ravel().tolist()
    return scales.finite([*numbers, panel.reference, *(band_of(panel) or ())])
