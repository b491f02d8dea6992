"""Redraws every PNG in this folder from the saved result beside it. Needs Chrome or Chromium."""

from pathlib import Path

import plotly.io

import intent_interp as ii

HERE = Path(__file__).parent
# Each PNG's saved result, and the kind of plot.
FIGURES = {
    "recognize-evaluate": ("recognize-evaluate", "depth"),
    "recognize-evaluate-probe": ("recognize-evaluate", "probe"),
    "reply-language": ("reply-language", "depth"),
    "reply-language-dose": ("reply-language", "dose"),
    "reply-language-heatmap": ("reply-language", "heatmap"),
}

figures = [ii.load(HERE / folder).plot(kind) for folder, kind in FIGURES.values()]
plotly.io.write_images(
    figures,
    [HERE / f"{name}.png" for name in FIGURES],
    width=[figure.layout.width for figure in figures],
    height=[figure.layout.height for figure in figures],
    scale=2,
)
