"""Series over depth: one or two panels of curves on a shared horizontal axis."""

import math
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ..errors import InputError
from . import frame, marks, scales, series, theme
from .panel import Panel, band_of, extent, reference_of
from .text import plain, width_of, wrap

_ALONE, _STACKED, _GAP = 340, 230, 30  # heights in pixels
_KEY_WIDTH = 205  # of a legend entry's text
_SMALL_SHARE = 0.2  # curves that stay below this would be flat on an axis up to 100%


def curves_figure(panels: list[Panel], *, x: str, title: str, subtitle: str = "") -> go.Figure:
    """Curves over `x`, which is "layer" or "depth" (relative, 0 to 1), in stacked panels.

    A panel's rows have ``series, x, value`` and optionally ``low, high``, ``dashed`` (for a whole
    series) and ``usable`` (a point that is not is hollow, and breaks its line). Intervals are bars
    on sparse curves and bands on up to three dense ones; otherwise only the hover has them. A
    series looks the same in every panel. Shares that all stay under 20% get a shorter axis.
    """
    if x not in ("layer", "depth"):
        raise InputError(f'x is "layer" or "depth", not {x!r}.')
    if not panels:
        raise InputError("There is nothing to draw: pass at least one Panel.")
    tables = [series.drawable(panel, x) for panel in panels]
    rows = pd.concat(tables)
    styles = series.styles(rows)
    keys = [*series.keys(rows, styles, _KEY_WIDTH), *_band_keys(panels)]
    names = [*styles, *(panel.band_name for panel in panels), series.UNUSABLE]
    lines = [line for name in names for line in wrap(name, _KEY_WIDTH, theme.SMALL_SIZE)]
    right = math.ceil(max(width_of(line, theme.SMALL_SIZE) for line in lines)) + 88

    # The panels grow, if they must, until the legend fits beside them.
    legend_height = sum(frame.height_of(key.name, theme.SMALL_SIZE) + 1 for key in keys) + 16
    each = max(_ALONE if len(panels) == 1 else _STACKED, legend_height // len(panels))
    titles = [plain(scales.titled(p.axis, p.scale), each, theme.TEXT_SIZE, 3) for p in panels]
    axes = [_value_axis(panel, each) for panel in panels]
    ticks = max(width_of(tick, theme.TEXT_SIZE - 1) for axis in axes for tick in axis["ticktext"])
    tallest = max(frame.height_of(words, theme.TEXT_SIZE) for words in titles)
    left = frame.EDGE + tallest + math.ceil(ticks) + 12
    width = frame.WIDTH - left - right
    domains, height = frame.stacked([each] * len(panels), [_GAP] * (len(panels) - 1))

    figure = frame.new_figure(title, subtitle, height, left=left, right=right)
    across = _depth_axis() if x == "depth" else frame.layer_axis(rows["x"].astype(int).tolist())
    for index, (panel, table) in enumerate(zip(panels, tables, strict=True)):
        n = frame.axis_suffix(index)
        traces = [
            *_guides(panel, across["range"]),
            *series.traces(table, styles, across["range"], width),
        ]
        figure.add_traces([trace.update(yaxis=f"y{n}", showlegend=False) for trace in traces])
        figure.layout[f"yaxis{n}"] = axes[index] | {"domain": domains[index], "anchor": "x"}
        _add_title(figure, titles[index], n, left - frame.EDGE - tallest // 2)
    figure.add_traces(keys)
    figure.update_layout(
        xaxis=across | {"anchor": f"y{frame.axis_suffix(len(panels) - 1)}", "showgrid": True},
        legend={"x": 1 + 14 / width, "itemwidth": 40},
    )
    return figure


def _value_axis(panel: Panel, height: int) -> dict[str, Any]:
    values = extent(panel)
    zoom = max(values, default=1) < _SMALL_SHARE
    return scales.axis(values, panel.scale, most_steps=height // 38, zoom=zoom)


def _depth_axis() -> dict[str, Any]:
    ticks = scales.ticks((0, 1), 0.2, "number")
    return {"title": {"text": "Relative depth"}, "range": (-0.03, 1.03), **ticks}


def _add_title(figure: go.Figure, words: str, n: str, pixels_left: int) -> None:
    """An axis's title as an annotation, so that those of stacked panels line up."""
    figure.add_annotation(
        name="axis",
        text=words,
        textangle=-90,
        align="center",
        x=0,
        xref="paper",
        xanchor="center",
        xshift=-pixels_left,
        y=0.5,
        yref=f"y{n} domain",
        yanchor="middle",
    )


def _guides(panel: Panel, span: frame.Span) -> list[go.Scatter]:
    guides = []
    if (band := band_of(panel)) is not None:
        guides.append(_stripe(span, band, name="band"))
    if (y := reference_of(panel)) is not None:
        guides.append(marks.level(y, span, theme.MUTED, "2px,3px", name="reference"))
    return guides


def _band_keys(panels: list[Panel]) -> list[go.Scatter]:
    names = dict.fromkeys(p.band_name for p in panels if p.band_name and band_of(p) is not None)
    nowhere = (math.nan, math.nan)
    return [
        _stripe(nowhere, nowhere, name=plain(name, _KEY_WIDTH, theme.SMALL_SIZE, max_lines=3))
        for name in names
    ]


def _stripe(span: frame.Span, band: tuple[float, float], name: str) -> go.Scatter:
    fill = theme.translucent(theme.GREY, 0.2)
    return marks.band(span, [band[0]] * 2, [band[1]] * 2, fill, name=name)
