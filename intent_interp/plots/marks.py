"""Marks that several figures draw: bands, reference lines, error bars, legend keys and onsets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from . import theme
from .frame import Span


def band(
    x: Iterable[int | float], low: Iterable[float], high: Iterable[float], fill: str, **options: Any
) -> go.Scatter:
    """The area between two curves."""
    xs, lows, highs = list(x), list(low), list(high)
    if len(xs) == 1:  # one point has no area
        xs, lows, highs = [xs[0] - 0.1, xs[0] + 0.1], lows * 2, highs * 2
    return go.Scatter(
        x=xs + xs[::-1],
        y=highs + lows[::-1],
        mode="lines",
        line={"width": 0},
        fill="toself",
        fillcolor=fill,
        hoverinfo="skip",
        **options,
    )


def level(y: float, span: Span, colour: str, dash: str, **options: Any) -> go.Scatter:
    """A horizontal reference line. It is a trace, not a shape, to have a legend key and a hover."""
    x = np.linspace(*span, 25).tolist()  # Plotly hovers on a line's vertices only
    return go.Scatter(
        x=x,
        y=[y] * len(x),
        mode="lines",
        line={"color": colour, "dash": dash, "width": 1.5},
        hoverinfo="text" if "hovertext" in options else "skip",
        **options,
    )


def error_bars(value: pd.Series, low: pd.Series, high: pd.Series, colour: str) -> dict[str, Any]:
    """Bars from `low` to `high`, along either axis."""
    return {
        "array": (high - value).tolist(),
        "arrayminus": (value - low).tolist(),
        "color": colour,
        "thickness": 1.3,
        "width": 0,
    }


def marker(symbol: str, colour: str, size: int, *, hollow: bool = False) -> dict[str, Any]:
    """A marker. A hollow one is filled with white, so that lines do not show through it."""
    return {
        "symbol": symbol,
        "size": size,
        "color": "white" if hollow else colour,
        "line": {"color": colour, "width": 1.5 if hollow else 0.5},
    }


def series_marker(index: int, size: int, *, hollow: bool = False) -> dict[str, Any]:
    """The marker of the series at `index` in a figure's legend."""
    colour, symbol, factor = theme.series(index)
    return marker(symbol, colour, round(size * factor), hollow=hollow)


def ring(x: pd.Series, y: pd.Series, **options: Any) -> go.Scatter:
    """A circle around a selected point."""
    return go.Scatter(
        x=x.tolist(),
        y=y.tolist(),
        mode="markers",
        marker={"symbol": "circle-open", "size": 22, "color": theme.INK, "line": {"width": 1.6}},
        cliponaxis=False,
        hoverinfo="skip",
        **options,
    )


def key(name: str, style: dict[str, Any], **options: Any) -> go.Scatter:
    """A legend entry that explains a marker and has no data of its own."""
    return go.Scatter(
        x=[None], y=[None], name=name, mode="markers", marker=style, hoverinfo="skip", **options
    )


def add_onset(
    figure: go.Figure, name: str, layer: int, colour: str, span: Span, heights: Span, label_y: float
) -> None:
    """An upright line at a layer, labelled with its name and that layer."""
    add_upright(figure, name, f"{name}: layer {layer}", layer, colour, span, heights, label_y)


def add_upright(
    figure: go.Figure,
    name: str,
    label: str,
    x: int | float,
    colour: str,
    span: Span,
    heights: Span,
    label_y: float,
) -> None:
    """A vertical line between two heights on the page, labelled on the side that has room."""
    figure.add_shape(
        name=name,
        type="line",
        x0=x,
        x1=x,
        y0=heights[0],
        y1=heights[1],
        yref="paper",
        line={"color": colour, "width": 1.3, "dash": "3px,3px"},
        opacity=0.7,
    )
    fits_right = x < span[0] + 0.6 * (span[1] - span[0])
    figure.add_annotation(
        text=label,
        font={"size": theme.SMALL_SIZE + 1, "color": colour},
        x=x,
        xanchor="left" if fits_right else "right",
        xshift=4 if fits_right else -4,
        y=label_y,
        yref="paper",
        yanchor="middle",
    )
