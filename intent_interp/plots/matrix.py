"""How well a probe from each set reads every set."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent

from . import frame, grid, theme
from .panel import require
from .text import escape, signed, with_interval


def transfer_grid(table: pd.DataFrame, *, title: str, subtitle: str = "") -> go.Figure:
    """`table` has ``source, target, accuracy, low, high, cosine, outcome``. Grey is 50%."""
    require(table, "source", "target", "accuracy", "low", "high", "cosine", "outcome")
    names = list(dict.fromkeys(table["source"]))
    cells = table.assign(
        row=table["source"].map(names[::-1].index),
        column=table["target"].map(names.index),
        z=2 * table["accuracy"] - 1,
        label=table["accuracy"].map(percent)
        + (table["outcome"] != "open").map({True: "*", False: ""}),
        hover=list(map(_hover, table.itertuples())),
    )
    ticks = {"tickvals": [-1, 0, 1], "ticktext": ["0%, inverted", "50%", "100%"]}
    bar = frame.colour_bar("Accuracy<br>* significant", grid.BAR_LENGTH, **ticks)
    scale = {"colorscale": theme.DIVERGING, "zmin": -1, "zmax": 1, "colorbar": bar}
    axes = {"x": ("Tested on", names), "y": ("Fitted on", names[::-1])}
    return grid.new_figure(
        cells, scale, [], x=axes["x"], y=axes["y"], title=title, subtitle=subtitle
    )


def _hover(row: Any) -> str:
    return (
        f"<b>{escape(row.source)} → {escape(row.target)}</b>: {row.outcome}<br>"
        f"{with_interval(row.accuracy, row.low, row.high)}<br>cosine {signed(row.cosine)}"
    )
