"""Repeats the patching runs: `python -m figures.scripts.run_patching NAME...`."""

import sys
from pathlib import Path

import intent_interp as ii
from benchmarks.indirect_objects import ANSWERS, CLEAN, CORRUPT
from intent_interp.study import fitting_rows

SAVED = Path(__file__).parents[1] / "runs"
WORK = Path(__file__).parents[2] / "results"


def gpt2():
    return ii.load_model("openai-community/gpt2")


def intent_map():
    """On the groups that `localize` fits on, so that its held-out ones stay unseen."""
    stimuli = ii.load_stimuli("recognize-evaluate-implied")
    model = ii.load_model("HuggingFaceTB/SmolLM3-3B", dtype="bfloat16")
    third = stimuli.take(fitting_rows(stimuli, 0))
    work = WORK / "intent-map-work"
    return ii.patch(model, third, n_prompts=16, run_folder=work)


RUNS = {
    "patch-heads": lambda: ii.patch(gpt2(), CLEAN, CORRUPT, answers=ANSWERS, by="head"),
    "patch-heads-estimate": lambda: ii.patch(
        gpt2(), CLEAN, CORRUPT, answers=ANSWERS, by="head", estimate=True
    ),
    "patch-tokens": lambda: ii.patch(gpt2(), CLEAN, CORRUPT, answers=ANSWERS),
    "attribution": lambda: ii.attribute(gpt2(), CLEAN, answers=ANSWERS),
    "intent-map": intent_map,
}

for name in sys.argv[1:]:
    result = RUNS[name]()
    result.save(SAVED / name)
    print(f"{name}: {result.verdict}", flush=True)
