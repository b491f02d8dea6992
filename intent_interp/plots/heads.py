"""The layer × head grid of what ablating each attention head does."""

import math
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import InputError

from . import frame, grid, scales, theme
from .panel import require
from .text import plain

_LEAST_LIMIT = 0.25  # a narrower colour scale of points would paint noise as an effect
_SMALLEST = 10  # the size below which values are left to the hover
_GRID_WIDTH = frame.PLOT_WIDTH - 40  # at least, beside a control layer's label
_MOST_TICKS = 24


def head_heatmap(
    table: pd.DataFrame, *, measure: str, scale: str, title: str, subtitle: str = ""
) -> go.Figure:
    """Each head's effect, outlined where it is significant.

    `table` has ``layer, head, effect, low, high, p_corrected, significant, control``.
    ``p_corrected`` is NaN where there is no test, and ``control`` marks the control layer.
    `measure` says what the effect is. `scale` is "points" (coloured around zero) or "number" (from
    zero, such as KL in nats).
    """
    if scale not in ("points", "number"):
        raise InputError(f'scale is "points" or "number", not {scale!r}.')
    require(
        table, "layer", "head", "effect", "low", "high", "p_corrected", "significant", "control"
    )
    layers, heads = sorted(set(table["layer"])), sorted(set(table["head"]))
    controls = set(table.loc[table["control"].astype(bool), "layer"])
    cells = table.reset_index(drop=True).astype(
        dict.fromkeys(["effect", "low", "high", "p_corrected"], float)
    )
    cells["row"] = cells["layer"].map(layers.index)
    cells["column"] = cells["head"].map(heads.index)
    cells["z"] = cells["effect"].where(cells["effect"].abs() < math.inf)
    cells["hover"] = [_hover(row, scale) for row in cells.itertuples()]
    colours = _colours(cells["z"], measure, scale)
    cells["label"] = _labels(cells, scale, colours["zmax"])
    significant = cells[cells["significant"]]
    starred = any("*" in label for label in significant["label"])
    figure = grid.new_figure(
        cells,
        colours,
        [] if significant.empty else [_outlines(significant, starred)],
        x=("Head", [str(head) for head in heads]),
        y=(
            "Layer",
            [f"{layer} (control)" if layer in controls else str(layer) for layer in layers],
        ),
        title=title,
        subtitle=subtitle,
        x_step=math.ceil(len(heads) / _MOST_TICKS),
        least_height=grid.BAR_LENGTH + 36,
    )
    # Two pixels to spare all round, or the plot's edge would cut the outlines.
    margin = figure.layout.margin
    x = 2 * len(heads) / _GRID_WIDTH
    y = 2 * len(layers) / (figure.layout.height - margin.t - margin.b)
    return figure.update_layout(
        xaxis_range=(-0.5 - x, len(heads) - 0.5 + x), yaxis_range=(-0.5 - y, len(layers) - 0.5 + y)
    )


def _colours(effects: pd.Series, measure: str, scale: str) -> dict[str, Any]:
    largest = max(scales.finite(effects.abs()), default=0.0)
    limit = max(largest, _LEAST_LIMIT) if scale == "points" else largest or 1.0
    span = (-limit if scale == "points" else 0, limit)
    words = plain(measure, frame.KEY_LENGTH, max_lines=3)
    if unit := scales.titled(measure, scale).removeprefix(measure).strip():
        words += f"<br>{unit}"
    return {
        "colorscale": theme.DIVERGING if scale == "points" else theme.SEQUENTIAL,
        "zmin": span[0],
        "zmax": span[1],
        "colorbar": frame.colour_bar(words, grid.BAR_LENGTH, **scales.ticks(scale)),
    }


def _labels(cells: pd.DataFrame, scale: str, limit: float) -> list[str]:
    """Values where they fit. Elsewhere strong effects keep their sign, which grey would lose."""
    pairs = list(zip(cells["z"], cells["significant"], strict=True))
    decimals = scales.decimals_for(cells["z"])
    values = [scales.printed(z, scale, decimals) + "*" * starred for z, starred in pairs]
    if (frame.room_for(values, _SMALLEST) + 6) * cells["column"].nunique() <= _GRID_WIDTH:
        return values
    if scale != "points":
        return [""] * len(cells)
    return [
        ("+" if z > 0 else "−") if abs(z) > (0 if starred else 0.4 * limit) else ""
        for z, starred in pairs
    ]


def _outlines(cells: pd.DataFrame, starred: bool) -> go.Bar:
    return go.Bar(
        x=cells["column"].tolist(),
        y=[1] * len(cells),
        base=(cells["row"] - 0.5).tolist(),
        width=1,
        name="significant after correction" + " (*)" * starred,
        marker={"color": "rgba(0,0,0,0)", "line": {"color": theme.INK, "width": 2}},
        hoverinfo="skip",
    )


def _hover(row: Any, scale: str) -> str:
    test = "no test" if math.isnan(row.p_corrected) else f"corrected p = {row.p_corrected:.2g}"
    return (
        f"<b>Layer {row.layer}, head {row.head}</b>{' (control layer)' if row.control else ''}"
        f"<br>{scales.described(row.effect, row.low, row.high, scale)}<br>{test}"
    )
