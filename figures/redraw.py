"""Redraws every PNG in this folder from the saved result beside it. Needs Chrome or Chromium."""

from pathlib import Path

import plotly.io

import sync_comm as sc

HERE = Path(__file__).parent
saved = {path.parent.name: sc.load(path.parent) for path in HERE.glob("*/result.json")}
figures = {
    "recognize-evaluate": saved["recognize-evaluate"].plot(),
    "recognize-evaluate-probe": saved["recognize-evaluate"].plot("probe"),
    "reply-language": saved["reply-language"].plot(),
    "reply-language-dose": saved["reply-language"].plot("dose"),
    "reply-language-heatmap": saved["reply-language"].plot("heatmap"),
    "sync-depth": saved["sync-depth"].plot(probe=saved["sync-binding"]),
    "sync-depth-heatmap": saved["sync-depth"].plot("heatmap"),
    "sync-routes": saved["sync-routes"].plot(),
    "sync-gpt2": saved["sync-gpt2"].plot(),
    "sync-senders": saved["sync-senders"].plot(),
}
audit = saved["audit"]
figures["audit"] = audit.plot()
for name, finding in audit.findings.items():
    figures[f"audit-{name.lower().replace(' ', '-')}"] = finding.plot()
figures |= {name: result.plot() for name, result in saved.items() if name not in figures}
del figures["sync-binding"]  # It is part of sync-depth.
plotly.io.write_images(
    list(figures.values()),
    [HERE / f"{name}.png" for name in figures],
    width=[figure.layout.width for figure in figures.values()],
    height=[figure.layout.height for figure in figures.values()],
    scale=2,
)
