"""One prompt's logit lens: what each layer would predict after each token."""

import pandas as pd
import plotly.graph_objects as go

from . import frame, grid, scales, theme
from .panel import require
from .text import escape, visible, wrap

_GUTTER, _GRID_WIDTH, _WIDEST_CELL = 100, 696, 130  # in pixels
_LABEL_LENGTH = 16  # of an input token
_SMALLEST = 8  # a prediction that would have to be set smaller is cut short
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
    cell_width = min(_GRID_WIDTH // len(inputs), _WIDEST_CELL)
    row_height = min(36, max(19, 520 // len(layers)))
    height = max(row_height * len(layers), 140)
    labels = ["".join(wrap(token, _LABEL_LENGTH, max_lines=1)) for token in inputs]
    ticks, footroom = grid.column_ticks(labels, cell_width)
    right = _GUTTER + _GRID_WIDTH - cell_width * len(inputs)
    figure = frame.new_figure(title, subtitle, height, footroom=footroom, right=right)
    colours = grid.share_scale("Probability")
    colours["colorbar"] |= {"x": 1, "len": min(height, grid.BAR_LENGTH)}
    cells["label"] = _predictions(cells, cell_width)
    words = grid.printed(
        cells, cells["z"] > grid.DARK, (cell_width, row_height), name="predictions"
    )
    words.update(textfont_size=theme.SMALL_SIZE if cell_width >= 60 else theme.SMALL_SIZE - 2)
    figure.add_traces([grid.colours(cells, colours), words])
    figure.update_layout(
        xaxis=grid.axis("Input token", ticks),
        yaxis=grid.axis("Layer", [str(layer) for layer in layers]),
        barmode="overlay",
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


def _predictions(cells: pd.DataFrame, cell_width: int) -> list[str]:
    length = max(int(cell_width / (frame.LETTER_WIDTH * _SMALLEST)), 2)
    words = ["n/a" if pd.isna(p) else visible(w) for w, p in cells[["prediction", "z"]].to_numpy()]
    return [escape(word if len(word) <= length else word[: length - 1] + "…") for word in words]
