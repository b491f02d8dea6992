"""What each method gains against what it costs, as a path through its doses."""

import pandas as pd
import plotly.graph_objects as go

from . import frame, marks, scales, theme
from .panel import require
from .text import plain, signed

_HEIGHT = 420
# The star is open, as a good method lies right under it.
_LANDMARKS = {"unsteered": ("circle", 11), "prompt": ("star-open", 22)}


def trade_off(rows: pd.DataFrame, *, gain: str, title: str, subtitle: str = "") -> go.Figure:
    """`rows` has ``series, alpha, is_chosen, value, low, high, lost, lost_low, lost_high``.

    The series "unsteered" and "prompt" are single points. Only chosen doses get intervals.
    """
    require(rows, "series", "alpha", "is_chosen", "value", "lost")
    figure = frame.new_figure(title, subtitle, _HEIGHT)
    rows = rows.assign(hover=[_hover(row) for _, row in rows.iterrows()])
    methods = rows[~rows["series"].isin(_LANDMARKS)].groupby("series", sort=False)
    for index, (name, own) in enumerate(methods):
        small, large = marks.series_marker(index, 7, hollow=True), marks.series_marker(index, 12)
        path = _points(own.sort_values("alpha"), str(name), small).update(showlegend=False)
        figure.add_trace(
            path.update(mode="lines+markers", line={"color": large["color"], "width": 1.5})
        )
        figure.add_trace(_with_bars(own[own["is_chosen"]], str(name), large))
    for name, (symbol, size) in _LANDMARKS.items():
        if len(own := rows[rows["series"] == name]):
            style = marks.marker(symbol, theme.INK if name == "prompt" else theme.MUTED, size)
            style["line"]["width"] = 1.5
            figure.add_trace(_with_bars(own, name, style).update(legendrank=1))
    if not rows["is_chosen"].all():
        other = marks.marker("circle", theme.MUTED, 7, hollow=True)
        figure.add_trace(marks.key("hollow: other doses", other))
    bars = rows.loc[rows["is_chosen"], ["lost_low", "lost_high"]].to_numpy().ravel()
    across = scales.axis(scales.finite([*rows["lost"], *bars]), "points")
    cost = scales.titled("Right answers lost on easy questions", "points")
    return figure.update_layout(
        xaxis=across | {"title": {"text": cost}, "zeroline": True, "zerolinecolor": theme.HATCH},
        yaxis=frame.share_axis(frame.upright_title(gain, _HEIGHT)),
    )


def _points(rows: pd.DataFrame, name: str, style: dict[str, object]) -> go.Scatter:
    return go.Scatter(
        x=rows["lost"].tolist(),
        y=rows["value"].tolist(),
        name=plain(name, frame.KEY_LENGTH, max_lines=2),
        legendgroup=name,
        mode="markers",
        marker=style,
        hovertext=rows["hover"].tolist(),
        hoverinfo="text",
    )


def _with_bars(rows: pd.DataFrame, name: str, style: dict[str, object]) -> go.Scatter:
    faint = theme.translucent(str(style["color"]), 0.35)
    return _points(rows, name, style).update(
        error_x=marks.error_bars(rows["lost"], rows["lost_low"], rows["lost_high"], faint),
        error_y=marks.error_bars(rows["value"], rows["low"], rows["high"], faint),
    )


def _hover(row: pd.Series) -> str:
    dose = "" if pd.isna(row["alpha"]) else f", α {signed(row['alpha'])}"
    return (
        f"<b>{plain(row['series'], frame.HOVER_LENGTH)}{dose}</b>"
        f"<br>score {scales.described(row['value'], row['low'], row['high'], 'share')}"
        f"<br>lost {scales.described(row['lost'], row['lost_low'], row['lost_high'], 'points')}"
    )
