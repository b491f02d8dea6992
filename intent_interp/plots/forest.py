"""The page of a forest plot: named rows from the top down, each with a dot and its interval."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from . import frame, marks, theme
from .text import escape, wrap

_LABEL_SIZE = theme.TEXT_SIZE - 1
_LABEL_LENGTH = 34
_LEGEND_HEIGHT = 30


def new_figure(
    labels: list[str],
    title: str,
    subtitle: str,
    *,
    row_height: int,
    right: int,
    axis_room: int,
) -> go.Figure:
    """A row per label, at y = 0, 1, …, with a legend under the `axis_room` pixels of the x axis."""
    if not labels:
        raise ValueError("The table has no rows to draw.")
    max_lines = int(row_height / (_LABEL_SIZE * frame.LINE_HEIGHT))
    wrapped = [label_lines(label, max_lines) for label in labels]
    height = row_height * len(labels)
    figure = frame.new_figure(
        title,
        subtitle,
        height,
        headroom=36,
        footroom=axis_room + _LEGEND_HEIGHT + 8 - frame.BOTTOM,
        left=frame.EDGE,
        right=right,
    )
    figure.update_layout(
        yaxis=label_axis(wrapped, range(len(labels))) | {"range": (len(labels) - 0.5, -0.5)},
        legend=legend_below(),
    )
    return figure


def label_axis(wrapped: list[list[str]], places: Iterable[float]) -> dict[str, Any]:
    """A vertical axis that is nothing but labels, each given as its unescaped lines."""
    return {
        "tickvals": list(places),
        "ticktext": ["<br>".join(map(escape, lines)) for lines in wrapped],
        "title": {"text": " ", "font": {"size": 1}, "standoff": frame.EDGE},  # keeps off the edge
        "ticks": "",
        "ticklabelstandoff": 8,
        "showgrid": False,
        "showline": False,
    }


def legend_below() -> dict[str, Any]:
    """A row of keys at the foot of the figure."""
    across = {"orientation": "h", "x": 0.5, "xanchor": "center", "xref": "container"}
    return across | {"y": 0.01, "yanchor": "bottom", "yref": "container"}


def label_lines(label: str, max_lines: int) -> list[str]:
    """A label that is too wide for one line breaks before its bracket, if both parts then fit."""
    lines = wrap(label, _LABEL_LENGTH, max_lines)
    name, bracket, rest = label.partition(" (")
    parts = [line for part in (name, bracket + rest) for line in wrap(part, _LABEL_LENGTH)]
    return parts if len(parts) == len(lines) else lines


def share_axis(ticks: list[float], spare: float) -> dict[str, Any]:
    """A horizontal axis from 0 to 100%, with `spare` for markers that sit on either end."""
    return {
        "range": (-spare, 1 + spare),
        "tickvals": ticks,
        "tickformat": ".0%",
        "tickangle": 0,
        "showgrid": True,
    }


def dots(rows: pd.DataFrame, marker: dict[str, Any], **options: Any) -> go.Scatter:
    """Dots with horizontal intervals, from the columns ``x, low, high, y, hover``."""
    bars = marks.error_bars(rows["x"], rows["low"], rows["high"], marker["line"]["color"])
    return go.Scatter(
        x=rows["x"].tolist(),
        y=rows["y"].tolist(),
        mode="markers",
        marker=marker,
        error_x=bars | {"thickness": 1.8},
        hovertext=rows["hover"].tolist(),
        hoverinfo="text",
        **options,
    )


def add_heading(
    figure: go.Figure, heading: str, gloss: str, yref: str = "paper", **place: Any
) -> None:
    """A column's heading above the first row, with a smaller line that explains it."""
    small = f"font-size:{theme.SMALL_SIZE}px;color:{theme.MUTED}"
    figure.add_annotation(
        text=f'<b>{heading}</b><br><span style="{small}">{gloss}</span>',
        font={"size": _LABEL_SIZE},
        align=place["xanchor"],
        y=1,
        yref=yref,
        yanchor="bottom",
        yshift=4,
        **place,
    )


def add_value(
    figure: go.Figure, name: str, text: str, y: float, colour: str = theme.INK, **place: Any
) -> None:
    """A printed value. These stand in columns beside the plot, where no interval can reach them."""
    font = {"size": theme.SMALL_SIZE, "color": colour}
    figure.add_annotation(name=name, text=text, font=font, y=y, yanchor="middle", **place)


def beside(xaxis: str, pixels: int) -> dict[str, Any]:
    """The place of a column whose text ends `pixels` to the right of an axis."""
    return {"x": 1, "xref": f"{xaxis} domain", "xanchor": "right", "xshift": pixels}
