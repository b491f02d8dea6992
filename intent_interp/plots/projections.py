"""Texts set token by token, each on the colour of its projection or probability."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent

from . import frame, grid, theme
from .panel import require
from .text import escape, is_wide, signed, visible, wrap

_SIZE, _LINE, _PADDING = 14, 26, 4  # pixels
_BETWEEN_TEXTS = 0.6  # lines
_LEAST_HEIGHT = 170
_LINE_LENGTH = 66  # characters


def coloured_tokens(
    table: pd.DataFrame, *, value: str = "projection", title: str, subtitle: str = ""
) -> go.Figure:
    """`table` has ``text, position, token`` and the `value`, which may also be ``probability``.

    A projection is coloured by the column ``relative``, where a NaN is left uncoloured.
    """
    is_share = value == "probability"
    require(table, "text", "position", "token", value, *([] if is_share else ["relative"]))
    rows = table.assign(label=table["token"].map(_label))
    rows["width"] = rows["label"].map(_width)
    rows[["x", "y"]] = list(_flowed(rows))
    height = max(round((rows["y"].max() + 1) * _LINE), _LEAST_HEIGHT)
    if is_share:
        colours, middle, reach = rows[value], 0.5, 0.5
        bar = frame.colour_bar("Probability", _LEAST_HEIGHT, tickformat=".0%")
    else:
        colours, middle, reach = rows["relative"].fillna(0), 0, _limit(rows["relative"])
        bar = frame.colour_bar("Projection, less<br>the median", _LEAST_HEIGHT)
    is_dark = (colours - middle).abs() > grid.DARK * reach
    figure = frame.new_figure(title, subtitle, height)
    figure.add_bar(
        x=(rows["width"] - 1).tolist(),
        base=rows["x"].tolist(),
        y=rows["y"].tolist(),
        orientation="h",
        width=0.86,
        marker={
            "color": colours.tolist(),
            "colorscale": theme.DIVERGING,
            "cmin": middle - reach,
            "cmax": middle + reach,
            "colorbar": bar,
        },
        hovertext=[
            f"<b>{escape(visible(row['token']))}</b><br>text {row['text']}, token {row['position']}"
            f"<br>{value} {(percent if is_share else signed)(row[value])}"
            for row in rows.to_dict("records")
        ],
        hoverinfo="text",
    )
    figure.add_scatter(
        x=(rows["x"] + rows["width"] / 2).tolist(),
        y=rows["y"].tolist(),
        text=rows["label"].map(escape).tolist(),
        mode="text",
        textfont={
            "family": theme.MONOSPACE,
            "size": _SIZE,
            "color": ["white" if dark else theme.INK for dark in is_dark],
        },
        hoverinfo="skip",
    )
    return figure.update_layout(
        barmode="overlay",
        showlegend=False,
        xaxis={"visible": False, "range": (0, frame.PLOT_WIDTH)},
        yaxis={"visible": False, "range": (height / _LINE - 0.5, -0.5)},
    )


def strengths(values: pd.Series) -> pd.Series:
    """From −1 to 1."""
    return values.fillna(0) / _limit(values)


def _limit(values: pd.Series) -> float:
    return float(values.fillna(0).abs().max()) or 1.0


def _label(token: str) -> str:
    return "".join(wrap(visible(token.strip(" ") or token), _LINE_LENGTH, max_lines=1))


def _width(label: str) -> float:
    """Tokens are monospaced, so that their boxes fit them on every machine."""
    columns = len(label) + sum(map(is_wide, label))
    return columns * frame.LETTER_WIDTH * _SIZE + 2 * _PADDING


def _flowed(rows: pd.DataFrame) -> Iterator[tuple[float, float]]:
    """Each token's left edge in pixels, and its line."""
    line = 0.0
    for _, tokens in rows.groupby("text", sort=False):
        left, has_ended = 0.0, False
        for token, width in zip(tokens["token"], tokens["width"], strict=True):
            if has_ended or (left and left + width > frame.PLOT_WIDTH):
                left, line = 0.0, line + 1
            yield left, line
            left, has_ended = left + width, token.endswith("\n")
        line += 1 + _BETWEEN_TEXTS
