"""The scales that values are shown on: how each prints a number and lays out an axis."""

import math
from collections.abc import Iterable
from typing import Any

from intent_interp.core import percent

from . import frame
from .text import points, signed

NAMES = ("share", "points", "number")
_LEAST_POINTS = 0.1  # a narrower axis would blow noise up into an effect
# Plotly has no format that multiplies by 100 without adding a percent sign.
_AS_POINTS = {f"{signed(n)}%": signed(n) for n in range(-200, 201)} | {"+0%": "0", "−0%": "0"}
_TICKS: dict[str, dict[str, Any]] = {
    "share": {"tickformat": "~%"},
    "points": {"tickformat": "+.0%", "labelalias": _AS_POINTS},
    "number": {"exponentformat": "power", "minexponent": 6, "separatethousands": True},
}


def finite(values: Iterable[float | None]) -> list[float]:
    """The values that can be drawn."""
    return [float(value) for value in values if value is not None and math.isfinite(value)]


def decimals_for(values: Iterable[float]) -> int:
    """The decimals that a column of numbers shares: two or three digits of the largest."""
    known = finite(values)
    if all(value.is_integer() for value in known):
        return 0
    power = math.floor(math.log10(max(map(abs, known))))
    return max(2 - power, 0) if power >= 0 else 1 - power


def printed(value: float, scale: str, decimals: int | None = None) -> str:
    """A value as a reader sees it: "25%", "+25" or "0.25". `decimals` is for the last kind."""
    if not math.isfinite(value):
        return "n/a"
    if scale == "points":
        return points(value)
    if scale == "share":
        small = 0 < abs(value) < 0.0095  # would pass for 0%
        return _minus(f"{100 * value:.2g}%" if small else percent(value))
    if decimals is not None:
        return _minus(f"{value:z,.{decimals}f}")
    return _minus(f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:z.3g}")


def interval(low: float, high: float, scale: str, decimals: int | None = None) -> str:
    """Both ends, or one "n/a" if neither is known."""
    ends = [printed(end, scale, decimals) for end in (low, high)]
    return " to ".join(ends) if finite([low, high]) else "n/a"


def described(value: float, low: float, high: float, scale: str) -> str:
    """A value for a hover, with its unit and any interval."""
    words = printed(value, scale) + (" points" if scale == "points" and finite([value]) else "")
    return f"{words} ({interval(low, high, scale)})" if finite([low, high]) else words


def titled(measure: str, scale: str) -> str:
    """An axis's title, with the unit where the ticks do not show it."""
    unit_missing = scale == "points" and "points" not in measure.lower()
    return f"{measure} (percentage points)" if unit_missing else measure


def axis(values: list[float], scale: str, *, zoom: bool = False) -> dict[str, Any]:
    """A range that holds the values, and its ticks. Shares run to 100% unless `zoom` is set."""
    low, high = min(values, default=0.0), max(values, default=0.0)
    if scale == "share":
        low, high = min(low, 0), high if zoom and 0 < high <= 0.5 else max(high, 1)
    elif scale == "points":
        low, high = min(low, 0), max(high, 0)
        short = max(2 * _LEAST_POINTS - (high - low), 0) / 2
        low, high = low - short, high + short
    elif low == high:
        low, high = (min(2 * low, 0), max(2 * high, 0)) if low else (-1, 1)
    return {"range": frame.span_of([low, high], least=0.0), **ticks(scale)}


def ticks(scale: str) -> dict[str, Any]:
    """How an axis or a colour bar prints the ticks that Plotly picks."""
    return dict(_TICKS[scale])


def _minus(number: str) -> str:
    return number.replace("-", "−")
