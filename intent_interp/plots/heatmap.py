"""The layer × dose grid, coloured by the gain over the baseline."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from . import frame, steering, theme
from .text import percent, points, signed, width_of

_BAR_LENGTH = 185
_LEAST_HEIGHT = 270  # of the colour bar and the legend under it
_SLANT_ROOM = 32  # under the axis, for slanted dose labels
_LEAST_LIMIT = 0.25  # a narrower colour scale would paint noise as an effect


def dose_heatmap(
    settings: pd.DataFrame, replies: pd.DataFrame, *, title: str, subtitle: str = ""
) -> go.Figure:
    """The gain at each layer and alpha, in points; coherence without a scorer.

    Unusable cells are hatched and take no colour, so that they neither pass for an effect nor
    stretch the scale. Cells that were not tried are blank.
    """
    scored = steering.is_scored(settings)
    rows = steering.drawable(settings, replies)
    layers, alphas = sorted(set(rows["layer"])), sorted(set(rows["alpha"]))
    rows["row"] = rows["layer"].map(layers.index)
    rows["column"] = rows["alpha"].map(alphas.index)
    rows["value"] = rows["gain" if scored else "coherent"]
    rows["z"] = rows["value"].where(rows["usable"] | (rows["alpha"] == 0))
    rows["label"] = rows["value"].map(points if scored else percent)
    scale = _gain_scale(rows["z"]) if scored else _coherence_scale()

    row_height = min(44, max(17, 440 // len(layers)))
    height = max(row_height * len(layers), _LEAST_HEIGHT)
    column_width = frame.PLOT_WIDTH / len(alphas)
    doses = [signed(alpha) for alpha in alphas]
    upright = max(width_of(dose, theme.SMALL_SIZE) for dose in doses) + 4 <= column_width
    figure = frame.new_figure(title, subtitle, height, footroom=0 if upright else _SLANT_ROOM)
    figure.add_trace(_cells(rows, scale))
    figure.add_traces([_hatching(rows, flag) for flag in steering.flags_in(rows)])
    figure.add_trace(_labels(rows, scale, column_width, row_height))
    figure.update_layout(
        xaxis=_grid_axis(steering.DOSE_TITLE, doses) | {"tickangle": 0 if upright else -45},
        yaxis=_grid_axis("Layer", [str(layer) for layer in layers]),
        legend=frame.legend(top=1 - (_BAR_LENGTH + 16) / height),
        barmode="overlay",
    )
    return figure


def _gain_scale(gains: pd.Series) -> dict[str, Any]:
    limit = max(_LEAST_LIMIT, float(gains.abs().max()))
    step = 0.1 if limit < 0.4 else 0.25 if limit < 0.75 else 0.5
    ticks = [index * step for index in range(-3, 4)]
    bar = frame.colour_bar(
        "Gain over unsteered,<br>percentage points",
        _BAR_LENGTH,
        tickvals=ticks,
        ticktext=[points(tick) for tick in ticks],
    )
    return {"colorscale": theme.DIVERGING, "zmin": -limit, "zmax": limit, "colorbar": bar}


def _coherence_scale() -> dict[str, Any]:
    bar = frame.colour_bar("Coherent replies", _BAR_LENGTH, tickformat=".0%")
    return {"colorscale": theme.SEQUENTIAL, "zmin": 0, "zmax": 1, "colorbar": bar}


def _cells(rows: pd.DataFrame, scale: dict[str, Any]) -> go.Heatmap:
    def grid(column: str) -> pd.DataFrame:
        return rows.pivot(index="row", columns="column", values=column)

    return go.Heatmap(
        z=grid("z").to_numpy().tolist(),
        hovertext=grid("hover").fillna("").to_numpy().tolist(),
        hoverinfo="text",
        hoverongaps=False,
        xgap=2,
        ygap=2,
        **scale,
    )


def _hatching(rows: pd.DataFrame, flag: str) -> go.Bar:
    """Bars the size of a cell, since a heatmap cannot be hatched."""
    rows = rows[(rows["flag"] == flag) & rows["z"].isna()]
    pattern = {
        "shape": "x" if flag == steering.INCOHERENT else "/",
        "fgcolor": theme.HATCH,
        "bgcolor": "white",
        "fgopacity": 1,
        "size": 8,
        "solidity": 0.2,
    }
    return go.Bar(
        x=rows["column"].tolist(),
        y=[1] * len(rows),
        base=(rows["row"] - 0.5).tolist(),
        width=1,
        name=steering.flag_name(flag),
        marker={"color": "white", "pattern": pattern, "line": {"color": "white", "width": 2}},
        hovertext=rows["hover"].tolist(),
        hoverinfo="text",
    )


def _labels(rows: pd.DataFrame, scale: dict[str, Any], width: float, height: int) -> go.Scatter:
    widest = max(width_of(label, 1) for label in rows["label"])
    dark = rows["z"].abs() > 0.74 * scale["zmax"]
    hatched = rows["z"].isna()
    colours = pd.Series(theme.INK, rows.index).mask(dark, "white").mask(hatched, theme.MUTED)
    return go.Scatter(
        x=rows["column"].tolist(),
        y=rows["row"].tolist(),
        text=rows["label"].tolist(),
        name="values",
        mode="text",
        textfont={
            "size": max(6, min(theme.TEXT_SIZE - 1, height - 6, (width - 4) / widest)),
            "color": colours.tolist(),
            "shadow": [theme.HALO if is_hatched else "none" for is_hatched in hatched],
        },
        hoverinfo="skip",
        showlegend=False,
    )


def _grid_axis(title: str, labels: list[str]) -> dict[str, Any]:
    """Evenly spaced cells, since neither layers nor doses need be."""
    return {
        "title": {"text": title},
        "range": (-0.5, len(labels) - 0.5),
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "tickfont": {"size": theme.SMALL_SIZE},
        "showgrid": False,
        "showline": False,
    }
