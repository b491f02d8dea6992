"""What the steering figures share: the measure drawn, the baseline and a series of settings."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent

from . import frame, marks, theme
from .hover import setting_hovers
from .text import plain

INCOHERENT = "incoherent"
DOSE_TITLE = "Dose α"


def is_scored(settings: pd.DataFrame) -> bool:
    """Whether the sweep had a scorer."""
    return "score" in settings.columns


def measure_title(settings: pd.DataFrame) -> str:
    """What the drawn share is a share of."""
    return "Replies with the wanted behaviour" if is_scored(settings) else "Coherent replies"


def drawable(settings: pd.DataFrame, replies: pd.DataFrame) -> pd.DataFrame:
    """The settings in order, with the measure as ``y, y_low, y_high`` and a ``hover`` text."""
    scored, unscored = ("score", "low", "high"), ("coherent", "coherent_low", "coherent_high")
    value, low, high = scored if is_scored(settings) else unscored
    rows = settings.sort_values(["layer", "alpha"], ignore_index=True)
    return rows.assign(
        y=rows[value], y_low=rows[low], y_high=rows[high], hover=setting_hovers(rows, replies)
    )


def baseline_traces(rows: pd.DataFrame, span: frame.Span) -> list[go.Scatter]:
    """The unsteered level and its interval, across the whole axis."""
    row = rows[rows["alpha"] == 0].iloc[0]
    name = f"unsteered, {percent(row['y'])}"
    if row["flag"] == INCOHERENT:
        name += f"<br>({INCOHERENT})"
    fill = theme.translucent(theme.GREY, 0.18)
    low, high = [row["y_low"]] * 2, [row["y_high"]] * 2
    return [
        marks.band(span, low, high, fill, name="its 95% interval", legendrank=1002),
        marks.level(
            row["y"], span, theme.MUTED, "solid", name=name, hovertext=row["hover"], legendrank=1001
        ),
    ]


def series_traces(
    rows: pd.DataFrame, name: str, colour: str, symbol: str, size: int
) -> list[go.Scatter]:
    """One line through rows that have an ``x``. It breaks at unusable settings, drawn apart."""
    steered = rows["alpha"] != 0
    # The baseline anchors a line but has its own mark, so it gets no marker or bar here.
    line = _points(
        rows.assign(
            y=rows["y"].where(rows["usable"]),
            y_low=rows["y_low"].where(steered),
            y_high=rows["y_high"].where(steered),
        ),
        marks.marker(symbol, colour, size) | {"opacity": steered.astype(float).tolist()},
        colour,
    )
    line.update(mode="lines+markers", line={"color": colour, "width": 2}, name=name)
    faint = theme.translucent(colour, 0.4)
    unusable = [
        _points(group, _flag_marker(str(flag), symbol, colour, size), faint).update(
            name=f"{name}: {flag_name(str(flag))}", showlegend=False
        )
        for flag, group in rows[steered & ~rows["usable"]].groupby("flag")
    ]
    return [trace.update(legendgroup=name) for trace in [*unusable, line]]


def flags_in(rows: pd.DataFrame) -> list[str]:
    """The reasons for which steered settings are unusable."""
    return sorted(set(rows.loc[(rows["alpha"] != 0) & ~rows["usable"], "flag"]))


def flag_name(flag: str) -> str:
    """A legend's words for a flag."""
    return plain(f"unusable: {flag}", frame.KEY_LENGTH)


def flag_keys(rows: pd.DataFrame, symbol: str) -> list[go.Scatter]:
    """A legend entry for each kind of unusable setting that is drawn."""
    return [
        marks.key(flag_name(flag), _flag_marker(flag, symbol, theme.MUTED, 10), legendrank=1010)
        for flag in flags_in(rows)
    ]


def _flag_marker(flag: str, symbol: str, colour: str, size: int) -> dict[str, Any]:
    if flag == INCOHERENT:
        return marks.marker("x-thin", colour, 8, hollow=True)
    return marks.marker(symbol, colour, size, hollow=True)


def _points(rows: pd.DataFrame, marker: dict[str, Any], bar_colour: str) -> go.Scatter:
    return go.Scatter(
        x=rows["x"].tolist(),
        y=rows["y"].tolist(),
        mode="markers",
        marker=marker,
        error_y=marks.error_bars(rows["y"], rows["y_low"], rows["y_high"], bar_colour),
        hovertext=rows["hover"].tolist(),
        hoverinfo="text",
    )
