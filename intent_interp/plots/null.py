"""The fitted direction against its null: a histogram of what control directions do."""

import math

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import InputError

from . import frame, marks, scales, theme
from .panel import require
from .text import plain, signed

_HEIGHT, _HEADROOM = 280, 22
_CONTROLS = {
    "random": ("random directions", theme.GREY, ""),
    "shuffled": ("shuffled labels", theme.VERMILION, "/"),
}


def null_histogram(table: pd.DataFrame, *, axis: str, title: str, subtitle: str = "") -> go.Figure:
    """The controls' values, stacked on an axis symmetric about 0, and the fitted one as a line.

    `table` has ``kind, value``. A kind is "fitted" (one row), "random" or "shuffled". `axis` says
    what the values measure.
    """
    require(table, "kind", "value")
    if unknown := set(table["kind"]) - {"fitted", *_CONTROLS}:
        raise InputError(
            f"Unknown kinds {sorted(map(str, unknown))}: use one of {['fitted', *_CONTROLS]}."
        )
    values = scales.finite(table["value"].astype(float))
    whole = all(value.is_integer() for value in values)
    limit = max([*map(abs, values), 5.0 * whole])
    # An odd width gives every bin, centred as they are, as many whole numbers as the next.
    width = 2 * int(limit // 60) + 1 if whole else _round_width(limit / 30)
    end = 1.04 * limit + width
    span = (-end, end)

    words = plain(axis, frame.AXIS_LENGTH)
    footroom = max(frame.height_of(words, theme.TEXT_SIZE) - 24, 0)
    figure = frame.new_figure(title, subtitle, _HEIGHT, headroom=_HEADROOM, footroom=footroom)
    counts = {
        kind: _counts(table, kind, width) for kind in _CONTROLS if (table["kind"] == kind).any()
    }
    figure.add_traces([_bars(count, kind, width, whole) for kind, count in counts.items()])
    stacks = pd.concat([pd.Series([0]), *counts.values()]).groupby(level=0).sum()
    tallest = max(int(stacks.max()), 4)
    figure.update_layout(
        barmode="stack",
        xaxis={"title": {"text": words}, "range": span, **scales.ticks("number")},
        yaxis={
            "title": {"text": "Control directions"},
            "range": (0, 1.06 * tallest),
            "nticks": min(tallest, 8),  # no more than there are whole numbers
        },
    )
    for value in table.loc[table["kind"] == "fitted", "value"].astype(float):
        _add_fitted(figure, value, span)
    return figure


def _round_width(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20, … (or 0.1, 0.2, …) that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _counts(table: pd.DataFrame, kind: str, width: float) -> pd.Series:
    """How many values of a kind fall in each bin. Bin 0 is centred on zero."""
    values = np.array(scales.finite(table.loc[table["kind"] == kind, "value"].astype(float)))
    return pd.Series(np.rint(values / width).astype(int)).value_counts().sort_index()


def _bars(counts: pd.Series, kind: str, width: float, whole: bool) -> go.Bar:
    name, colour, shape = _CONTROLS[kind]
    centres = [float(f"{index * width:.12g}") for index in counts.index]
    half = (width - whole) / 2
    places = [
        scales.interval(x - half, x + half, "number") if half else scales.printed(x, "number")
        for x in centres
    ]
    pattern = {"shape": shape, "bgcolor": "white", "fgcolor": colour, "size": 5, "solidity": 0.3}
    return go.Bar(
        x=centres,
        y=counts.tolist(),
        width=0.88 * width,
        name=f"{name} ({counts.sum()})",
        marker={"color": colour, "pattern": pattern, "line": {"color": colour, "width": 1}},
        hovertext=[
            f"<b>{name}</b><br>{count} at {place}"
            for count, place in zip(counts, places, strict=True)
        ],
        hoverinfo="text",
    )


def _add_fitted(figure: go.Figure, value: float, span: frame.Span) -> None:
    above = _HEADROOM / _HEIGHT
    known = math.isfinite(value)
    label = f"<b>fitted direction: {signed(value) if known else 'n/a'}</b>"
    x = value if known else span[0]
    marks.add_upright(figure, "fitted", label, x, theme.BLUE, span, (0, 1 + above), 1 + above / 2)
    figure.update_shapes(line={"width": 2.5, "dash": "solid"}, opacity=1, visible=known)
