"""What every control returns: a claim, whether it held, and the evidence."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypedDict

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import FAILED, HELD, INCONCLUSIVE, Claim, stats
from intent_interp.study.effects import SMALLEST, Effect

# A condition may lose this much of the unsteered coherence, and never fall below the least.
MAX_COHERENCE_LOST, LEAST_COHERENT = 0.1, 0.5
HARDER_PROMPTS = "If the unsteered model scores high, use prompts that it finds harder."
READ_THE_REPLIES = "Read them in .replies, and change the model, the prompts or coherence=."


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Claim):
    """A tested claim.

    Attributes:
        outcome: "held", "failed" (the data speak against the claim) or "inconclusive".
        verdict: The outcome and its evidence, in words.
        next_step: What would settle an inconclusive outcome, or else `None`.
    """

    table: pd.DataFrame
    provenance: dict[str, Any]
    _: KW_ONLY
    outcome: str
    verdict: str
    next_step: str | None = None

    def plot(self) -> Figure:
        raise NotImplementedError


class Ruling(TypedDict):
    """Those fields of a `Claim`."""

    outcome: str
    verdict: str
    next_step: str | None


def ruling(*, holds: Any, fails: Any, evidence: str, next_step: str) -> Ruling:
    """A claim stays open if the data are both for and against it. Only then is a step needed."""
    if bool(holds) == bool(fails):
        return left_open(evidence, next_step)
    outcome = HELD if holds else FAILED
    return Ruling(outcome=outcome, verdict=f"{outcome.capitalize()}: {evidence}.", next_step=None)


def left_open(evidence: str, next_step: str) -> Ruling:
    return Ruling(outcome=INCONCLUSIVE, verdict=f"Inconclusive: {evidence}.", next_step=next_step)


def more_prompts(effect: Effect, n_prompts: int, size: float | None = None) -> str:
    """The next step, where the interval of `effect` is what leaves a claim open."""
    needed = 10 * math.ceil(n_prompts * effect.growth_needed(size) / 10)
    return (
        f"Call this control with about n_prompts={needed}, not {n_prompts}. If too few are held "
        "out, localize again on more stimuli."
    )


def toward_a_lead(effect: Effect, n_prompts: int) -> str:
    """The next step, where only a lead can settle a claim, and `effect` is not yet one."""
    if effect.mean < SMALLEST:
        return f"Steering does little here. Try another layer or dose. {HARDER_PROMPTS}"
    return more_prompts(effect, n_prompts, effect.mean)


class Doubt(NamedTuple):
    """Why a measure cannot speak for the behaviour, and what to do about it."""

    cause: str
    fix: str


def doubted(verdict: str, doubt: Doubt) -> Ruling:
    return left_open(f"{doubt.cause}. At face value it reads “{verdict[:-1]}”", f"{doubt.fix}.")


def is_coherent(share: Any, unsteered: float) -> Any:
    """Whether a condition's replies can be gone by. It takes a number or a column."""
    return share >= max(unsteered - MAX_COHERENCE_LOST, LEAST_COHERENT) - stats.TIE


def stacked(frames: Mapping[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
    """The frames' rows, with their keys in the leading columns `names`."""
    joined = pd.concat(frames, names=[*names, None])
    return joined.reset_index(level=list(names)).reset_index(drop=True)
