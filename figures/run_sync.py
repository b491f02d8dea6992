"""Runs the SYNC experiments saved in this folder: `python figures/run_sync.py NAME...`."""

import sys
from functools import cache
from pathlib import Path

import intent_interp as ii
import sync_comm as sc

INVENTORY = sc.Inventory.default()
DEVELOPMENT, CONFIRMATION = sc.load_scenes("development", 24), sc.load_scenes("confirmation", 144)
# Chosen from the scan of the development scenes.
DEPTH, GAMMA = 0.1, 1.0


@cache
def receiver(dtype: str) -> sc.Receiver:
    model = ii.load_model("HuggingFaceTB/SmolLM2-1.7B-Instruct", dtype=dtype)
    return sc.Receiver(model, INVENTORY, depth=DEPTH, gamma=GAMMA)


@cache
def sender() -> sc.Sender:
    return sc.Sender(ii.load_model("openai-community/gpt2"), INVENTORY)


RUNS = {
    "sync-depth": lambda: sc.scan_depths(receiver("bfloat16"), DEVELOPMENT),
    "sync-binding": lambda: sc.binding_probe(
        receiver("bfloat16"), [0.1, 0.2, 0.35, 0.5, 0.65, 0.8]
    ),
    "sync-routes": lambda: sc.evaluate(receiver("float32"), CONFIRMATION),
    "sync-senders": lambda: sc.score_senders(sender(), CONFIRMATION),
    "sync-gpt2": lambda: sc.evaluate(
        receiver("float32"), CONFIRMATION, sender=sender(), routes=["write", "reassigned"]
    ),
}

for name in sys.argv[1:]:
    result = RUNS[name]()
    result.save(Path(__file__).parent / name)
    print(f"{name}: {result!r}\n{result.table.round(3).to_string()}", flush=True)
