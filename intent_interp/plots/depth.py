"""The depth-localization figure: where a concept is represented, over where it drives behaviour."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent

from . import frame, marks, scales, series, steering, theme
from .lag import add_lag
from .panel import Panel, extent
from .probe import accuracy_axis, probe_traces
from .text import plain, signed

_UPPER, _STRIP, _LOWER = 200, 66, 310  # heights in pixels
_GAP, _EXTRA = 22, 160  # for each further panel
_DOSE_SIZE = 12
_DOSE_ROW = 0.065  # the height of a row of dose labels, on the lower axis


def depth_figure(
    probe: pd.DataFrame,
    settings: pd.DataFrame,
    replies: pd.DataFrame,
    *,
    chance: float,
    bag_of_words: float,
    toward: str,
    probe_onset: int | None,
    steering_onset: int | None,
    lag_interval: tuple[int, int] | None,
    selected: tuple[int, float] | None,
    random: pd.DataFrame | None,
    title: str,
    subtitle: str = "",
    slopes: Panel | None = None,
    lens: pd.DataFrame | None = None,
    measure: str | None = None,
    together: Sequence[int] = (),
    shuffled: pd.DataFrame | None = None,
) -> go.Figure:
    """Probe accuracy above steered behaviour, on one layer axis, with the lag between them.

    `settings` holds alpha 0 and at most one dose of each sign at a layer; positive is toward the
    label `toward`. `selected` is a ``(layer, alpha)`` to highlight. `random` has ``layer, alpha,
    score, low, high`` for norm-matched random directions. `slopes` adds a panel with a value at
    every layer. `lens` adds one from ``series, x, value, low, high``: the logit lens's probability
    of a set of tokens at layer ``x``, for up to three sets. `measure` says what a score is, if not
    a share of replies. A vector learned for the layers `together` is drawn across them all, and
    `shuffled` is as `random`, for its null.
    """
    extras = {} if slopes is None else {"Estimated for every layer": slopes}
    if lens is not None and len(lens):
        extras["Where it becomes words"] = Panel("Lens probability", lens, "share")
    more_layers = [int(x) for panel in extras.values() for x in panel.rows["x"]]
    axis = frame.layer_axis([*probe["layer"], *settings["layer"], *more_layers])
    span = axis["range"]
    rows = steering.drawable(settings, replies)
    # The two signs stand a little apart, so that neither hides the other's interval.
    shift = float(np.mean(together) - together[0]) if together else 0.0
    apart = np.sign(rows["alpha"]) * min(3 * frame.per_pixel(span), 0.3)
    rows["x"] = rows["layer"] + shift + apart
    doses = _dose_labels(rows.assign(layer=rows["layer"] + shift), span)
    pixel = frame.per_pixel(span)
    lower = [
        *steering.baseline_traces(rows, span),
        *_reach_traces(rows, together),
        *_null_traces(random, "random directions,<br>same norm", "circle", shift + 14 * pixel),
        *_null_traces(shuffled, "learned from<br>shuffled pairs", "square", shift + 28 * pixel),
        *_sign_traces(rows, toward),
        *_selected_traces(rows, None if together else selected),
        *steering.flag_keys(rows, "triangle-up"),
        doses,
    ]

    below = (_GAP + _EXTRA) * len(extras)
    height = _UPPER + _STRIP + _LOWER + below
    floor = below / height
    strip = ((below + _LOWER) / height, (below + _LOWER + _STRIP) / height)
    figure = frame.new_figure(title, subtitle, height)
    figure.add_traces(probe_traces(probe, chance, bag_of_words, span))
    figure.add_traces([trace.update(yaxis="y2", legend="legend2") for trace in lower])
    figure.update_layout(
        xaxis=axis | {"anchor": "y2", "showgrid": True},
        yaxis=accuracy_axis(probe, chance, bag_of_words) | {"domain": (strip[1], 1)},
        yaxis2=_behaviour_axis(measure or steering.measure_title(settings), doses)
        | {"domain": (floor, strip[0]), "anchor": "x"},
        legend=frame.legend("Where it is represented"),
        legend2=frame.legend(
            "The learned vector" if together else "Where it drives behaviour", top=strip[0]
        ),
    )
    figure.add_annotation(
        text="dose α",
        font={"size": _DOSE_SIZE, "color": theme.MUTED},
        x=0,
        xref="paper",
        xanchor="right",
        xshift=-4,
        y=_dose_height(0),
        yref="y2",
    )
    bottom, top = figure.layout.yaxis2.range
    # The onset's line stops above the dose labels.
    zero = floor + (strip[0] - floor) * -bottom / (top - bottom)
    add_lag(figure, probe_onset, steering_onset, lag_interval, span, strip, zero, bool(together))
    for place, (name, panel) in enumerate(extras.items(), start=1):
        start = (below - place * (_GAP + _EXTRA)) / height
        _add_panel(figure, place + 2, name, panel, span, (start, start + _EXTRA / height))
    return figure


def _add_panel(
    figure: go.Figure, n: int, name: str, panel: Panel, span: frame.Span, domain: frame.Span
) -> None:
    rows = series.drawable(panel, "layer")
    styles = series.styles(rows)
    traces = [*series.traces(rows, styles, span), *series.keys(rows, styles)]
    if panel.reference is not None:
        level = marks.level(panel.reference, span, theme.MUTED, "2px,3px", name="reference")
        traces.insert(0, level.update(showlegend=False))
    figure.add_traces([trace.update(yaxis=f"y{n}", legend=f"legend{n}") for trace in traces])
    axis = scales.axis(extent(panel), panel.scale, zoom=True)
    title = {"text": frame.upright_title(panel.axis, _EXTRA + _GAP)}
    figure.update_layout(
        {
            "xaxis_anchor": f"y{n}",
            f"yaxis{n}": axis | {"title": title, "domain": domain, "anchor": "x"},
            f"legend{n}": frame.legend(name, top=domain[1]),
        }
    )


def _behaviour_axis(title: str, doses: go.Scatter) -> dict[str, Any]:
    bottom = min(doses.y, default=_dose_height(0)) - 0.7 * _DOSE_ROW
    # The title may reach into the strip, so that the built-in measures keep to one line.
    return frame.share_axis(frame.upright_title(title, _LOWER + _STRIP), bottom)


def _sign_traces(rows: pd.DataFrame, toward: str) -> list[go.Scatter]:
    name = plain(f"+α, toward {toward}", frame.KEY_LENGTH, max_lines=2)
    away = steering.series_traces(
        rows[rows["alpha"] < 0], "−α, away", theme.VERMILION, "triangle-down", 11
    )
    towards = steering.series_traces(rows[rows["alpha"] > 0], name, theme.BLUE, "triangle-up", 11)
    away[-1].update(line_dash="5px,3px", legendrank=2)
    towards[-1].update(legendrank=1)
    return [*away, *towards]


def _selected_traces(rows: pd.DataFrame, selected: tuple[int, float] | None) -> list[go.Scatter]:
    if selected is None:
        return []
    layer, alpha = selected
    chosen = rows[(rows["layer"] == layer) & np.isclose(rows["alpha"], alpha)]
    if chosen.empty:
        raise ValueError(f"The selected layer {layer} and alpha {alpha} are not in the settings.")
    name = f"selected: layer {layer},<br>α {signed(alpha)}"
    return [marks.ring(chosen["x"], chosen["y"], name=name, legendrank=1003)]


def _reach_traces(rows: pd.DataFrame, together: Sequence[int]) -> list[go.Scatter]:
    """A line through the point of a push at several layers, with a tick at each."""
    if len(together) < 2:
        return []
    ticks = marks.marker("line-ns", theme.BLUE, 9, hollow=True)
    return [
        go.Scatter(
            x=list(together),
            y=[rows.loc[rows["alpha"] > 0, "y"].iloc[0]] * len(together),
            name="its layers, all at once",
            mode="lines+markers",
            line={"color": theme.BLUE, "width": 1.2},
            marker=ticks,
            hoverinfo="skip",
            legendrank=3,
        )
    ]


def _null_traces(
    random: pd.DataFrame | None, name: str, symbol: str, shift: float
) -> list[go.Scatter]:
    if random is None or random.empty:
        return []
    dots = go.Scatter(
        x=(random["layer"] + shift).tolist(),
        y=random["score"].tolist(),
        error_y=marks.error_bars(random["score"], random["low"], random["high"], theme.MUTED),
        name=name,
        mode="markers",
        marker={
            "symbol": symbol,
            "size": 8,
            "color": theme.MUTED,
            "line": {"color": "white", "width": 0.6},
        },
        hovertext=[
            f"<b>{name.capitalize()}</b><br>α {signed(alpha)}<br>score {percent(score)}"
            for alpha, score in random[["alpha", "score"]].itertuples(index=False)
        ],
        hoverinfo="text",
        legendrank=1004,
    )
    return [dots]


def _dose_labels(rows: pd.DataFrame, span: frame.Span) -> go.Scatter:
    """Each layer's dose, under 0% where there is no data. Labels that would touch step down."""
    doses = rows["alpha"].abs().groupby(rows["layer"]).max()
    doses = doses[doses > 0]
    labels = [f"{dose:.3g}" for dose in doses]
    ends: dict[int, float] = {}  # where each row's last label ends
    heights = []
    for layer, label in zip(doses.index, labels, strict=True):
        half = (frame.room_for([label], _DOSE_SIZE) / 2 + 2) * frame.per_pixel(span)
        row = next(r for r in range(len(ends) + 1) if ends.get(r, -math.inf) <= layer - half)
        ends[row] = layer + half
        heights.append(_dose_height(row))
    return go.Scatter(
        x=doses.index.tolist(),
        y=heights,
        text=labels,
        name="dose",
        mode="text",
        cliponaxis=False,
        textfont={"size": _DOSE_SIZE, "color": theme.MUTED},
        hoverinfo="skip",
        showlegend=False,
    )


def _dose_height(row: int) -> float:
    return -(row + 1.2) * _DOSE_ROW
