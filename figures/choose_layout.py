"""Compares receiver layouts on development scenes, and writes `sync-layouts.csv`.

Every candidate is tried from text. The best two are then tried on twice the scenes, with a write.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

import intent_interp as ii
import sync_comm as sc

LINES = {
    "name first": ("{name}: {slots}\n", ", "),
    "name last": ("{slots}: {name}\n", ", "),
    "sentence, name first": ("{name} is {slots}.\n", " and "),
    "sentence, name last": ("The {slots} object is {name}.\n", " "),
}
CANDIDATES = {
    name: replace(sc.Layout.named("compact"), line=line, separator=separator)
    for name, (line, separator) in LINES.items()
} | {"paper": sc.Layout.named("paper")}

model = ii.load_model("HuggingFaceTB/SmolLM2-1.7B-Instruct")
rows = []


def record(name: str, n_scenes: int, routes: list[str]) -> None:
    receiver = sc.Receiver(model, sc.Inventory.default(), depth=0.1, layout=CANDIDATES[name])
    found = sc.evaluate(receiver, sc.load_scenes("development", n_scenes), routes=routes).table
    rows.append({"layout": name, "scenes": n_scenes, **found.set_index("route")["success"]})
    print(rows[-1], flush=True)
    pd.DataFrame(rows).round(3).to_csv(Path(__file__).with_name("sync-layouts.csv"), index=False)


for candidate in CANDIDATES:
    record(candidate, 24, ["text"])
for row in sorted(rows, key=lambda row: -row["text"])[:2]:
    record(row["layout"], 48, ["text", "write"])
