"""Whether the link works: the write's success beside text and the controls."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent
from intent_interp.plots import escape, forest, frame, marks, theme

from . import success

_ROLES = {
    "write": (success.WRITE_COLOUR, "circle", 11),
    "text": (success.TEXT_COLOUR, "square", 10),
    "control": (theme.MUTED, "diamond", 9),
}
_ROW_HEIGHT = 38
_SUCCESS_END, _INTERVAL_END, _VALIDITY_END = 70, 176, 246  # pixels right of the plot


def success_by_route(table: pd.DataFrame, *, title: str, subtitle: str = "") -> go.Figure:
    """Success of each route, in the table's order from the top.

    `table` has ``label, role, success, low, high, validity, changed, unchanged, n``, where a role
    is "write", "text" or "control". Routes with under 90% valid answers are hollow and have no bar.
    """
    if unknown := set(table["role"]) - set(_ROLES):
        raise ValueError(f"Unknown roles {sorted(map(str, unknown))}: use one of {list(_ROLES)}.")
    rows = table.assign(
        x=table["success"],
        y=range(len(table)),
        valid=success.is_valid(table),
        hover=[_hover(row) for row in table.itertuples()],
    )
    figure = forest.new_figure(
        [str(label) for label in rows["label"]],
        title,
        subtitle,
        row_height=_ROW_HEIGHT,
        right=_VALIDITY_END + frame.EDGE,
        axis_room=frame.BOTTOM - 4,
    )
    figure.add_trace(_bars(rows[rows["valid"]]))
    for role in _ROLES:
        figure.add_traces(_role_traces(rows[rows["role"] == role], role))
    if not rows["valid"].all():
        hollow = marks.marker("circle", theme.MUTED, 11, hollow=True)
        figure.add_trace(marks.key(success.INVALID, hollow))
    axis = forest.share_axis(frame.SHARE_TICKS, spare=0.025)
    figure.update_layout(xaxis=axis | {"title": {"text": success.TITLE}})
    _add_columns(figure, rows)
    return figure


def _bars(rows: pd.DataFrame) -> go.Bar:
    return go.Bar(
        x=rows["x"].tolist(),
        y=rows["y"].tolist(),
        name="bars",
        orientation="h",
        width=0.58,
        marker={"color": [theme.translucent(_ROLES[role][0], 0.24) for role in rows["role"]]},
        hovertext=rows["hover"].tolist(),
        hoverinfo="text",
        showlegend=False,
    )


def _role_traces(rows: pd.DataFrame, role: str) -> list[go.Scatter]:
    if rows.empty:
        return []
    colour, symbol, size = _ROLES[role]
    dots = [
        forest.dots(
            group,
            marks.marker(symbol, colour, size, hollow=not valid),
            name=f"{role}: {'valid' if valid else success.INVALID}",
            showlegend=False,
        )
        for valid, group in rows.groupby("valid")
    ]
    # The key is a trace of its own, so that it is filled even if every dot is hollow.
    traces = [*dots, marks.key(role, marks.marker(symbol, colour, size))]
    return [trace.update(legendgroup=role) for trace in traces]


def _add_columns(figure: go.Figure, rows: pd.DataFrame) -> None:
    first, second, third = (
        forest.beside("x", end) for end in (_SUCCESS_END, _INTERVAL_END, _VALIDITY_END)
    )
    forest.add_heading(figure, "Success", "rate", **first)
    forest.add_heading(figure, "Interval", "95%", **second)
    forest.add_heading(figure, "Valid", "answers", **third)
    for row in rows.to_dict("records"):
        y, validity = row["y"], success.validity_label(row["validity"])
        interval = f"{percent(row['low'])} to {percent(row['high'])}"
        forest.add_value(figure, "success", f"<b>{percent(row['success'])}</b>", y, **first)
        forest.add_value(figure, "interval", interval, y, theme.MUTED, **second)
        if row["valid"]:
            forest.add_value(figure, "validity", validity, y, theme.MUTED, **third)
        else:
            forest.add_value(
                figure, "validity", f"<b>{validity}</b>", y, bgcolor=theme.GRID, **third
            )


def _hover(row: Any) -> str:
    return (
        f"{success.hover(escape(str(row.label)), row)}"
        f"<br>right on the changed attribute {percent(row.changed)}"
        f"<br>right on the unchanged attribute {percent(row.unchanged)}"
        f"<br>{row.n} scenes"
    )
