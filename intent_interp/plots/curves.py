"""Series over depth: one or two panels of curves on a shared horizontal axis."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import InputError

from . import frame, marks, scales, series, theme
from .panel import Panel, band_of, extent, reference_of
from .text import plain

_ALONE, _STACKED, _GAP, _LINE = 340, 230, 30, 20  # heights in pixels
_SMALL_SHARE = 0.2  # curves that stay below this would be flat on an axis up to 100%


def curves_figure(
    panels: list[Panel],
    *,
    x: str,
    title: str,
    subtitle: str = "",
    colours: Mapping[str, int] | None = None,
) -> go.Figure:
    """Curves over `x`, which is "layer", "depth" (relative, 0 to 1) or "tokens", in stacked panels.

    A panel's rows have ``series, x, value`` and optionally ``low, high``, ``dashed`` (for a whole
    series) and ``usable`` (a point that is not is hollow, and breaks its line). Intervals are bars
    on sparse curves and bands on up to four dense ones; otherwise only the hover has them. A
    series looks the same in every panel. Shares that all stay under 20% get a shorter axis.
    Series take their colours in order of appearance, but for those that `colours` fixes.
    """
    if x not in _AXES:
        raise InputError(f'x is "layer", "depth" or "tokens", not {x!r}.')
    if not panels:
        raise InputError("There is nothing to draw: pass at least one Panel.")
    tables = [series.drawable(panel, x) for panel in panels]
    rows = pd.concat(tables)
    styles = series.styles(rows, colours)
    keys = [*series.keys(rows, styles), *_band_keys(panels)]

    # The panels grow, if they must, until the legend fits beside them.
    legend_height = sum(frame.height_of(key.name, theme.SMALL_SIZE) + 2 for key in keys) + 16
    each = max(_ALONE if len(panels) == 1 else _STACKED, legend_height // len(panels))
    domains, height = frame.stacked([each] * len(panels), [_GAP] * (len(panels) - 1))

    axes = [_value_axis(panel, each) for panel in panels]
    extra_lines = max(axis["title"]["text"].count("<br>") for axis in axes)
    figure = frame.new_figure(title, subtitle, height, left=frame.LEFT + _LINE * extra_lines)
    across = _AXES[x](rows["x"].astype(int).tolist())
    for index, (panel, table) in enumerate(zip(panels, tables, strict=True)):
        n = frame.axis_suffix(index)
        traces = [
            *_guides(panel, across["range"]),
            *series.traces(table, styles, across["range"]),
        ]
        figure.add_traces([trace.update(yaxis=f"y{n}", showlegend=False) for trace in traces])
        figure.layout[f"yaxis{n}"] = axes[index] | {"domain": domains[index], "anchor": "x"}
    figure.add_traces(keys)
    figure.update_layout(
        xaxis=across | {"anchor": f"y{frame.axis_suffix(len(panels) - 1)}", "showgrid": True},
        legend_itemwidth=40,
    )
    return figure


def _value_axis(panel: Panel, height: int) -> dict[str, Any]:
    values = extent(panel)
    zoom = max(values, default=1) < _SMALL_SHARE
    title = frame.upright_title(scales.titled(panel.axis, panel.scale), height)
    return scales.axis(values, panel.scale, zoom=zoom) | {"title": {"text": title}}


def _depth_axis(_: list[int]) -> dict[str, Any]:
    return {"title": {"text": "Relative depth"}, "range": (-0.03, 1.03)}


def _tokens_axis(lengths: list[int]) -> dict[str, Any]:
    return {"title": {"text": "Reply length, tokens"}, "range": (0, 1.05 * max(lengths))}


_AXES = {"layer": frame.layer_axis, "depth": _depth_axis, "tokens": _tokens_axis}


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
        _stripe(nowhere, nowhere, name=plain(name, frame.KEY_LENGTH, max_lines=3)) for name in names
    ]


def _stripe(span: frame.Span, band: tuple[float, float], name: str) -> go.Scatter:
    fill = theme.translucent(theme.GREY, 0.2)
    return marks.band(span, [band[0]] * 2, [band[1]] * 2, fill, name=name)
