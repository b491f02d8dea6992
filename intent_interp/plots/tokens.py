"""A direction in the model's own words: the tokens that it promotes and suppresses most."""

import pandas as pd
import plotly.graph_objects as go

from . import forest, frame, scales, theme
from .panel import require
from .text import escape, visible

_ROW_HEIGHT = 22
_VALUE_END = 70  # pixels right of the plot


def token_bars(table: pd.DataFrame, *, title: str, subtitle: str = "") -> go.Figure:
    """A bar per token, from the most promoted down to the most suppressed.

    `table` has ``token, logit``. A space is shown as ␣, a line break as ↵ and a tab as ⇥.
    """
    require(table, "token", "logit")
    rows = table.astype({"logit": float}).sort_values("logit", ascending=False, kind="stable")
    decimals = scales.decimals_for(rows["logit"])
    rows = rows.assign(
        y=range(len(rows)),
        token=rows["token"].map(visible),
        printed=[
            "+" * (logit > 0) + scales.printed(logit, "number", decimals) for logit in rows["logit"]
        ],
    )
    figure = forest.new_figure(
        rows["token"].tolist(),
        title,
        subtitle,
        row_height=_ROW_HEIGHT,
        right=_VALUE_END + frame.EDGE,
        axis_room=frame.BOTTOM - 4,
    )
    figure.add_trace(_bars(rows[rows["logit"] >= 0], "promoted", theme.BLUE))
    figure.add_trace(_bars(rows[rows["logit"] < 0], "suppressed", theme.VERMILION))
    limit = max(scales.finite(rows["logit"].abs()), default=0.0)
    figure.update_layout(
        barmode="overlay",
        xaxis=scales.axis([-limit, limit], "number")
        | {"title": {"text": "Logit along the direction"}, "showgrid": True, "zeroline": True},
        xaxis_zerolinecolor=theme.MUTED,
        yaxis_showgrid=True,  # leads the eye from a token to its bar and its value
    )
    place = forest.beside("x", _VALUE_END)
    forest.add_heading(figure, "Logit", "change", **place)
    for y, value in zip(rows["y"], rows["printed"], strict=True):
        forest.add_value(figure, "logit", value, y, **place)
    return figure


def _bars(rows: pd.DataFrame, name: str, colour: str) -> go.Bar:
    return go.Bar(
        x=rows["logit"].tolist(),
        y=rows["y"].tolist(),
        name=name,
        orientation="h",
        width=0.68,
        marker={"color": colour},
        hovertext=[
            f"<b>{escape(token)}</b><br>logit {value}"
            for token, value in zip(rows["token"], rows["printed"], strict=True)
        ],
        hoverinfo="text",
    )
