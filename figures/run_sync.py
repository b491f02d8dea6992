"""Runs the SYNC experiments saved in this folder: `python figures/run_sync.py NAME...`."""

import sys
import warnings
from functools import partial
from pathlib import Path

import intent_interp as ii
import sync_comm as sc

HERE = Path(__file__).parent
INVENTORY = sc.Inventory.default()
DEVELOPMENT, CONFIRMATION = sc.load_scenes("development", 24), sc.load_scenes("confirmation", 144)
DEPTHS = [0.1, 0.2, 0.35, 0.5, 0.8]
# The best cell of "sync-depth".
DEPTH, GAMMA = 0.1, 2.0

receiver = sc.Receiver(
    ii.load_model("HuggingFaceTB/SmolLM2-1.7B-Instruct"), INVENTORY, depth=DEPTH, gamma=GAMMA
)
sender = sc.Sender(ii.load_model("openai-community/gpt2"), INVENTORY)
confirm = partial(sc.evaluate, receiver, CONFIRMATION)
RUNS = {
    "sync-depth": partial(sc.scan_depths, receiver, DEVELOPMENT, depths=DEPTHS),
    "sync-binding": partial(sc.binding_probe, receiver, DEPTHS, n_pairs=48),
    "sync-routes": partial(
        confirm, routes=["write", "band", "text", "reassigned", "other-world", "none"]
    ),
    "sync-senders": partial(sc.score_senders, sender, CONFIRMATION),
    "sync-gpt2": partial(confirm, sender=sender, routes=["write", "text", "reassigned"]),
}

# The runs share one folder, so that a message that the sender got right is answered only once.
warnings.filterwarnings("ignore", "The settings differ")
for name in sys.argv[1:]:
    result = RUNS[name](run_folder=HERE.parent / "results" / "sync-work")
    result.save(HERE / name)
    print(f"{name}: {result!r}\n{result.table.round(3).to_string()}", flush=True)
