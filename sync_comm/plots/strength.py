"""The depth × strength grid, coloured by success."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent
from intent_interp.plots import grid, marks, theme

from . import success

_GAMMA = "\N{GREEK SMALL LETTER GAMMA}"


def depth_by_strength(
    scan: pd.DataFrame, *, selected: tuple[float, float] | None, title: str, subtitle: str = ""
) -> go.Figure:
    """Success at each depth and strength, with the `selected` pair outlined.

    `scan` has ``depth, layer, gamma, success, low, high, validity``. Cells with under 90% valid
    answers are hatched and take no colour. Cells that were not tried are blank.
    """
    if scan.empty:
        raise ValueError("The scan has no rows to draw.")
    layers = scan.groupby("depth")["layer"].first()
    depths, gammas = layers.index.tolist(), sorted(set(scan["gamma"]))
    cells = scan.reset_index(drop=True)
    valid = success.is_valid(cells)
    cells = cells.assign(
        row=cells["depth"].map(depths.index),
        column=cells["gamma"].map(gammas.index),
        z=cells["success"].where(valid),
        label=cells["success"].map(percent),
        hover=[
            success.hover(f"{success.depth_name(row)}, {_GAMMA} = {row.gamma:.3g}", row)
            for row in cells.itertuples()
        ],
    )
    figure = grid.new_figure(
        cells,
        grid.share_scale(success.TITLE),
        [] if valid.all() else [grid.hatching(cells[~valid], success.UNUSABLE, "x")],
        x=(f"Write strength {_GAMMA}", [f"{gamma:.3g}" for gamma in gammas]),
        y=(success.DEPTH_TITLE, [f"{depth:.3g} ({layer:g})" for depth, layer in layers.items()]),
        title=title,
        subtitle=subtitle,
    )
    if selected is not None:
        _add_outline(figure, cells, *selected)
    return figure


def _add_outline(figure: go.Figure, cells: pd.DataFrame, depth: float, gamma: float) -> None:
    chosen = cells[np.isclose(cells["depth"], depth) & np.isclose(cells["gamma"], gamma)]
    if chosen.empty:
        raise ValueError(f"The selected depth {depth} and gamma {gamma} are not in the scan.")
    x, y = chosen[["column", "row"]].iloc[0]
    # The best cell is the darkest, so the ink needs a white edge to show against it.
    for name, colour, width in [("edge", "white", 7), ("selected", theme.INK, 2.5)]:
        figure.add_shape(
            name=name,
            type="rect",
            x0=x - 0.5,
            x1=x + 0.5,
            y0=y - 0.5,
            y1=y + 0.5,
            line={"color": colour, "width": width},
            opacity=1,
        )
    # Shapes are clipped to the axes, which would thin the outline of an outer cell.
    for axis, spare in [(figure.layout.xaxis, 0.02), (figure.layout.yaxis, 0.05)]:
        axis.range = (axis.range[0] - spare, axis.range[1] + spare)
    style = {"symbol": "square-open", "size": 13, "color": theme.INK, "line": {"width": 2}}
    figure.add_trace(marks.key(f"selected:<br>depth {depth:.3g}, {_GAMMA} = {gamma:.3g}", style))
