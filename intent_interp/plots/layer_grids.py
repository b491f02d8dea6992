"""Grids with a row for each layer, and a column for each head, token or component."""

import math
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import InputError

from . import frame, grid, scales, theme
from .panel import require
from .text import escape, plain, visible

_LEAST_LIMIT = 0.25  # a narrower colour scale of shares would paint noise as an effect
_SMALLEST = 10  # the size below which values are left to the hover
_GRID_WIDTH = frame.PLOT_WIDTH - 40  # at least, beside a control layer's label
_MOST_TICKS, _MOST_TOKENS = 24, 36
_FAINT = 0.05  # a value under this share of the colour scale is not printed
_SIGNIFICANT = "significant after correction"
_NUMBERS = ["effect", "low", "high", "p_corrected"]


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
    require(table, "layer", "head", *_NUMBERS, "significant", "control")
    ticks = table["head"].astype(str)
    cells = _laid_out(table.assign(column=table["head"], tick=ticks, name="head " + ticks), scale)
    colours = _colours(cells["z"], measure, scale, is_signed=scale == "points")
    return _figure(
        cells, colours, scale, "Head", _MOST_TICKS, _SIGNIFICANT, title=title, subtitle=subtitle
    )


def layer_grid(
    table: pd.DataFrame,
    *,
    x: str,
    measure: str,
    scale: str,
    is_tokens: bool = False,
    outlined: str = _SIGNIFICANT,
    title: str,
    subtitle: str = "",
) -> go.Figure:
    """Signed effects, printed where they are not faint, and outlined where they are significant.

    `table` has ``layer, column, tick, name, effect, low, high`` and optionally ``p_corrected,
    significant``. ``column`` orders the columns, ``tick`` labels them, and ``name`` is for the
    hover. Of many tokens, those that lead up to the first with an effect are left out.
    """
    require(table, "layer", "column", "tick", "name", "effect", "low", "high")
    if is_tokens:
        first = min(table["column"][table["effect"] != 0], default=0)
        kept = table["column"] >= min(first, table["column"].max() + 1 - _MOST_TOKENS)
        table = table[kept].assign(
            tick=table["tick"].map(lambda own: visible(own.strip(" ") or own))
        )
    cells = _laid_out(table, scale)
    colours = _colours(cells["z"], measure, scale, is_signed=True)
    cells["is_faint"] = cells["z"].abs() < _FAINT * colours["zmax"]
    most = _MOST_TOKENS if is_tokens else _MOST_TICKS
    return _figure(cells, colours, scale, x, most, outlined, title=title, subtitle=subtitle)


def _laid_out(table: pd.DataFrame, scale: str) -> pd.DataFrame:
    absent = {"p_corrected": math.nan, "significant": False, "control": False, "is_faint": False}
    cells = table.assign(**{name: own for name, own in absent.items() if name not in table})
    cells = cells.reset_index(drop=True).astype(dict.fromkeys(_NUMBERS, float))
    return cells.assign(
        row=pd.factorize(cells["layer"], sort=True)[0],
        column=pd.factorize(cells["column"], sort=True)[0],
        z=cells["effect"].where(cells["effect"].abs() < math.inf),
        hover=[_hover(row, scale) for row in cells.itertuples()],
    )


def _figure(
    cells: pd.DataFrame,
    colours: dict[str, Any],
    scale: str,
    x: str,
    most: int,
    outlined: str,
    **heading: str,
) -> go.Figure:
    ticks = cells.groupby("column")["tick"].first().tolist()
    layers = cells.groupby("layer")["control"].any()
    cells["label"] = _labels(cells, scale, colours)
    significant = cells[cells["significant"]]
    starred = any("*" in label for label in significant["label"])
    figure = grid.new_figure(
        cells,
        colours,
        [] if significant.empty else [_outlines(significant, outlined + " (*)" * starred)],
        x=(x, ticks),
        y=(
            "Layer",
            [f"{n} (control)" if is_control else str(n) for n, is_control in layers.items()],
        ),
        title=heading["title"],
        subtitle=heading["subtitle"],
        x_step=math.ceil(len(ticks) / most),
        least_height=grid.BAR_LENGTH + 36,
    )
    # Two pixels to spare all round, or the plot's edge would cut the outlines.
    margin = figure.layout.margin
    across = 2 * len(ticks) / _GRID_WIDTH
    up = 2 * len(layers) / (figure.layout.height - margin.t - margin.b)
    return figure.update_layout(
        xaxis_range=(-0.5 - across, len(ticks) - 0.5 + across),
        yaxis_range=(-0.5 - up, len(layers) - 0.5 + up),
    )


def _colours(effects: pd.Series, measure: str, scale: str, *, is_signed: bool) -> dict[str, Any]:
    largest = max(scales.finite(effects.abs()), default=0.0)
    limit = largest or 1.0 if scale == "number" else max(largest, _LEAST_LIMIT)
    words = plain(measure, frame.KEY_LENGTH, max_lines=3)
    if unit := scales.titled(measure, scale).removeprefix(measure).strip():
        words += f"<br>{unit}"
    return {
        "colorscale": theme.DIVERGING if is_signed else theme.SEQUENTIAL,
        "zmin": -limit if is_signed else 0,
        "zmax": limit,
        "colorbar": frame.colour_bar(words, grid.BAR_LENGTH, **scales.ticks(scale)),
    }


def _labels(cells: pd.DataFrame, scale: str, colours: dict[str, Any]) -> list[str]:
    """Values where they fit. Elsewhere strong effects keep their sign, which grey would lose."""
    decimals = scales.decimals_for(cells["z"])
    values = [
        "" if is_faint else scales.printed(z, scale, decimals) + "*" * is_starred
        for z, is_faint, is_starred in cells[["z", "is_faint", "significant"]].to_numpy(object)
    ]
    if (frame.room_for(values, _SMALLEST) + 6) * cells["column"].nunique() <= _GRID_WIDTH:
        return values
    if not colours["zmin"]:
        return [""] * len(cells)
    return [
        ("+" if z > 0 else "−") if abs(z) > (0 if starred else 0.4 * colours["zmax"]) else ""
        for z, starred in zip(cells["z"], cells["significant"], strict=True)
    ]


def _outlines(cells: pd.DataFrame, name: str) -> go.Bar:
    marker = {"color": "rgba(0,0,0,0)", "line": {"color": theme.INK, "width": 2}}
    return grid.cell_bars(cells, name=name, marker=marker, hoverinfo="skip")


def _hover(row: Any, scale: str) -> str:
    test = "no test" if math.isnan(row.p_corrected) else f"corrected p = {row.p_corrected:.2g}"
    return (
        f"<b>Layer {row.layer}, {escape(row.name)}</b>{' (control layer)' if row.control else ''}"
        f"<br>{scales.described(row.effect, row.low, row.high, scale)}<br>{test}"
    )
