"""A horizontal axis of relative depth, whose ticks also give the block."""

import math
from typing import Any

import pandas as pd

from intent_interp.plots import frame, theme
from intent_interp.plots.text import width_of

from .success import DEPTH_TITLE

FOOTROOM = 18  # for the ticks' second line


def depth_axis(tables: list[pd.DataFrame], selected: float | None) -> dict[str, Any]:
    """A tick at each depth that was tried, less those whose labels would touch."""
    layers = pd.concat([table[["depth", "layer"]] for table in tables]).groupby("depth").first()
    labels = {
        depth: (f"{depth:.3g}", f"({layer:g})")
        for depth, layer in zip(layers.index, layers["layer"], strict=True)
    }
    span = frame.span_of([*labels, *([] if selected is None else [selected])], least=0.03)
    widest = max(width_of(line, theme.TEXT_SIZE - 1) for pair in labels.values() for line in pair)
    ticks = _spaced(list(labels), (widest + 4) * frame.per_pixel(span))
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
