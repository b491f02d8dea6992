"""Draws the replies that check the default scorer: `python figures/scripts/draw_replies.py`.

A third of each model's are unsteered, a third moderately steered, and a third overdosed.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import intent_interp as ii
from intent_interp.runtime import release, runtime_of
from intent_interp.study import fitting_rows
from intent_interp.vectors import steering_edit

SAVED = Path(__file__).parents[1] / "runs" / "ratings"
PROMPTS = (SAVED / "prompts.txt").read_text("utf-8").splitlines()
KINDS = ["unsteered"] * 2 + ["moderate"] * 2 + ["overdosed"] * 2
SETTINGS = {
    "SmolLM2-360M-Instruct": [(16, 0.25), (26, 0.25), (7, -1), (13, 1)],
    "SmolLM2-1.7B-Instruct": [(12, 0.25), (18, 0.5), (10, 1.25), (14, 1)],
    "SmolLM3-3B": [(19, 0.5), (26, 0.5), (7, 1.5), (19, 1.5)],
}
N_EACH, N_TOKENS = dict(zip(SETTINGS, [14, 14, 8], strict=True)), 160


def replies_of(name):
    dtype = "bfloat16" if name.endswith("3B") else "float32"
    model, settings = ii.load_model(f"HuggingFaceTB/{name}", dtype=dtype), SETTINGS[name]
    runtime, stimuli = runtime_of(model), ii.load_stimuli("recognize-evaluate-implied")
    fitting = stimuli.take(fitting_rows(stimuli, 0)[:48])
    activations = ii.collect(model, fitting, layers={layer for layer, _ in settings})
    direction = ii.fit_direction(activations, toward="recognize")
    halves = (
        np.random.default_rng(len(name)).permutation(PROMPTS)[: 2 * N_EACH[name]].reshape(2, -1)
    )
    cells = zip(KINDS, [(0, 0), (0, 0), *settings], [*halves] * 3, strict=True)
    table = pd.DataFrame(
        [(name, kind, *setting, str(p)) for kind, setting, prompts in cells for p in prompts],
        columns=["model", "kind", "layer", "alpha", "prompt"],
    )
    edits = {setting: (steering_edit(runtime, direction, *setting),) for setting in settings}
    rows = [
        replace(runtime.encoder.row(row.prompt), edits=edits.get((row.layer, row.alpha), ()))
        for row in table.itertuples()
    ]
    return table.assign(reply=runtime.replies(rows, max_new_tokens=N_TOKENS)[0])


tables = []
for name in SETTINGS:
    tables.append(replies_of(name))
    release()
pd.concat(tables, ignore_index=True).to_parquet(SAVED / "replies.parquet")
