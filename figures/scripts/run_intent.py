"""Repeats the steering runs: `python figures/scripts/run_intent.py NAME...`."""

import sys
import warnings
from functools import cache
from pathlib import Path

import pandas as pd

import intent_interp as ii

SAVED = Path(__file__).parents[1] / "runs"
WORK = Path(__file__).parents[2] / "results"
MODELS = {"360m": "SmolLM2-360M-Instruct", "1.7b": "SmolLM2-1.7B-Instruct", "3b": "SmolLM3-3B"}
SETS = {"intent": "recognize-evaluate-implied", "language": "reply-language"}
IN_FLOAT32 = ("intent-360m", "intent-1.7b")
# As docs/protocol.md fixes them.
CONTROLS = {
    "specificity": (ii.specificity, {"n_prompts": 16, "n_random": 20, "n_shuffled": 3}),
    "opener": (ii.opener_control, {"n_prompts": 24}),
    "prompting": (ii.prompt_or_steer, {"n_prompts": 48, "n_seeds": 0}),
}


@cache
def model(size, dtype):
    return ii.load_model(f"HuggingFaceTB/{MODELS[size]}", dtype=dtype)


def scorer():
    replies = pd.read_parquet(SAVED / "ratings" / "replies.parquet")
    sheets = {f"model rater {n}": SAVED / "ratings" / f"acknowledges-{n}.csv" for n in (1, 2, 3)}
    return ii.rater_agreement(
        replies, sheets, scorers={"honors_recognize": ii.scoring.honors_recognize}
    )


def run(name):
    """A name is a set and a size, such as "intent-3b", and then any control of that run."""
    if name == "scorer":
        return scorer()
    concept, size, *control = name.split("-")
    dtype = "float32" if name in IN_FLOAT32 else "bfloat16"
    given = model(size, dtype), ii.load_stimuli(SETS[concept])
    saving = {"run_folder": WORK / f"{concept}-{size}-work"}
    if not control:
        return ii.localize(*given, **saving)
    function, sizes = CONTROLS[control[0]]
    return function(*given, of=ii.load(SAVED / f"{concept}-{size}"), **sizes, **saving)


warnings.filterwarnings("ignore", "The settings differ")  # A run and its controls share a folder.
for name in sys.argv[1:]:
    result = run(name)
    result.save(SAVED / name)
    print(f"{name}: {result.verdict}", flush=True)
