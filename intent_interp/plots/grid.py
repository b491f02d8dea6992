"""A heatmap of evenly spaced cells with printed values, in which unusable cells are hatched.

The cells are a table of ``row, column, z, label, hover``. Rows and columns count from the bottom
left. An unusable cell has no ``z``, and a cell that is not in the table is blank.
"""

import math
import re
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from . import frame, theme
from .text import plain, width_of

BAR_LENGTH = 185
DARK = 0.74  # the share of a colour scale beyond which text is white
_LEAST_HEIGHT = 270  # of the colour bar and the legend under it
_SLANT_ROOM = 32  # under the axis, for slanted labels
_LINE = 17  # the height of a line of a label
_LONGEST = 300  # a label is wrapped or cut at this width
_TITLE_ROOM = 48  # left of the row labels, for their axis's title

Axis = tuple[str, list[str]]  # a title, and an unescaped label per row or column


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
    (x_title, columns), (y_title, rows) = x, y
    n_lines = max(len(_lines(label)) for label in cells["label"])
    row_height = max(min(44, 440 // len(rows)), _LINE * n_lines + 8 * (n_lines > 1))
    height = max(row_height * len(rows), least_height)
    left = max(frame.LEFT, _widest(rows) + _TITLE_ROOM)
    column_width = (frame.WIDTH - left - frame.RIGHT) / len(columns)
    ticks, angle, footroom = _column_ticks(columns, int(column_width * x_step) - 4)
    row_ticks = [plain(row, _LONGEST, theme.SMALL_SIZE, row_height // _LINE) for row in rows]
    figure = frame.new_figure(title, subtitle, height, footroom=footroom, left=left)
    figure.add_traces(
        [colours(cells, scale), *hatches, _labels(cells, scale, column_width, row_height)]
    )
    figure.update_layout(
        xaxis=axis(x_title, ticks, x_step) | {"tickangle": angle},
        yaxis=axis(y_title, row_ticks),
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
    widest = max(width_of(line, 1) for label in cells["label"] for line in _lines(label)) or 1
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


def _column_ticks(labels: list[str], width: int) -> tuple[list[str], int, int]:
    """The labels, their angle and the extra room they need: wrapped, or else slanted."""
    if _widest(" ".join(labels).split()) <= width:
        ticks = [plain(label, width, theme.SMALL_SIZE) for label in labels]
        return ticks, 0, _LINE * max(tick.count("<br>") for tick in ticks)
    ticks = [plain(label, _LONGEST, theme.SMALL_SIZE, max_lines=1) for label in labels]
    return ticks, -45, max(_SLANT_ROOM, math.ceil(_widest(labels) / math.sqrt(2)))


def _lines(label: str) -> list[str]:
    return re.sub("</?b>", "", label).split("<br>")


def _widest(labels: list[str]) -> int:
    widths = (width_of(label, theme.SMALL_SIZE) for label in labels)
    return min(_LONGEST, math.ceil(max(widths, default=0)))
