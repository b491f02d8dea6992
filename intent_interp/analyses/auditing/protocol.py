"""How much an audit spends, and by whose conventions it measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from intent_interp.scoring import Scorer, coherent


@dataclass(frozen=True)
class Effort:
    """A `scan` is an analysis with scores of conditions: specificity, heads and the factorial."""

    n_prompts: int
    n_scan_prompts: int
    scans_by_logprob: bool
    n_seeds: int
    n_head_layers: int
    head_positions: str
    compares_lags: bool


EFFORTS = {
    "quick": Effort(24, 12, True, 2, 4, "reply", False),
    "full": Effort(48, 24, False, 3, 8, "all", True),
}


@dataclass(frozen=True)
class Protocol:
    """`max_folds=None` holds out each group alone."""

    null: str = "groups"
    max_folds: int | None = 16
    incoherent: str = "fail"
    coherence: Scorer = coherent
    head_site: str = "query"
    reply_tokens: int = 40
    specificity_tokens: int = 40
    opener_tokens: int = 100
    allows_logprob: bool = True


def long_and_varied(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """The paper's coherence guard: at least 8 words, and at least 45% of them distinct."""
    texts = (reply.lower().split() for reply in replies)
    return [float(len(words) >= 8 and len(set(words)) >= 0.45 * len(words)) for words in texts]


PROTOCOLS = {
    None: Protocol(),
    "paper": Protocol("items", None, "drop", long_and_varied, "head_output", 40, 45, 100, False),
}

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
        "Directions, doses and the layer are chosen on a third of the groups and reported on the "
        "rest. The paper fits on all, and selects in sample for four of its six models.",
        "The dose is searched for unless alphas are given. The paper mostly uses 1.",
        "The null has 1,000 item shuffles and gives a p-value. The paper takes the best of ten.",
        "Intervals and paired tests treat a group as the unit. The paper resamples items.",
        "A setting with under 90% coherent replies is never selected.",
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
