"""The look that every figure shares: colours, type and the Plotly template.

Hues are Okabe and Ito's, which colour-blind readers can tell apart. No meaning rests on hue alone:
each also has its own marker or dash, so the figures survive greyscale printing.
"""

from collections.abc import Iterable, Mapping
from itertools import count

import plotly.graph_objects as go
from plotly.colors import hex_to_rgb, sample_colorscale

INK = "#1c2128"
MUTED = "#565e69"
GREY = "#8b929c"
HATCH = "#aab0b9"
GRID = "#eceef1"

BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#00785a"
PURPLE = "#a8508a"

# A colour, a marker and the factor that makes that marker look as large as the circle.
SERIES = [
    (BLUE, "circle", 1.0),
    (VERMILION, "square", 0.9),
    (GREEN, "diamond", 0.95),
    (PURPLE, "triangle-up", 1.2),
    ("#e69f00", "triangle-down", 1.2),
    ("#56b4e9", "cross", 1.1),
    (INK, "star", 1.1),
    ("#7f5a2a", "hourglass", 1.0),
    (GREY, "bowtie", 1.0),
]
# In place of an index into `SERIES`, for what the others are read against.
CONTROL = -1

# The centre is not white, so that "no change" and "not tried" look different.
DIVERGING = ["#b34700", "#f0a868", "#f1f1ef", "#7db8dc", "#005a8f"]
SEQUENTIAL = ["#f1f1ef", "#7db8dc", "#005a8f"]
# Viridis from light to dark, without the yellow that is lost on white.
ORDERED = ["#a5cf34", "#44bf70", "#21918c", "#355f8d", "#440154"]

FONT = "Arial, Helvetica, 'Liberation Sans', Arimo, sans-serif"
MONOSPACE = "Menlo, Consolas, 'DejaVu Sans Mono', 'Liberation Mono', monospace"
TITLE_SIZE = 19
TEXT_SIZE = 15
SMALL_SIZE = 13
# A white outline, for text that a hatch passes behind.
HALO = ", ".join(f"{x}px {y}px 1px white" for x in (-2, 0, 2) for y in (-2, 0, 2))


def series(index: int) -> tuple[str, str, float]:
    return (MUTED, "diamond", 0.95) if index == CONTROL else SERIES[index % len(SERIES)]


def series_indices(names: Iterable[str], fixed: Mapping[str, int] | None = None) -> dict[str, int]:
    """In order of appearance, but for those `fixed`, whose indices no other gets."""
    fixed = fixed or {}
    free = (index for index in count() if index not in fixed.values())
    return {name: fixed[name] if name in fixed else next(free) for name in dict.fromkeys(names)}


def translucent(colour: str, opacity: float) -> str:
    """A hex colour with the given opacity."""
    red, green, blue = hex_to_rgb(colour)
    return f"rgba({red},{green},{blue},{opacity})"


def ordered_colours(number: int) -> list[str]:
    """Hex colours from light to dark, for series that have an order."""
    stops = [index / (number - 1) for index in range(number)] if number > 1 else [0.75]
    scale = [f"rgb{hex_to_rgb(colour)}" for colour in ORDERED]
    return [
        "#" + "".join(f"{round(255 * channel):02x}" for channel in colour)
        for colour in sample_colorscale(scale, stops, colortype="tuple")
    ]


def template() -> go.layout.Template:
    """The theme, to be set on one figure at a time."""
    axis = {
        "automargin": True,
        "showline": True,
        "linecolor": MUTED,
        "ticks": "outside",
        "ticklen": 4,
        "tickcolor": MUTED,
        "tickfont": {"size": TEXT_SIZE - 1},
        "title": {"font": {"size": TEXT_SIZE}, "standoff": 10},
        "gridcolor": GRID,
        "zeroline": False,
    }
    layout = {
        "font": {"family": FONT, "size": TEXT_SIZE, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": [BLUE, VERMILION, GREEN, PURPLE, GREY],
        "xaxis": axis | {"showgrid": False, "autotickangles": [0, -45, -90]},
        "yaxis": axis,
        "hovermode": "closest",
        "hoverlabel": {
            "align": "left",
            "bgcolor": "white",
            "bordercolor": GREY,
            "font": {"family": FONT, "size": SMALL_SIZE, "color": INK},
        },
        "annotationdefaults": {"showarrow": False, "align": "left"},
    }
    return go.layout.Template(layout=layout)
