"""The layer × dose grid, coloured by the gain over the baseline."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent

from . import frame, grid, scales, steering, theme
from .text import points, signed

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
    return grid.new_figure(
        rows,
        _gain_scale(rows["z"]) if scored else grid.share_scale("Coherent replies"),
        [_hatching(rows, flag) for flag in steering.flags_in(rows)],
        x=(steering.DOSE_TITLE, [signed(alpha) for alpha in alphas]),
        y=("Layer", [str(layer) for layer in layers]),
        title=title,
        subtitle=subtitle,
    )


def _gain_scale(gains: pd.Series) -> dict[str, Any]:
    limit = max(_LEAST_LIMIT, float(gains.abs().max()))
    title = "Gain over unsteered,<br>percentage points"
    bar = frame.colour_bar(title, grid.BAR_LENGTH, **scales.ticks("points"))
    return {"colorscale": theme.DIVERGING, "zmin": -limit, "zmax": limit, "colorbar": bar}


def _hatching(rows: pd.DataFrame, flag: str) -> go.Bar:
    flagged = rows[(rows["flag"] == flag) & rows["z"].isna()]
    shape = "x" if flag == steering.INCOHERENT else "/"
    return grid.hatching(flagged, steering.flag_name(flag), shape)
