"""A horizontal axis of relative depth, whose ticks also give the block."""

import math
from typing import Any

import pandas as pd

from intent_interp.plots import frame

from .success import DEPTH_TITLE

FOOTROOM = 18  # for the ticks' second line
_MOST_TICKS = 12  # Plotly thins out only the ticks that it picks itself


def depth_axis(tables: list[pd.DataFrame], selected: float | None) -> dict[str, Any]:
    """A tick at each depth that was tried, less those whose labels would touch."""
    layers = pd.concat([table[["depth", "layer"]] for table in tables]).groupby("depth").first()
    labels = {
        depth: (f"{depth:.3g}", f"({layer:g})")
        for depth, layer in zip(layers.index, layers["layer"], strict=True)
    }
    span = frame.span_of([*labels, *([] if selected is None else [selected])], least=0.03)
    ticks = _spaced(list(labels), (span[1] - span[0]) / _MOST_TICKS)
    return {
        "title": {"text": DEPTH_TITLE},
        "range": span,
        "tickvals": ticks,
        "ticktext": ["<br>".join(labels[tick]) for tick in ticks],
        "tickangle": 0,
    }


def _spaced(depths: list[float], least: float) -> list[float]:
    kept, last = [], -math.inf
    for depth in depths:
        if depth - last >= least:
            kept.append(last := depth)
    return kept
