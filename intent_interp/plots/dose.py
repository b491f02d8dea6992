"""Dose and response: the score against alpha, a line per layer."""

from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from . import frame, marks, steering, theme
from .text import plain

_HEIGHT = 400
_MOST_KEYS = 12  # more layers than this get a colour bar in place of legend entries
_BAR_LENGTH = 220
_SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def dose_response(
    settings: pd.DataFrame, replies: pd.DataFrame, *, title: str, subtitle: str = ""
) -> go.Figure:
    """The score at each alpha, with darker lines for later layers; coherence without a scorer."""
    rows = steering.drawable(settings, replies)
    span = frame.span_of(rows["alpha"], least=0.0 if rows["alpha"].any() else 1.0)
    layers = rows["layer"].unique().tolist()
    colours = theme.ordered_colours(len(layers))
    crowded = len(layers) > _MOST_KEYS

    figure = frame.new_figure(title, subtitle, _HEIGHT)
    figure.add_traces(steering.baseline_traces(rows, span))
    shifts = _shifts(len(layers), rows["alpha"], span)
    for layer, colour, shift, symbol in zip(layers, colours, shifts, cycle(_SYMBOLS)):
        series = rows[rows["layer"] == layer]
        series = series.assign(x=series["alpha"] + shift * (series["alpha"] != 0))
        name = (
            plain(series["layers"].iloc[0], frame.KEY_LENGTH)
            if "layers" in series
            else f"layer {layer}"
        )
        traces = steering.series_traces(series, name, colour, symbol, 5 if crowded else 8)
        traces[-1].update(error_y_color=theme.translucent(colour, 0.6))
        if crowded:
            traces[-1].update(showlegend=False, line_width=1, error_y_thickness=0.5)
        figure.add_traces(traces)
    figure.add_traces(steering.flag_keys(rows, "circle"))
    if crowded:
        figure.add_trace(_layer_bar(layers, colours))
    figure.update_layout(
        xaxis={"title": {"text": steering.DOSE_TITLE}, "range": span, "zeroline": True},
        xaxis_zerolinecolor=theme.GRID,
        yaxis=frame.share_axis(steering.measure_title(settings)),
        legend=frame.legend_under_bar() if crowded else frame.legend(),
    )
    return figure


def _shifts(count: int, alphas: pd.Series, span: frame.Span) -> list[float]:
    """Small sideways steps that part the layers' intervals but keep each point by its own dose."""
    closest = np.diff(np.unique(alphas)).min(initial=span[1] - span[0])
    step = min(
        3 * frame.per_pixel(span), 0.45 * closest / count, 16 * frame.per_pixel(span) / count
    )
    return [step * (index - (count - 1) / 2) for index in range(count)]


def _layer_bar(layers: list[int], colours: list[str]) -> go.Scatter:
    first, last = layers[0], layers[-1]
    scale = [
        ((layer - first) / (last - first), colour)
        for layer, colour in zip(layers, colours, strict=True)
    ]
    style = {
        "color": [first],
        "cmin": first,
        "cmax": last,
        "colorscale": scale,
        "colorbar": frame.colour_bar("Layer", _BAR_LENGTH),
    }
    return marks.key("layer", style, showlegend=False)
