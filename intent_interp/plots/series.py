"""Named curves within one panel: their styles, intervals, unusable points and legend keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from . import frame, marks, scales, theme
from .panel import Panel, estimates
from .text import escape, plain

UNUSABLE = "hollow: unusable"
_MOST_SPARSE = 10  # points in a curve that still gets error bars
_MOST_BANDS, _MOST_BARS = 4, 60  # more would hide the curves


@dataclass(frozen=True)
class Style:
    """What a series looks like, in every panel."""

    index: int
    dashed: bool

    @property
    def colour(self) -> str:
        return theme.series(self.index)[0]

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "width": 2, "dash": "5px,3px" if self.dashed else "solid"}


def drawable(panel: Panel, x: str) -> pd.DataFrame:
    """The panel's rows with a ``hover`` text; `x` is "layer", "depth" or "tokens"."""
    rows = estimates(panel, "series", "x", series="", dashed=False, usable=True)
    rows["hover"] = [
        f"<b>{plain(row['series'], frame.HOVER_LENGTH)}</b><br>{x} {row['x']:.3g}"
        f"<br>{scales.described(row['value'], row['low'], row['high'], panel.scale)}"
        + ("" if row["usable"] else "<br><b>Unusable</b>")
        for row in rows.to_dict("records")
    ]
    return rows


def styles(rows: pd.DataFrame, fixed: Mapping[str, int] | None = None) -> dict[str, Style]:
    """A style for each series."""
    dashed = rows.groupby("series", sort=False)["dashed"].any()
    indices = theme.series_indices(dashed.index, fixed)
    return {str(name): Style(indices[str(name)], bool(flag)) for name, flag in dashed.items()}


def keys(rows: pd.DataFrame, styles: dict[str, Style]) -> list[go.Scatter]:
    """Legend entries. Each switches its series everywhere."""
    entries = [
        marks.key(
            plain(name, frame.KEY_LENGTH, max_lines=3),
            marks.series_marker(style.index, 8),
            line=style.line,
            legendgroup=name,
        ).update(mode="lines+markers")
        for name, style in styles.items()
        if name
    ]
    if (~rows["usable"] & rows["value"].notna()).any():
        entries.append(marks.key(UNUSABLE, marks.marker("circle", theme.MUTED, 8, hollow=True)))
    return entries


def traces(rows: pd.DataFrame, styles: dict[str, Style], span: frame.Span) -> list[go.Scatter]:
    """One panel's curves from back to front. None is a key."""
    curves = {str(name): group.sort_values("x") for name, group in rows.groupby("series")}
    bounded = rows.dropna(subset=["value", "low", "high"])
    longest = max(map(len, curves.values()))
    sparse = longest <= _MOST_SPARSE
    barred = sparse and len(bounded) <= _MOST_BARS
    banded = not sparse and bounded["series"].nunique() <= _MOST_BANDS
    size = 8 if sparse else 6 if longest <= 40 else 5
    names = [name for name in styles if name in curves]
    step = _step(rows["x"], len(names), span) if barred and len(bounded) else 0

    behind, lines = [], []
    for place, name in enumerate(names):
        style, curve = styles[name], curves[name]
        curve = curve.assign(x=curve["x"] + step * (place - (len(names) - 1) / 2))
        usable = curve.assign(value=curve["value"].where(curve["usable"]))
        line = _points(usable, marks.series_marker(style.index, size), barred, opacity=0.7)
        group = {"legendgroup": name, "showlegend": False}
        lines.append(line.update(mode="lines+markers", line=style.line, name=escape(name), **group))
        if banded:
            behind += [band.update(group) for band in _bands(usable, name, style.colour)]
        if not curve["usable"].all():
            hollow = marks.series_marker(style.index, size + 1, hollow=True)
            apart = _points(curve[~curve["usable"]], hollow, barred, opacity=0.35)
            lines.append(apart.update(name=f"{escape(name)}: unusable", **group))
    return [*behind, *lines]


def _step(x: pd.Series, count: int, span: frame.Span) -> float:
    """A sideways step that parts the series' bars but keeps each point by its own place."""
    closest = np.diff(np.unique(x)).min(initial=span[1] - span[0])
    return float(min(min(5, 24 / count) * frame.per_pixel(span), 0.45 * closest / count))


def _points(rows: pd.DataFrame, marker: dict[str, Any], bars: bool, opacity: float) -> go.Scatter:
    colour = theme.translucent(marker["line"]["color"], opacity)
    return go.Scatter(
        x=rows["x"].tolist(),
        y=rows["value"].tolist(),
        mode="markers",
        marker=marker,
        error_y=marks.error_bars(rows["value"], rows["low"], rows["high"], colour)
        if bars
        else None,
        hovertext=rows["hover"].tolist(),
        hoverinfo="text",
        cliponaxis=False,
    )


def _bands(rows: pd.DataFrame, name: str, colour: str) -> list[go.Scatter]:
    """A band for each unbroken run, so that none bridges a gap."""
    known = rows[["value", "low", "high"]].notna().all(axis="columns")
    fill = theme.translucent(colour, 0.15)
    # A band of one point is sized for layers, and would be far too wide on a relative depth.
    return [
        marks.band(run["x"], run["low"], run["high"], fill, name=f"{escape(name)}: interval")
        for _, run in rows[known].groupby((~known).cumsum())
        if len(run) > 1
    ]
