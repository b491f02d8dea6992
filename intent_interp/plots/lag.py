"""The strip between the depth figure's panels, where the two onsets meet and the lag is drawn."""

import plotly.graph_objects as go

from . import frame, marks, theme
from .probe import COLOUR as PROBE_COLOUR
from .text import signed

_NO_DEPTH = "<b>No lag:</b> almost any layer<br>can be trained to steer"


def add_lag(
    figure: go.Figure,
    probe_onset: int | None,
    steering_onset: int | None,
    interval: tuple[int, int] | None,
    span: frame.Span,
    strip: frame.Span,
    floor: float,
    is_learned: bool = False,
) -> None:
    """Run each onset's line from its own panel to the middle of the strip, and join the two.

    `strip` and `floor`, where the lower line ends, are heights as shares of the plot area.
    """
    middle, offset = (strip[0] + strip[1]) / 2, 0.27 * (strip[1] - strip[0])
    for name, onset, colour, heights, label_y in [
        ("probe onset", probe_onset, PROBE_COLOUR, (middle, 1), middle + offset),
        ("steering onset", steering_onset, theme.BLUE, (floor, middle), middle - offset),
    ]:
        if onset is not None:
            marks.add_onset(figure, name, onset, colour, span, heights, label_y)
    figure.add_annotation(
        name="lag",
        text=_NO_DEPTH if is_learned else _caption(probe_onset, steering_onset, interval),
        font={"size": theme.SMALL_SIZE + 1},
        x=frame.GUTTER_X,
        xref="paper",
        xanchor="left",
        y=middle,
        yref="paper",
        yanchor="middle",
        bgcolor=theme.GRID,
        borderpad=5,
    )
    if probe_onset is None or steering_onset is None:
        return
    if interval is not None:
        _add_interval(figure, probe_onset + interval[0], probe_onset + interval[1], span, middle)
    _add_arrow(figure, probe_onset, steering_onset, middle)


def _caption(
    probe_onset: int | None, steering_onset: int | None, interval: tuple[int, int] | None
) -> str:
    if probe_onset is None or steering_onset is None:
        onsets = {"probe": probe_onset, "steering": steering_onset}
        missing = " or ".join(name for name, onset in onsets.items() if onset is None)
        return f"<b>Lag: not defined</b><br>no {missing} onset"
    lag = steering_onset - probe_onset
    caption = f"<b>Lag: {signed(lag)} {'layer' if abs(lag) == 1 else 'layers'}</b>"
    if interval is not None:
        caption += f"<br>95% interval {signed(interval[0])} to {signed(interval[1])}"
    return caption


def _add_interval(figure: go.Figure, start: int, end: int, span: frame.Span, y: float) -> None:
    """A bar over the places where the arrow could end."""
    figure.add_shape(
        name="lag interval",
        type="line",
        x0=max(start, span[0]),
        x1=min(end, span[1]),
        y0=y,
        y1=y,
        yref="paper",
        line={"color": theme.translucent(theme.GREY, 0.35), "width": 11},
        opacity=1,
    )


def _add_arrow(figure: go.Figure, start: int, end: int, y: float) -> None:
    place = {"x": end, "y": y, "yref": "paper", "yanchor": "middle"}
    if start == end:  # an arrow of no length
        figure.add_annotation(text="●", yshift=1, **place)
        return
    figure.add_annotation(
        name="lag arrow",
        text="",
        showarrow=True,
        ax=start,
        axref="x",
        ay=0,
        arrowhead=2,
        arrowwidth=1.8,
        arrowcolor=theme.INK,
        **place,
    )
