"""Redraws every PNG from its saved run. Needs Chrome or Chromium."""

from pathlib import Path

import plotly.graph_objects as go
import plotly.io

import sync_comm as sc

FIGURES = Path(__file__).parents[1]


def saved_figures() -> dict[str, go.Figure]:
    """Each figure by the name of its PNG."""
    saved = {path.parent.name: sc.load(path.parent) for path in FIGURES.glob("runs/*/result.json")}
    figures = {
        "intent-360m-heatmap": saved["intent-360m"].plot("heatmap"),
        "intent-3b-length": saved["intent-3b"].plot("length"),
        "intent-map-curves": saved["intent-map"].plot("curves"),
        "sync-depth": saved["sync-depth"].plot(probe=saved.pop("sync-binding")),
        "sync-3b-depth": saved["sync-3b-depth"].plot(probe=saved.pop("sync-3b-binding")),
        "sync-depth-heatmap": saved["sync-depth"].plot("heatmap"),
    }
    return figures | {name: result.plot() for name, result in saved.items() if name not in figures}


if __name__ == "__main__":
    figures = saved_figures()
    plotly.io.write_images(
        list(figures.values()),
        [FIGURES / f"{name}.png" for name in figures],
        width=[figure.layout.width for figure in figures.values()],
        height=[figure.layout.height for figure in figures.values()],
        scale=2,
    )
