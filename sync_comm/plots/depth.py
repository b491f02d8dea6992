"""Where to write: the binding probe's prediction, over the success that was measured."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent
from intent_interp.plots import frame, marks, theme, with_interval

from . import success
from .depth_axis import FOOTROOM, depth_axis

_ALONE, _PROBE, _GAP, _SCAN = 320, 200, 30, 280  # heights in pixels
_HEADROOM = 20  # for the selected depth's label


def success_by_depth(
    scan: pd.DataFrame | None,
    probe: pd.DataFrame | None,
    *,
    text: tuple[float, float, float] | None,
    threshold: float,
    selected: float | None,
    title: str,
    subtitle: str = "",
) -> go.Figure:
    """The binding probe above success, on one depth axis; either may be left out.

    `scan` has ``depth, layer, success, low, high, validity`` at one strength, and is drawn against
    `text`, the text route's ``(success, low, high)``. Points with under 90% valid answers are
    hollow. `probe` has ``depth, layer, binding, low, high``, and is drawn against `threshold`.
    """
    tables = [table for table in (probe, scan) if table is not None]
    if not tables or any(table.empty for table in tables):
        raise ValueError("Give a scan, a probe or both, each with at least one row.")
    axis = depth_axis(tables, selected)
    panels = []
    if probe is not None:
        traces = _probe_traces(probe.sort_values("depth"), threshold, selected, axis["range"])
        panels.append(("Binding probe", "Word pairs bound", traces))
    if scan is not None:
        traces = _scan_traces(scan.sort_values("depth"), text, selected, axis["range"])
        panels.append(("Task", success.TITLE, traces))

    height = _ALONE if len(panels) == 1 else _PROBE + _GAP + _SCAN
    domains = [(0.0, 1.0)] if len(panels) == 1 else [(1 - _PROBE / height, 1), (0, _SCAN / height)]
    headroom = 0 if selected is None else _HEADROOM
    figure = frame.new_figure(title, subtitle, height, headroom=headroom, footroom=FOOTROOM)
    for number, panel, domain in zip(("", "2"), panels, domains, strict=False):
        _add_panel(figure, number, domain, *panel)
    figure.update_layout(xaxis=axis | {"anchor": "y" if len(panels) == 1 else "y2"})
    if selected is not None:
        _add_selected(figure, selected, axis["range"], headroom / height)
    return figure


def _add_panel(
    figure: go.Figure,
    number: str,
    domain: frame.Span,
    heading: str,
    measure: str,
    traces: list[go.Scatter],
) -> None:
    legend = f"legend{number}"
    figure.add_traces([trace.update(yaxis=f"y{number}", legend=legend) for trace in traces])
    axis = frame.share_axis(measure, bottom=-0.06) | {"domain": domain, "anchor": "x"}
    figure.update_layout({f"yaxis{number}": axis, legend: frame.legend(heading, top=domain[1])})


def _probe_traces(
    probe: pd.DataFrame, threshold: float, selected: float | None, span: frame.Span
) -> list[go.Scatter]:
    hovers = [_probe_hover(row) for row in probe.itertuples()]
    rows = probe.assign(y=probe["binding"], hover=hovers)
    curve = _points(
        rows, marks.marker("square", success.PROBE_COLOUR, 8), "pairs bound,<br>95% interval"
    )
    curve.update(
        mode="lines+markers", line={"color": success.PROBE_COLOUR, "width": 2}, legendrank=1
    )
    name = f"predicted usable<br>from {threshold:.1%}"
    usable = marks.level(threshold, span, theme.MUTED, "9px,4px", name=name)
    return [usable, curve, *_rings(rows, selected)]


def _probe_hover(row: Any) -> str:
    bound = with_interval(row.binding, row.low, row.high)
    return f"<b>{success.depth_name(row)}</b><br>pairs bound {bound}"


def _scan_traces(
    scan: pd.DataFrame,
    text: tuple[float, float, float] | None,
    selected: float | None,
    span: frame.Span,
) -> list[go.Scatter]:
    colour, valid = success.WRITE_COLOUR, success.is_valid(scan)
    hovers = [success.hover(success.depth_name(row), row) for row in scan.itertuples()]
    rows = scan.assign(y=scan["success"], hover=hovers)
    # The line breaks at invalid points, whose success does not count.
    curve = _points(
        rows.assign(y=rows["y"].where(valid)),
        marks.marker("circle", colour, 9),
        "write, 95% interval",
    )
    curve.update(mode="lines+markers", line={"color": colour, "width": 2}, legendrank=1)
    traces = [*_text_traces(text, span), curve]
    if not valid.all():
        hollow = marks.marker("circle", colour, 9, hollow=True)
        traces.append(_points(rows[~valid], hollow, success.UNUSABLE).update(legendrank=2))
    return [*traces, *_rings(rows, selected)]


def _text_traces(text: tuple[float, float, float] | None, span: frame.Span) -> list[go.Scatter]:
    if text is None:
        return []
    share, low, high = text
    fill = theme.translucent(success.TEXT_COLOUR, 0.13)
    band = marks.band(span, [low] * 2, [high] * 2, fill, name="its 95% interval", legendrank=4)
    name, hover = f"text, {percent(share)}", f"<b>Text</b><br>success {with_interval(*text)}"
    line = marks.level(share, span, success.TEXT_COLOUR, "solid", name=name, hovertext=hover)
    return [band, line.update(legendrank=3)]


def _points(rows: pd.DataFrame, marker: dict[str, Any], name: str) -> go.Scatter:
    return go.Scatter(
        x=rows["depth"].tolist(),
        y=rows["y"].tolist(),
        name=name,
        mode="markers",
        marker=marker,
        error_y=marks.error_bars(rows["y"], rows["low"], rows["high"], marker["line"]["color"]),
        hovertext=rows["hover"].tolist(),
        hoverinfo="text",
    )


def _rings(rows: pd.DataFrame, selected: float | None) -> list[go.Scatter]:
    if selected is None:
        return []
    chosen = rows[np.isclose(rows["depth"], selected)]
    return [marks.ring(chosen["depth"], chosen["y"], name="selected", showlegend=False)]


def _add_selected(figure: go.Figure, depth: float, span: frame.Span, above: float) -> None:
    label = f"selected: depth {depth:.3g}"
    marks.add_upright(
        figure, "selected", label, depth, theme.MUTED, span, (0, 1 + above), 1 + above / 2
    )
    figure.update_shapes(layer="below")  # or it would hide the intervals at that depth
