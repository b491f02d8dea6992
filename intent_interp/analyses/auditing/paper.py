"""The intent paper's conventions, for `preset="paper"`, and what still differs from it."""

from typing import Any

from intent_interp.scoring.coherence import long_and_varied
from intent_interp.stimuli import Stimuli, load_stimuli

INTENT = "recognize-evaluate"
INTENT_SETS = (INTENT, "recognize-evaluate-implied")
OPTIONS = {"coherence": long_and_varied, "incoherent": "drop", "max_new_tokens": 40}
N_SCAN_PROMPTS, SPECIFICITY_TOKENS = 24, 45
# In the paper's numbers, which count from 1. The last three follow from its relative depths.
PAPER_LAYERS = {
    "Qwen2.5-3B-Instruct": 30,
    "Qwen2.5-7B-Instruct": 16,
    "Llama-3.1-8B-Instruct": 19,
    "Qwen2.5-14B-Instruct": 41,
    "Mistral-7B-Instruct": 22,
    "Phi-3.5-mini-instruct": 22,
}


def paper_block(model: str) -> int | None:
    """The block at which the paper steers this model, if it is one of its six."""
    return next((n - 1 for name, n in PAPER_LAYERS.items() if name.lower() in model.lower()), None)


def departures(record: dict[str, Any]) -> list[str]:
    """What still differs from the paper under its preset."""
    lines = [
        "Directions are tested on groups that they were not fitted on, and the setting on groups "
        "that did not choose it, or with a correction for the choice. The paper fits on all, and "
        "selects in sample for four of its six models.",
        "The dose is searched for unless alphas are given. The paper mostly uses 1.",
        "The null has 1,000 item shuffles and gives a p-value. The paper takes the best of ten.",
        "Intervals and paired tests treat a group as the unit. The paper resamples items.",
        "A setting that loses over 10 points of coherence is never selected.",
        "A gain, and the separation S, count a prompt only where both of its replies are coherent.",
        "The openers, the system prompts, the neutral facts and the free-form messages are ours.",
        "Heads are ablated in a few layers from the selected one on, over 24 prompts. The paper "
        "ablates its late layers over 16.",
        "The opener axis includes the final norm's gains.",
        "Verdicts follow this toolkit's rules, and the paper defines no lag.",
    ]
    if record["built_in_stimuli"]:
        lines.append("The stimuli are ours. Pass a file of the paper's to use those.")
    if record["lexicon"] is None:
        lines.append("The scorer is not the paper's lexicon. Pass a file of it as lexicon=.")
    return lines


def with_intent_task(stimuli: Stimuli) -> Stimuli:
    """A user's copy of the paper's stimuli takes our target, scorer, openers and instruction."""
    if stimuli.task is not None or set(stimuli.classes) != {"recognize", "evaluate"}:
        return stimuli
    return Stimuli._from_table(stimuli.table, stimuli.name, load_stimuli(INTENT).task)
