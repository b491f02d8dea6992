"""Repeats the probes and lenses: `python figures/scripts/run_probes.py NAME...`.

Models run in bfloat16, for speed.
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import intent_interp as ii
from intent_interp.study import fitting_rows

SAVED = Path(__file__).parents[1] / "runs"
WORK = Path(__file__).parents[2] / "results"
SMOL = "HuggingFaceTB/SmolLM2-"
SAVING = {"run_folder": WORK / "probes-work"}
INTENT = ii.load_stimuli("recognize-evaluate")
SETS = [
    *(f"recognize-evaluate{end}" for end in ("", "-leaked", "-requested", "-inferred", "-free")),
    *("intent-valence", "vent-solve", "support-help"),
]


@cache
def model():
    return ii.load_model(f"{SMOL}1.7B-Instruct", dtype="bfloat16")


def direction():
    third = INTENT.take(fitting_rows(INTENT, 0))
    return ii.fit_direction(ii.collect(model(), third), toward="recognize")


def probe_transfer(source, target):
    return ii.transfer_probe(model(), ii.load_stimuli(source), ii.load_stimuli(target), **SAVING)


RUNS = {
    "lens-tokens": lambda: ii.logit_lens(model(), INTENT.texts[0], positions="all"),
    "direction-tokens": lambda: ii.direction_tokens(model(), direction(), 21),
    "stimulus-sets": lambda: ii.compare_stimuli(model(), SETS, **SAVING),
    "transfer-free": lambda: probe_transfer(INTENT, "recognize-evaluate-free"),
    "transfer-inferred": lambda: probe_transfer(INTENT, "recognize-evaluate-inferred"),
    "transfer-valence": lambda: probe_transfer("intent-valence-warm", "intent-valence-neutral"),
    "models": lambda: ii.compare_models(
        [f"{SMOL}{size}{end}" for size in ("135M", "360M", "1.7B") for end in ("-Instruct", "")],
        INTENT,
        steer=False,
        loading={"dtype": "bfloat16"},
        **SAVING,
    ),
}

warnings.filterwarnings("ignore", "The settings differ")  # The runs share one folder.
for name in sys.argv[1:] or RUNS:
    result = RUNS[name]()
    result.save(SAVED / name)
    print(f"{name}: {result.verdict}", flush=True)
