"""How well each sender picks its words, apart from any receiver."""

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent
from intent_interp.plots import escape, forest, frame, marks, theme, with_interval

_MEASURES = {
    "recall": ("Recall", "higher is better"),
    "precision": ("Precision", "higher is better"),
    "wrong_object": ("Wrong object", "lower is better"),
}
_WORDINGS = {"literal": (theme.BLUE, "circle"), "paraphrased": (theme.PURPLE, "diamond")}
_ROW_HEIGHT = 58
_STEP = 0.34  # between a sender's wordings, in rows
_VALUE_END = 46  # pixels right of a panel
_GAP = 0.125  # between panels, as a share of the plot's width


def sender_scores(table: pd.DataFrame, *, title: str, subtitle: str = "") -> go.Figure:
    """Recall, precision and the wrong-object rate side by side, with a row per sender.

    `table` has ``sender``, ``wording`` ("literal" or "paraphrased") and ``recall, precision,
    wrong_object``, each with its ``_low`` and ``_high``. A rate that is NaN, because nothing was
    sent, has no dot and is printed as "n/a".
    """
    if unknown := set(table["wording"]) - set(_WORDINGS):
        raise ValueError(
            f"Unknown wordings {sorted(map(str, unknown))}: use one of {list(_WORDINGS)}."
        )
    senders = table["sender"].unique().tolist()
    wordings = [wording for wording in _WORDINGS if wording in set(table["wording"])]
    figure = forest.new_figure(
        [str(sender) for sender in senders],
        title,
        subtitle,
        row_height=_ROW_HEIGHT,
        right=_VALUE_END + frame.EDGE,
        axis_room=30,
    )
    steps = table["wording"].map(wordings.index) - (len(wordings) - 1) / 2
    rows = table.assign(y=table["sender"].map(senders.index) + _STEP * steps)
    for index, measure in enumerate(_MEASURES):
        xaxis = _add_panel(figure, index, measure)
        for wording in wordings:
            _add_series(figure, rows[rows["wording"] == wording], measure, wording, xaxis)
    for wording in wordings:
        colour, symbol = _WORDINGS[wording]
        style = marks.marker(symbol, colour, 9)
        figure.add_trace(marks.key(f"{wording} descriptions", style, legendgroup=wording))
    for row in range(1, len(senders)):
        _add_rule(figure, row - 0.5)
    return figure


def _add_panel(figure: go.Figure, index: int, measure: str) -> str:
    """Lay out a measure's panel, and return the name of its axis."""
    pitch = (1 + _GAP) / len(_MEASURES)
    domain = (index * pitch, min((index + 1) * pitch - _GAP, 1))
    number = str(index + 1) if index else ""
    axis = forest.share_axis([0, 0.5, 1], spare=0.05) | {"domain": domain, "anchor": "y"}
    figure.update_layout({f"xaxis{number}": axis})
    forest.add_heading(figure, *_MEASURES[measure], x=0.5, xref=f"x{number}", xanchor="center")
    return f"x{number}"


def _add_series(
    figure: go.Figure, rows: pd.DataFrame, measure: str, wording: str, xaxis: str
) -> None:
    colour, symbol = _WORDINGS[wording]
    rows = rows.assign(x=rows[measure], low=rows[f"{measure}_low"], high=rows[f"{measure}_high"])
    rows["hover"] = [
        f"<b>{escape(str(row['sender']))}</b>, {wording}<br>{_MEASURES[measure][0].lower()} "
        + with_interval(row["x"], row["low"], row["high"])
        for row in rows.to_dict("records")
    ]
    dots = forest.dots(rows, marks.marker(symbol, colour, 9), name=f"{measure}: {wording}")
    figure.add_trace(dots.update(xaxis=xaxis, legendgroup=wording, showlegend=False))
    place = forest.beside(xaxis, _VALUE_END)
    for share, y in zip(rows["x"], rows["y"], strict=True):
        forest.add_value(figure, dots.name, percent(share), y, colour, **place)


def _add_rule(figure: go.Figure, y: float) -> None:
    """A line across all panels, which carries the eye from a sender's name to its last dot."""
    figure.add_shape(
        type="line",
        x0=-1,  # past both edges, wherever the margins fall
        x1=2,
        xref="paper",
        y0=y,
        y1=y,
        line={"color": theme.HATCH, "width": 0.6},
    )
