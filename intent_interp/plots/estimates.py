"""Estimates side by side: stacked forest plots, with their values printed beside them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import InputError

from . import forest, frame, marks, scales, theme
from .panel import Panel, band_of, estimates, extent, reference_of
from .text import escape, plain, wrap

_LINE, _LABEL_LINE, _PADDING = 18, 18, 16  # a row's heights, in pixels
_HEADING, _TICKS, _GAP = 40, 34, 22  # above a panel, under it, and before the next
_COLUMN_GAP = 14
_NOTE_LENGTH, _BAND_LENGTH = 22, 28  # characters
_KEYS_ACROSS = 3
_UNITS = {"share": "share", "points": "points", "number": "value"}


@dataclass(frozen=True)
class _Columns:
    """Where the printed columns end, in pixels right of the plot."""

    value: int
    interval: int
    note: int


def forest_figure(
    panels: list[Panel], *, title: str, subtitle: str = "", colours: Mapping[str, int] | None = None
) -> go.Figure:
    """Panels of dots and intervals, one above the other, each on its own horizontal axis.

    A panel's rows have ``label, value`` and optionally ``low, high`` (a 95% interval), ``series``
    and ``note``. Labels run from the top in the table's order. Rows that share a label stand
    together, told apart by their series. A note is printed beside its value. `colours` is as for
    `curves_figure`.
    """
    if not panels:
        raise InputError("There is nothing to draw: pass at least one Panel.")
    tables = [_worded(panel) for panel in panels]
    series = theme.series_indices(filter(None, pd.concat(tables)["series"]), colours)
    tables = [_placed(rows, series) for rows in tables]
    columns = _columns(pd.concat(tables))
    titles = [plain(scales.titled(p.axis, p.scale), frame.AXIS_LENGTH) for p in panels]
    feet = [_TICKS + frame.height_of(words, theme.TEXT_SIZE) for words in titles]
    heights = [int(rows["bottom"].max()) for rows in tables]
    domains, height = frame.stacked(heights, [foot + _GAP + _HEADING for foot in feet[:-1]])
    keys, key_room = _keys(series)
    footroom = feet[-1] + key_room + 10 - frame.BOTTOM
    margins = {"left": frame.EDGE, "right": columns.note + frame.EDGE}
    figure = frame.new_figure(
        title, subtitle, height, headroom=_HEADING - 6, footroom=footroom, **margins
    )
    for index, (panel, rows) in enumerate(zip(panels, tables, strict=True)):
        n = frame.axis_suffix(index)
        x = scales.axis(extent(panel), panel.scale)
        figure.layout[f"xaxis{n}"] = x | {
            "title": {"text": titles[index]},
            "anchor": f"y{n}",
            "showgrid": True,
        }
        labels = rows.drop_duplicates("label")
        y = forest.label_axis(labels["lines"].tolist(), labels["middle"].tolist())
        figure.layout[f"yaxis{n}"] = y | {
            "range": (heights[index], 0),
            "domain": domains[index],
            "anchor": f"x{n}",
        }
        _add_guides(figure, panel, rows, n)
        figure.add_traces(_dots(rows, series, n))
        _add_columns(figure, rows, panel.scale, columns, n)
    figure.add_traces(keys)
    figure.update_layout(showlegend=bool(keys), legend=forest.legend_below())
    return figure


def _worded(panel: Panel) -> pd.DataFrame:
    """The rows with their texts: ``printed, interval, hover``."""
    rows = estimates(panel, "label", label="n/a", series="", note="")
    decimals = scales.decimals_for(rows[["value", "low", "high"]].to_numpy().ravel())
    ends = zip(rows["low"], rows["high"], strict=True)
    return rows.assign(
        printed=[scales.printed(value, panel.scale, decimals) for value in rows["value"]],
        interval=[scales.interval(low, high, panel.scale, decimals) for low, high in ends],
        hover=[_hover(row, panel.scale) for row in rows.itertuples()],
    )


def _hover(row: Any, scale: str) -> str:
    label, series, note = (
        plain(words, frame.HOVER_LENGTH) for words in (row.label, row.series, row.note)
    )
    value = scales.described(row.value, row.low, row.high, scale)
    return "<br>".join(filter(None, [f"<b>{label}</b>", series, value, note]))


def _placed(rows: pd.DataFrame, series: Mapping[str, int]) -> pd.DataFrame:
    """The rows in order, with ``y`` and their label's ``middle, bottom`` in pixels from the top."""
    order = {name: index for index, name in enumerate(series)}
    placed, top = [], 0
    for label, group in rows.groupby("label", sort=False):
        group = group.sort_values("series", key=lambda names: names.map(order), kind="stable")
        lines = forest.label_lines(str(label), max_lines=3)
        notes = [wrap(note, _NOTE_LENGTH, max_lines=3) for note in group["note"]]
        own = pd.Series([_LINE * max(len(note), 1) for note in notes], group.index)
        height = max(own.sum(), _LABEL_LINE * len(lines)) + _PADDING
        middle = top + height / 2
        top += height
        y = middle - own.sum() / 2 + own.cumsum() - own / 2
        texts = pd.DataFrame({"lines": [lines] * len(group), "notes": notes}, group.index)
        group = group.assign(y=y, middle=middle, bottom=top)
        placed.append(group.assign(lines=texts["lines"], notes=texts["notes"]))
    return pd.concat(placed)


def _has_intervals(rows: pd.DataFrame) -> bool:
    return bool(rows[["low", "high"]].notna().to_numpy().any())


def _columns(rows: pd.DataFrame) -> _Columns:
    values = ["Estimate", *rows["printed"]]
    intervals = ["Interval ", *rows["interval"]] if _has_intervals(rows) else []
    notes = [line for lines in rows["notes"] for line in lines]

    def room(texts: list[str]) -> int:
        return frame.room_for(texts, theme.SMALL_SIZE) + _COLUMN_GAP if texts else 0

    value = room(values) + 4
    return _Columns(value, value + room(intervals), value + room(intervals) + room(notes))


def _marker(name: str, series: Mapping[str, int]) -> dict[str, object]:
    if not name and series:  # a row outside every series must not pass for the first
        return marks.marker("hexagon", theme.MUTED, 10)
    return marks.series_marker(series[name] if name else 0, 10)


def _keys(series: Mapping[str, int]) -> tuple[list[go.Scatter], int]:
    """The legend's entries, and the height that they need."""
    names = [plain(name, frame.KEY_LENGTH, max_lines=2) for name in series]
    keys = [
        marks.key(shown, _marker(name, series), legendgroup=name)
        for name, shown in zip(series, names, strict=True)
    ]
    tallest = max((frame.height_of(name, theme.SMALL_SIZE) for name in names), default=0)
    return keys, (tallest + 8) * math.ceil(len(keys) / _KEYS_ACROSS)


def _dots(rows: pd.DataFrame, series: Mapping[str, int], n: str) -> list[go.Scatter]:
    place = {"xaxis": f"x{n}", "yaxis": f"y{n}", "showlegend": False, "cliponaxis": False}
    return [
        forest.dots(
            group, _marker(str(name), series), name=escape(str(name)), legendgroup=name, **place
        )
        for name, group in rows.assign(x=rows["value"]).groupby("series", sort=False)
    ]


def _add_guides(figure: go.Figure, panel: Panel, rows: pd.DataFrame, n: str) -> None:
    """The band under its name, the reference, and rules between labels that hold several rows."""
    # Plotly fails to draw a shape between the grid and the dots unless both axes are data axes.
    bottom = int(rows["bottom"].max())
    upright = {"xref": f"x{n}", "yref": f"y{n}", "y0": 0, "y1": bottom, "layer": "between"}
    if (band := band_of(panel)) is not None:
        fill = theme.translucent(theme.GREY, 0.2)
        line = {"color": fill, "width": 1}
        figure.add_shape(name="band", x0=band[0], x1=band[1], fillcolor=fill, line=line, **upright)
        _add_band_name(figure, panel.band_name, band, n)
    if (x := reference_of(panel)) is not None:
        line = {"color": theme.MUTED, "width": 1.3, "dash": "3px,3px"}
        figure.add_shape(name="reference", type="line", x0=x, x1=x, line=line, opacity=1, **upright)
    if rows["label"].duplicated().any():
        across = {"xref": f"x{n} domain", "yref": f"y{n}", "x0": 0, "x1": 1, "layer": "below"}
        for y in rows["bottom"].unique()[:-1].tolist():
            figure.add_shape(
                type="line", y0=y, y1=y, line={"color": theme.GRID, "width": 1}, **across
            )


def _add_band_name(figure: go.Figure, name: str, band: tuple[float, float], n: str) -> None:
    """The name is centred on its band, unless that would push it past an end of the axis."""
    start, end = figure.layout[f"xaxis{n}"].range
    middle = sum(band) / 2
    third = min(int(3 * (middle - start) / (end - start)), 2)
    x, side = [(band[0], "left"), (middle, "center"), (band[1], "right")][third]
    figure.add_annotation(
        name="band",
        text=plain(name, _BAND_LENGTH, max_lines=2),
        font={"size": theme.SMALL_SIZE, "color": theme.MUTED},
        align=side,
        x=x,
        xref=f"x{n}",
        xanchor=side,
        y=1,
        yref=f"y{n} domain",
        yanchor="bottom",
    )


def _add_columns(
    figure: go.Figure, rows: pd.DataFrame, scale: str, columns: _Columns, n: str
) -> None:
    first, second = (forest.beside(f"x{n}", end) for end in (columns.value, columns.interval))
    third = forest.beside(f"x{n}", columns.interval + _COLUMN_GAP) | {"xanchor": "left"}
    forest.add_heading(figure, "Estimate", _UNITS[scale], **first, yref=f"y{n} domain")
    if bounded := _has_intervals(rows):
        forest.add_heading(figure, "Interval", "95%", **second, yref=f"y{n} domain")
    for row in rows.to_dict("records"):
        y, yref = row["y"], f"y{n}"
        value = f"<b>{row['printed']}</b>"
        forest.add_value(figure, "value", value, y, yref=yref, **first)
        if bounded:
            forest.add_value(
                figure, "interval", row["interval"], y, theme.MUTED, yref=yref, **second
            )
        if row["notes"]:
            note = "<br>".join(map(escape, row["notes"]))
            forest.add_value(figure, "note", note, y, theme.MUTED, yref=yref, **third)
