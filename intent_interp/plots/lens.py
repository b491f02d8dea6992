"""One prompt's logit lens: what each layer would predict after each token."""

import math

import pandas as pd
import plotly.graph_objects as go

from . import frame, grid, scales, theme
from .panel import require
from .text import escape, plain, visible, width_of

_LEFT, _GUTTER, _WIDEST_CELL = 62, 100, 130  # in pixels
_LABEL_WIDTH = 100  # of an input token
_LARGEST, _SMALLEST = 13, 9  # sizes of a cell's text
_HOVERED = 5


def lens_grid(tokens: pd.DataFrame, *, title: str, subtitle: str = "") -> go.Figure:
    """The top prediction at each layer and position, coloured by its probability.

    `tokens` has ``layer, position, token, rank, prediction, probability``, where ``token`` is the
    input and rank 0 is the top. The hover lists the first five ranks. A space is shown as ␣, a line
    break as ↵ and a tab as ⇥. More than 16 positions leave too little room for the text.
    """
    require(tokens, "layer", "position", "token", "rank", "prediction", "probability")
    cells = _cells(tokens)
    layers = sorted(set(cells["layer"]))
    inputs = cells.drop_duplicates("column").sort_values("column")["token"].map(visible).tolist()
    cell_width = min((frame.WIDTH - _LEFT - _GUTTER) // len(inputs), _WIDEST_CELL)
    width = cell_width * len(inputs)
    height = len(layers) * min(36, max(19, 520 // len(layers)))
    widest = min(max(width_of(token, theme.SMALL_SIZE) for token in inputs), _LABEL_WIDTH)
    upright = widest + 4 <= cell_width
    figure = frame.new_figure(
        title,
        subtitle,
        max(height, 140),
        footroom=0 if upright else math.ceil(0.72 * widest),
        left=_LEFT,
        right=frame.WIDTH - _LEFT - width,
    )
    colours = grid.share_scale("Probability")
    colours["colorbar"] |= {"x": 1 + 6 / width, "len": min(max(height, 140), grid.BAR_LENGTH)}
    figure.add_traces([grid.colours(cells, colours), _predictions(cells, cell_width)])
    labels = [plain(token, _LABEL_WIDTH, theme.SMALL_SIZE, max_lines=1) for token in inputs]
    figure.update_layout(
        xaxis=grid.axis("Input token", labels) | {"tickangle": 0 if upright else -45},
        yaxis=grid.axis("Layer", [str(layer) for layer in layers]),
    )
    return figure


def _cells(tokens: pd.DataFrame) -> pd.DataFrame:
    """The top rank's rows. Columns go by position, since a token can occur twice."""
    place = ["layer", "position"]
    ranked = tokens.sort_values([*place, "rank"]).astype({"probability": float})
    listed: dict[tuple[int, int], list[str]] = {}
    for row in ranked.groupby(place).head(_HOVERED).to_dict("records"):
        line = (
            f"{escape(visible(row['prediction']))}  {scales.printed(row['probability'], 'share')}"
        )
        listed.setdefault((row["layer"], row["position"]), []).append(line)
    cells = ranked.drop_duplicates(place).reset_index(drop=True)
    return cells.assign(
        row=cells["layer"].rank(method="dense").astype(int) - 1,
        column=cells["position"].rank(method="dense").astype(int) - 1,
        z=cells["probability"],
        hover=[
            f"<b>Layer {layer}, after {escape(visible(token))}</b> (position {position})<br>"
            + "<br>".join(listed[layer, position])
            for layer, position, token in cells[[*place, "token"]].itertuples(index=False)
        ],
    )


def _predictions(cells: pd.DataFrame, cell_width: int) -> go.Scatter:
    """A long token is set smaller before it is cut short."""
    room = cell_width - 4
    largest = _LARGEST if cell_width >= 60 else _LARGEST - 2
    words = ["n/a" if pd.isna(p) else visible(w) for w, p in cells[["prediction", "z"]].to_numpy()]
    sizes = [max(min(int(room / width_of(word, 1)), largest), _SMALLEST) for word in words]
    return go.Scatter(
        x=cells["column"].tolist(),
        y=cells["row"].tolist(),
        text=[plain(w, room, size, max_lines=1) for w, size in zip(words, sizes, strict=True)],
        name="predictions",
        mode="text",
        textfont={
            "size": sizes,
            "color": ["white" if z > grid.DARK else theme.INK for z in cells["z"]],
        },
        hoverinfo="skip",
        showlegend=False,
    )
