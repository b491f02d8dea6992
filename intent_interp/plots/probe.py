"""Where a concept is represented: probe accuracy by layer, against its null and bag of words."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import SIGNIFICANCE, percent

from . import frame, marks, theme
from .text import with_interval

COLOUR = theme.GREEN
_HEIGHT, _HEADROOM = 320, 20


def probe_curve(
    probe: pd.DataFrame,
    *,
    chance: float,
    bag_of_words: float,
    onset: int | None,
    title: str,
    subtitle: str = "",
) -> go.Figure:
    """Probe accuracy at each layer. Layers that are not significant after correction are hollow."""
    axis = frame.layer_axis(probe["layer"].tolist())
    span = axis["range"]
    figure = frame.new_figure(title, subtitle, _HEIGHT, headroom=0 if onset is None else _HEADROOM)
    figure.add_traces(probe_traces(probe, chance, bag_of_words, span))
    figure.update_layout(xaxis=axis, yaxis=accuracy_axis(probe, chance, bag_of_words))
    if onset is not None:
        above = _HEADROOM / _HEIGHT
        marks.add_onset(figure, "probe onset", onset, COLOUR, span, (0, 1 + above), 1 + above / 2)
    return figure


def accuracy_axis(probe: pd.DataFrame, chance: float, bag_of_words: float) -> dict[str, Any]:
    """An axis from just under the lowest thing drawn: the space below the null says nothing."""
    lowest = min(chance, bag_of_words, probe[["accuracy", "low", "null_low"]].min().min())
    tick_below = max(tick for tick in frame.SHARE_TICKS if tick <= max(lowest, 0))
    return frame.share_axis("Probe accuracy", bottom=tick_below - 0.04)


def probe_traces(
    probe: pd.DataFrame, chance: float, bag_of_words: float, span: frame.Span
) -> list[go.Scatter]:
    """The probe's panel, from back to front."""
    probe = probe.sort_values("layer")
    layers = probe["layer"]
    significant = probe["p_corrected"] < SIGNIFICANCE
    size = 8 if len(probe) <= 40 else 5
    null_fill, interval_fill = theme.translucent(theme.GREY, 0.22), theme.translucent(COLOUR, 0.17)
    line = go.Scatter(
        x=layers.tolist(),
        y=probe["accuracy"].tolist(),
        name="accuracy",
        mode="lines",
        line={"color": COLOUR, "width": 2},
        hoverinfo="skip",
        showlegend=False,
    )
    null = marks.band(
        layers, probe["null_low"], probe["null_high"], null_fill, name="permutation null, 95%"
    )
    interval = marks.band(layers, probe["low"], probe["high"], interval_fill, name="95% interval")
    words = f"bag of words, {percent(bag_of_words)}"
    references = [
        marks.level(chance, span, theme.MUTED, "2px,3px", name=f"chance, {percent(chance)}"),
        marks.level(bag_of_words, span, theme.PURPLE, "9px,4px", name=words),
    ]
    dots = [
        _dots(probe[rows], name, marks.marker("circle", COLOUR, size, hollow=hollow))
        for rows, name, hollow in [
            (significant, f"corrected p &lt; {SIGNIFICANCE}", False),
            (~significant, "not significant", True),
        ]
        if rows.any()
    ]
    for rank, trace in enumerate([*dots, interval, null, *references]):
        trace.legendrank = rank
    # The references lie over the line, or a probe that only equals bag of words would hide that.
    return [null, interval, line, *references, *dots]


def _dots(rows: pd.DataFrame, name: str, marker: dict[str, Any]) -> go.Scatter:
    return go.Scatter(
        x=rows["layer"].tolist(),
        y=rows["accuracy"].tolist(),
        name=name,
        mode="markers",
        marker=marker,
        hovertext=[_hover(row) for row in rows.itertuples()],
        hoverinfo="text",
    )


def _hover(row: Any) -> str:
    return (
        f"<b>Layer {row.layer}</b>"
        f"<br>accuracy {with_interval(row.accuracy, row.low, row.high)}"
        f"<br>null {percent(row.null_low)} to {percent(row.null_high)}"
        f"<br>p = {row.p_value:.2g}, corrected {row.p_corrected:.2g}"
    )
