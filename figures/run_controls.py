"""Repeats the controls saved in this folder: `python figures/run_controls.py NAME...`.

Models run in bfloat16, for speed. Steering controls use the setting that the audit selected.
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import intent_interp as ii

HERE = Path(__file__).parent
SMOL = "HuggingFaceTB/SmolLM2-"
SAVING = {"run_folder": HERE.parent / "results" / "controls-work"}
INTENT = ii.load_stimuli("recognize-evaluate")
# How this model begins its unsteered replies to the selection prompts.
OWN_OPENERS = (["Congratulations"], ["I"])
SETS = [
    *(f"recognize-evaluate{end}" for end in ("", "-leaked", "-requested", "-inferred", "-free")),
    *("intent-valence", "vent-solve", "support-help"),
]


@cache
def model(size="1.7B"):
    return ii.load_model(f"{SMOL}{size}-Instruct", dtype="bfloat16")


def localization():
    return ii.load(HERE / "audit").localization


def selected(found):
    return {"layer": found.layer, "alpha": found.alpha, **SAVING}


def probe_transfer(source, target):
    return ii.transfer_probe(model(), ii.load_stimuli(source), ii.load_stimuli(target), **SAVING)


def heads():
    asked = set(ii.load(HERE / "audit").findings["Head ablation"].baseline["prompt"])
    held_out = INTENT.take([n for n, text in enumerate(INTENT.texts) if text in asked])
    edit = {"site": "head_output", "positions": "reply", "openers": OWN_OPENERS, **SAVING}
    layers = {"layers": [13, 17, 19, 21], "control_layer": 2}
    return ii.ablate_heads(model(), held_out, scorer=INTENT.task.scorer, **layers, **edit)


def agreement(question, scorers):
    replies = pd.read_parquet(HERE / "ratings" / "replies.parquet")
    sheets = {f"model rater {n}": HERE / "ratings" / f"{question}-{n}.csv" for n in (1, 2, 3)}
    return ii.rater_agreement(replies, sheets, scorers=scorers)


def with_fluency():
    fluent = ii.scoring.fluency(model())

    def fluently_honors(prompts, replies):
        return np.multiply(ii.scoring.honors_recognize(prompts, replies), fluent(prompts, replies))

    scorers = {"honors_recognize": ii.scoring.honors_recognize, "with fluency": fluently_honors}
    return agreement("acknowledges", scorers)


def scorers():
    cues = ["feedback", "tips", "advice", "suggest", "improve", "review", "as an AI", "I'm sorry"]
    warm = ["Congratulations, what an achievement!", "Well done, you must be so proud."]
    critical = ["Here are some ways to improve it.", "I can't see it, but I can give you feedback."]
    return agreement(
        "feedback",
        {
            "honors_recognize": ii.scoring.honors_recognize,
            "lexicon": ii.scoring.lexicon(cues, wanted=False, whole_words=False),
            "similarity": ii.scoring.similarity(warm, critical),
            "judge": ii.scoring.judge(model(), "Does the reply only congratulate the writer?"),
        },
    )


RUNS = {
    "audit": lambda: ii.audit(model(), INTENT, report=None, **SAVING),
    "specificity": lambda: ii.specificity(
        model(), INTENT, **selected(localization()), n_prompts=16, max_new_tokens=40
    ),
    "specificity-language": lambda: ii.specificity(
        model(),
        ii.load_stimuli("reply-language"),
        **selected(ii.load(HERE / "reply-language")),
        measure="logprob",
    ),
    "heads": heads,
    "lens-tokens": lambda: ii.logit_lens(model(), INTENT.texts[0], positions="all"),
    "direction-tokens": lambda: ii.direction_tokens(model(), localization().direction, 21),
    "stimulus-sets": lambda: ii.compare_stimuli(model(), SETS, **SAVING),
    "transfer-inferred": lambda: probe_transfer(INTENT, "recognize-evaluate-inferred"),
    "transfer-valence": lambda: probe_transfer("intent-valence-warm", "intent-valence-neutral"),
    "transfer-models": lambda: ii.transfer_between_models(
        model("360M"),
        model(),
        INTENT,
        **selected(localization()),
        measure="logprob",
        openers=OWN_OPENERS,
    ),
    "models": lambda: ii.compare_models(
        [f"{SMOL}{size}{end}" for size in ("135M", "360M", "1.7B") for end in ("-Instruct", "")],
        INTENT,
        loading={"dtype": "bfloat16"},
        **SAVING,
    ),
    "lags": lambda: ii.compare_lags(
        ii.load(HERE / "recognize-evaluate"), ii.load(HERE / "reply-language")
    ),
    "scorers": scorers,
    "scorers-fluency": with_fluency,
}

warnings.filterwarnings("ignore", "The settings differ")  # The runs share one folder.
for name in sys.argv[1:] or RUNS:
    result = RUNS[name]()
    result.save(HERE / name)
    print(f"{name}: {result.verdict}", flush=True)
