"""A heatmap of evenly spaced cells with printed values, in which unusable cells are hatched.

The cells are a table of ``row, column, z, label, hover``. Rows and columns count from the bottom
left. An unusable cell has no ``z``, and a cell that is not in the table is blank.
"""

import math
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from . import frame, theme
from .text import width_of

BAR_LENGTH = 185
DARK = 0.74  # the share of a colour scale beyond which text is white
_LEAST_HEIGHT = 270  # of the colour bar and the legend under it
_SLANT_ROOM = 32  # under the axis, for slanted labels
_TITLE_ROOM = 48  # left of the row labels, for their axis's title

Axis = tuple[str, list[str]]  # a title, and a label per row or column


def new_figure(
    cells: pd.DataFrame,
    scale: dict[str, Any],
    hatches: list[go.Bar],
    *,
    x: Axis,
    y: Axis,
    title: str,
    subtitle: str,
    x_step: int = 1,
    least_height: int = _LEAST_HEIGHT,
) -> go.Figure:
    """The cells coloured by `scale`, with a colour bar and a legend of the hatches.

    Only every `x_step`-th column is labelled.
    """
    columns, rows = x[1], y[1]
    row_height = min(44, max(17, 440 // len(rows)))
    height = max(row_height * len(rows), least_height)
    left = max(frame.LEFT, _widest(rows) + _TITLE_ROOM)
    column_width = (frame.WIDTH - left - frame.RIGHT) / len(columns)
    upright = _widest(columns) + 4 <= column_width * x_step
    footroom = 0 if upright else _SLANT_ROOM
    figure = frame.new_figure(title, subtitle, height, footroom=footroom, left=left)
    figure.add_traces(
        [colours(cells, scale), *hatches, _labels(cells, scale, column_width, row_height)]
    )
    figure.update_layout(
        xaxis=axis(*x, x_step) | {"tickangle": 0 if upright else -45},
        yaxis=axis(*y),
        legend=frame.legend(top=1 - (BAR_LENGTH + 16) / height),
        barmode="overlay",
    )
    return figure


def share_scale(title: str) -> dict[str, Any]:
    """Colours from 0 to 100%."""
    bar = frame.colour_bar(title, BAR_LENGTH, tickformat=".0%")
    return {"colorscale": theme.SEQUENTIAL, "zmin": 0, "zmax": 1, "colorbar": bar}


def hatching(cells: pd.DataFrame, name: str, shape: str) -> go.Bar:
    """Bars the size of a cell, since a heatmap cannot be hatched."""
    pattern = {
        "shape": shape,
        "fgcolor": theme.HATCH,
        "bgcolor": "white",
        "fgopacity": 1,
        "size": 8,
        "solidity": 0.2,
    }
    return go.Bar(
        x=cells["column"].tolist(),
        y=[1] * len(cells),
        base=(cells["row"] - 0.5).tolist(),
        width=1,
        name=name,
        marker={"color": "white", "pattern": pattern, "line": {"color": "white", "width": 2}},
        hovertext=cells["hover"].tolist(),
        hoverinfo="text",
    )


def colours(cells: pd.DataFrame, scale: dict[str, Any]) -> go.Heatmap:
    """The cells' colours and hovers."""

    def grid(column: str) -> pd.DataFrame:
        return cells.pivot(index="row", columns="column", values=column)

    return go.Heatmap(
        z=grid("z").to_numpy().tolist(),
        hovertext=grid("hover").fillna("").to_numpy().tolist(),
        hoverinfo="text",
        hoverongaps=False,
        xgap=2,
        ygap=2,
        **scale,
    )


def _labels(cells: pd.DataFrame, scale: dict[str, Any], width: float, height: int) -> go.Scatter:
    widest = max(width_of(label, 1) for label in cells["label"]) or 1
    dark = cells["z"].abs() > DARK * scale["zmax"]
    hatched = cells["z"].isna()
    inks = pd.Series(theme.INK, cells.index).mask(dark, "white").mask(hatched, theme.MUTED)
    return go.Scatter(
        x=cells["column"].tolist(),
        y=cells["row"].tolist(),
        text=cells["label"].tolist(),
        name="values",
        mode="text",
        textfont={
            "size": max(6, min(theme.TEXT_SIZE - 1, height - 6, (width - 4) / widest)),
            "color": inks.tolist(),
            "shadow": [theme.HALO if is_hatched else "none" for is_hatched in hatched],
        },
        hoverinfo="skip",
        showlegend=False,
    )


def axis(title: str, labels: list[str], step: int = 1) -> dict[str, Any]:
    """Evenly spaced cells, since the values that they stand for need not be."""
    return {
        "title": {"text": title},
        "range": (-0.5, len(labels) - 0.5),
        "tickvals": list(range(0, len(labels), step)),
        "ticktext": labels[::step],
        "tickfont": {"size": theme.SMALL_SIZE},
        "showgrid": False,
        "showline": False,
    }


def _widest(labels: list[str]) -> int:
    return math.ceil(max(width_of(label, theme.SMALL_SIZE) for label in labels))
