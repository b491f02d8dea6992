"""Compares layouts on development scenes: `python figures/scripts/choose_layout.py 1.7b`, or `3b`.

Every candidate is tried from text, and the best two also with a write at depth 0.1.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

import intent_interp as ii
import sync_comm as sc

SAVED = Path(__file__).parents[1] / "runs"
MODELS = {"1.7b": ("SmolLM2-1.7B-Instruct", "float32"), "3b": ("SmolLM3-3B", "bfloat16")}
LINES = {
    "sentence, name last": ("The {slots} object is {name}.\n", " "),
    "sentence, name first": ("{name} is {slots}.\n", " and "),
    "name first": ("{name}: {slots}\n", ", "),
    "name last": ("{slots}: {name}\n", ", "),
}
CANDIDATES = {
    name: replace(sc.Layout.named("compact"), line=line, separator=separator)
    for name, (line, separator) in LINES.items()
} | {"paper": sc.Layout.named("paper")}

size = sys.argv[1]
model_name, dtype = MODELS[size]
model = ii.load_model(f"HuggingFaceTB/{model_name}", dtype=dtype)
scenes = sc.load_scenes("development", 24)


def success(name: str, route: str) -> float:
    receiver = sc.Receiver(model, sc.Inventory.default(), depth=0.1, layout=CANDIDATES[name])
    return sc.evaluate(receiver, scenes, routes=route).table["success"].item()


table = pd.DataFrame({"text": {name: success(name, "text") for name in CANDIDATES}})
table["write"] = pd.Series(
    {name: success(name, "write") for name in table["text"].nlargest(2).index}
)
table.round(3).to_csv(SAVED / f"sync-layouts-{size}.csv", index_label="layout")
print(table)
