"""A heatmap of evenly spaced cells with printed values, in which unusable cells are hatched.

The cells are a table of ``row, column, z, label, hover``. Rows and columns count from the bottom
left. An unusable cell has no ``z``, and a cell that is not in the table is blank.
"""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from . import frame, theme
from .text import plain

BAR_LENGTH = 185
DARK = 0.74  # the share of a colour scale beyond which text is white
_LEAST_HEIGHT = 270  # of the colour bar and the legend under it
_LINE = 17  # the height of a line of a label
_ROW_LENGTH, _COLUMN_LENGTH, _SLANTED_LENGTH = 32, 28, 48  # of a label's lines, in characters
_WIDE_COLUMN = 170  # pixels that hold such a line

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
    n_lines = max(label.count("<br>") + 1 for label in cells["label"])
    row_height = max(min(44, 440 // len(rows)), _LINE * n_lines + 12 * (n_lines > 1))
    height = max(row_height * len(rows), least_height)
    row_ticks = [plain(row, _ROW_LENGTH, row_height // _LINE) for row in rows]
    width = frame.PLOT_WIDTH - min(frame.room_for(rows, theme.SMALL_SIZE), frame.RIGHT)
    ticks, footroom = column_ticks(columns, width * x_step // len(columns))
    figure = frame.new_figure(title, subtitle, height, footroom=footroom)
    dark = cells["z"].abs() > DARK * scale["zmax"]
    values = printed(cells, dark, (frame.PLOT_WIDTH // len(columns), row_height), name="values")
    figure.add_traces([colours(cells, scale), *hatches, values])
    figure.update_layout(
        xaxis=axis(x_title, ticks, x_step),
        yaxis=axis(f"&nbsp;<br>{y_title}", row_ticks),  # the blank line keeps it off the edge
        legend=frame.legend_under_bar(),
        barmode="overlay",
        uniformtext={"mode": "show", "minsize": 1},
    )
    return figure


def share_scale(title: str) -> dict[str, Any]:
    """Colours from 0 to 100%."""
    bar = frame.colour_bar(title, BAR_LENGTH, tickformat=".0%")
    return {"colorscale": theme.SEQUENTIAL, "zmin": 0, "zmax": 1, "colorbar": bar}


def cell_bars(cells: pd.DataFrame, size: tuple[float, float] = (1.0, 1.0), **look: Any) -> go.Bar:
    """A bar on each cell, with a width and a height in cells."""
    base = (cells["row"] - size[1] / 2).tolist()
    return go.Bar(
        x=cells["column"].tolist(), y=[size[1]] * len(cells), base=base, width=size[0], **look
    )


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
    return cell_bars(
        cells,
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


def printed(cells: pd.DataFrame, dark: pd.Series, size: tuple[int, int], name: str) -> go.Bar:
    """The labels, in unseen bars the size of a cell, since Plotly shrinks a bar's text to fit."""
    hatched = cells["z"].isna()
    inks = pd.Series(theme.INK, cells.index).mask(dark, "white").mask(hatched, theme.MUTED)
    # A cell's `size` in pixels wins back some of the padding that a bar keeps around its text.
    width, height = (1 + 4 / max(pixels, 1) for pixels in size)
    return cell_bars(
        cells,
        (width, height),
        text=cells["label"].tolist(),
        name=name,
        marker={"color": "rgba(0,0,0,0)", "line": {"width": 0}},
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        textfont={
            "size": theme.TEXT_SIZE - 1,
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


def column_ticks(labels: list[str], width: int) -> tuple[list[str], int]:
    """Labels for columns `width` pixels wide, and the height that they add to a figure.

    They wrap if their words fit. Otherwise they keep to one line, which Plotly slants if it must.
    """
    is_wide = width >= _WIDE_COLUMN
    if is_wide or frame.room_for(" ".join(labels).split(), theme.SMALL_SIZE) <= width:
        fitting = round(width / (frame.LETTER_WIDTH * theme.SMALL_SIZE))
        length = max(fitting, _COLUMN_LENGTH if is_wide else 1)
        ticks = [plain(label, length, max_lines=4) for label in labels]
        return ticks, _LINE * max(tick.count("<br>") for tick in ticks)
    ticks = [plain(label, _SLANTED_LENGTH, max_lines=1) for label in labels]
    shown = [label[:_SLANTED_LENGTH] for label in labels]
    return ticks, frame.room_for(shown, theme.SMALL_SIZE) // 2
