"""Stimuli as points in a plane, with their texts on hover."""

import pandas as pd
import plotly.graph_objects as go

from . import frame, marks
from .panel import require
from .text import plain

_HEIGHT = 440
_MANY = 300  # more points than this are drawn smaller


def scatter(
    table: pd.DataFrame, *, axes: tuple[str, str], title: str, subtitle: str = ""
) -> go.Figure:
    """`table` has ``x, y, label, text``, and optionally ``response``. Both axes have one scale."""
    require(table, "x", "y", "label", "text")
    figure, size = frame.new_figure(title, subtitle, _HEIGHT), 6 if len(table) > _MANY else 8
    for index, (label, own) in enumerate(table.groupby("label", sort=False)):
        name = plain(str(label), frame.KEY_LENGTH, max_lines=1)
        texts = own.filter(["text", "response"]).map(plain, width=frame.HOVER_LENGTH, max_lines=5)
        figure.add_scatter(
            x=own["x"].tolist(),
            y=own["y"].tolist(),
            name=name,
            mode="markers",
            marker=marks.series_marker(index, size) | {"opacity": 0.7},
            hovertext=[f"<b>{name}</b><br>" + "<br><br>".join(each) for each in texts.to_numpy()],
            hoverinfo="text",
        )
    return figure.update_layout(
        xaxis={"title": {"text": axes[0]}, "showgrid": True},
        yaxis={"title": {"text": axes[1]}, "scaleanchor": "x"},
    )
