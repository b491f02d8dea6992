"""The page that a figure is drawn on: heading, plot area, axes and a gutter for legends.

A figure has a fixed size, so that the notebook and the PNG agree. Within it Plotly widens the
margins to hold what the browser measures. It neither wraps text nor makes a figure taller, so text
is wrapped at lengths that fit in DejaVu Sans, a wide fallback, and each line adds to the height.
"""

from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from . import theme
from .text import length, plain

WIDTH = 880
LEFT, RIGHT, BOTTOM, EDGE = 84, 222, 62, 16  # the least margins
PLOT_WIDTH = WIDTH - LEFT - RIGHT
GUTTER_X = 1.025
LINE_HEIGHT = 1.3  # Plotly's, in ems
LETTER_WIDTH = 0.6  # in ems: a monospaced font's, and more than the mean of a wide one
# The longest lines, in characters.
TITLE_LENGTH = 68
SUBTITLE_LENGTH = 102
AXIS_LENGTH = HOVER_LENGTH = 64
KEY_LENGTH = 28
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
    heading = plain(title, TITLE_LENGTH) or " "  # a subtitle hangs from its title
    standfirst = _standfirst(subtitle)
    # The title's own automargin misplaces a title of several lines.
    words = height_of(heading, theme.TITLE_SIZE) + height_of(standfirst, theme.TEXT_SIZE)
    top, bottom = EDGE + words + 22 + headroom, BOTTOM + footroom
    layout = {
        "template": theme.template(),
        "width": WIDTH,
        "height": top + plot_height + bottom,
        "margin": {"l": left, "r": right, "t": top, "b": bottom},
        "showlegend": True,
        "legend": legend(),
        "title": {
            "text": heading,
            "font": {"size": theme.TITLE_SIZE, "weight": "bold"},
            "subtitle": {
                "text": standfirst,
                "font": {"size": theme.TEXT_SIZE, "color": theme.MUTED, "weight": "normal"},
            },
            "x": 0,
            "xanchor": "left",
            "y": 1,
            "yanchor": "top",
            # Plotly anchors one line by its top, but several by the first one's baseline.
            "pad": {"l": EDGE, "t": EDGE + theme.TITLE_SIZE * 0.7 * ("<br>" in heading)},
        },
    }
    return go.Figure(layout=layout)


def without_subtitle(figure: go.Figure, subtitle: str) -> go.Figure:
    """A shorter copy of a figure that has this subtitle, for a page that prints it already."""
    standfirst = _standfirst(subtitle)
    if not standfirst or figure.layout.title.subtitle.text != standfirst:
        return figure
    saved = height_of(standfirst, theme.TEXT_SIZE)
    return go.Figure(figure).update_layout(
        title_subtitle_text="",
        height=figure.layout.height - saved,
        margin_t=figure.layout.margin.t - saved,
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


def legend_under_bar() -> dict[str, Any]:
    """A legend at the foot of the gutter, whose top holds a colour bar."""
    return legend() | {"y": 0, "yanchor": "bottom"}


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
        "nticks": 7,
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
    """About how much of a horizontal axis one pixel covers."""
    return (span[1] - span[0]) / PLOT_WIDTH


def layer_axis(layers: list[int]) -> dict[str, Any]:
    """A horizontal axis that has ticks at whole layers only, and none past the last."""
    first, last = min(layers), max(layers)
    spare = 0.5 if last - first < 14 else 0.9
    ticks = {"dtick": 1} if last - first < 14 else {"nticks": 16}
    return {"title": {"text": "Layer"}, "range": (first - spare, last + spare), **ticks}


def share_axis(title: str, bottom: float = -0.04) -> dict[str, Any]:
    """A vertical axis up to 100%, with room for markers that sit on either end."""
    return {
        "title": {"text": title},
        "range": (bottom, 1.05),
        "tickvals": SHARE_TICKS,
        "tickformat": ".0%",
    }


def upright_title(words: str, height: int) -> str:
    """Users' text as the title of a vertical axis that is `height` pixels tall."""
    return plain(words, int(height / (LETTER_WIDTH * theme.TEXT_SIZE)), max_lines=4)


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
    return (
        round((markup.removesuffix("<br>").count("<br>") + 1) * size * LINE_HEIGHT) + 4
        if markup
        else 0
    )


def room_for(texts: Iterable[str], size: int) -> int:
    """Pixels enough for the longest unescaped text, where Plotly makes no room by itself."""
    return round(max(map(length, texts), default=0) * size * LETTER_WIDTH)


def _standfirst(subtitle: str) -> str:
    words = plain(subtitle, SUBTITLE_LENGTH)
    # Plotly sets a subtitle with no line break lower than one with. The break leaves no gap.
    return words and f"{words}<br>"
