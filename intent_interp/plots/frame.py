"""The page that a figure is drawn on: heading, plot area, axes and a gutter for legends.

Sizes are fixed, in pixels, so that the notebook and the PNG agree and text can be wrapped ahead
of time. A longer heading makes the figure taller and leaves the plot area as it is.
"""

from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from . import theme
from .text import plain

WIDTH = 880
LEFT, RIGHT, BOTTOM, EDGE = 84, 222, 58, 16
PLOT_WIDTH = WIDTH - LEFT - RIGHT
GUTTER_X = 1 + 14 / PLOT_WIDTH
LEGEND_TEXT_WIDTH = RIGHT - 72
HOVER_WIDTH = 380
LINE_HEIGHT = 1.3  # Plotly's, in ems
SHARE_TICKS = [0, 0.25, 0.5, 0.75, 1]

Span = tuple[int | float, int | float]


def new_figure(
    title: str,
    subtitle: str,
    plot_height: int,
    *,
    headroom: int = 0,
    footroom: int = 0,
    left: int = LEFT,
    right: int = RIGHT,
) -> go.Figure:
    """An empty themed figure, with extra pixels kept free above and below the plot area."""
    # Bold letters are up to a tenth wider.
    heading = plain(title, int((WIDTH - 2 * EDGE) / 1.1), theme.TITLE_SIZE)
    standfirst = _standfirst(subtitle)
    below_title = EDGE + height_of(heading, theme.TITLE_SIZE)
    top = below_title + height_of(standfirst, theme.TEXT_SIZE) + 20 + headroom
    bottom = BOTTOM + footroom
    height = top + plot_height + bottom
    figure = go.Figure(layout={"template": theme.template(), "width": WIDTH, "height": height})
    figure.update_layout(
        margin={"l": left, "r": right, "t": top, "b": bottom, "autoexpand": False},
        showlegend=True,
        legend=legend(),
        title={
            "text": heading,
            "font": {"size": theme.TITLE_SIZE, "weight": "bold"},
            "x": EDGE / WIDTH,
            "xanchor": "left",
            "y": _title_y(height),
            "yanchor": "bottom",
        },
    )
    if standfirst:
        figure.add_annotation(
            name="subtitle",
            text=standfirst,
            font={"size": theme.TEXT_SIZE, "color": theme.MUTED},
            x=0,
            xref="paper",
            xanchor="left",
            xshift=EDGE - left - 2,
            y=1,
            yref="paper",
            yanchor="top",
            yshift=top - below_title,
        )
    return figure


def without_subtitle(figure: go.Figure, subtitle: str) -> go.Figure:
    """A shorter copy of a figure that has this subtitle, for a page that prints it already."""
    standfirst = _standfirst(subtitle)
    notes = figure.layout.annotations
    kept = [note for note in notes if (note.name, note.text) != ("subtitle", standfirst)]
    if len(kept) == len(notes):
        return figure
    saved = height_of(standfirst, theme.TEXT_SIZE)
    height = figure.layout.height - saved
    shorter = go.Figure(figure)
    shorter.layout.annotations = kept
    return shorter.update_layout(
        height=height, margin_t=figure.layout.margin.t - saved, title_y=_title_y(height)
    )


def legend(title: str = "", top: int | float = 1) -> dict[str, Any]:
    """A legend in the gutter, where it can never cover data."""
    return {
        "title": {"text": title, "font": {"size": theme.TEXT_SIZE, "weight": "bold"}},
        "font": {"size": theme.SMALL_SIZE},
        "x": GUTTER_X,
        "xanchor": "left",
        "y": top,
        "yanchor": "top",
        "traceorder": "normal",
        "bgcolor": "rgba(0,0,0,0)",
    }


def colour_bar(title: str, length: int, **options: Any) -> dict[str, Any]:
    """A colour bar at the top of the gutter, `length` pixels long."""
    return {
        # The blank line keeps the title clear of the top tick's label.
        "title": {"text": f"{title}<br>&nbsp;", "font": {"size": theme.SMALL_SIZE}},
        "tickfont": {"size": theme.SMALL_SIZE},
        "x": GUTTER_X,
        "y": 1,
        "yanchor": "top",
        "ypad": 0,
        "len": length,
        "lenmode": "pixels",
        "thickness": 14,
        "outlinewidth": 0,
        **options,
    }


def span_of(values: Iterable[int | float], least: float) -> Span:
    """An axis range around the values, with at least `least` to spare on each side."""
    ordered = sorted(map(float, values))
    spare = max(0.04 * (ordered[-1] - ordered[0]), least)
    return ordered[0] - spare, ordered[-1] + spare


def per_pixel(span: Span) -> float:
    """How much of a horizontal axis one pixel covers."""
    return (span[1] - span[0]) / PLOT_WIDTH


def layer_axis(layers: list[int]) -> dict[str, Any]:
    """A horizontal axis that has ticks at whole layers only, and none past the last."""
    span = span_of(layers, least=0.5)
    steps = (1, 2, 4, 8, 16, 32)
    step = next((step for step in steps if (span[1] - span[0]) / step <= 14), 64)
    ticks = list(range(0, max(layers) + 1, step))
    return {"title": {"text": "Layer"}, "range": span, "tickvals": ticks}


def share_axis(title: str, bottom: float = -0.04) -> dict[str, Any]:
    """A vertical axis up to 100%, with room for markers that sit on either end."""
    return {
        "title": {"text": title},
        "range": (bottom, 1.05),
        "tickvals": SHARE_TICKS,
        "tickformat": ".0%",
    }


def stacked(heights: list[int], gaps: list[int]) -> tuple[list[Span], int]:
    """The domains of panels from the top down, with gaps between them, and their whole height."""
    total = top = sum(heights) + sum(gaps)
    domains: list[Span] = []
    for height, gap in zip(heights, [*gaps, 0], strict=True):
        domains.append(((top - height) / total, top / total))
        top -= height + gap
    return domains, total


def axis_suffix(index: int) -> str:
    """Plotly calls its axes "y", "y2", "y3" and so on."""
    return str(index + 1) if index else ""


def height_of(markup: str, size: int) -> int:
    """How many pixels tall wrapped text is, with a little air."""
    return round((markup.count("<br>") + 1) * size * LINE_HEIGHT) + 4 if markup else 0


def _standfirst(subtitle: str) -> str:
    return plain(subtitle, WIDTH - 2 * EDGE, theme.TEXT_SIZE)


def _title_y(height: int) -> float:
    """The first line's baseline: the one anchor that stays put when a title wraps."""
    return 1 - (EDGE + 0.8 * theme.TITLE_SIZE) / height
