"""What every control returns: a claim, whether it held, and the evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import FAILED, HELD, INCONCLUSIVE, Claim, stats

# A condition may lose this much of the unsteered coherence, and never fall below the least.
MAX_COHERENCE_LOST, LEAST_COHERENT = 0.1, 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Claim):
    """A tested claim.

    Attributes:
        outcome: "held", "failed" (the data speak against the claim) or "inconclusive".
        verdict: The outcome and its evidence, in words.
    """

    outcome: str
    verdict: str
    table: pd.DataFrame
    provenance: dict[str, Any]

    def plot(self) -> Figure:
        raise NotImplementedError


class Ruling(NamedTuple):
    outcome: str
    verdict: str


def ruling(*, holds: Any, fails: Any, evidence: str) -> Ruling:
    """A claim stays open if the data are both for and against it."""
    outcome = INCONCLUSIVE if bool(holds) == bool(fails) else HELD if holds else FAILED
    return Ruling(outcome, f"{outcome.capitalize()}: {evidence}.")


class Doubt(NamedTuple):
    """Why a measure cannot speak for the behaviour, and what to do about it."""

    cause: str
    fix: str


def doubted(verdict: str, doubt: Doubt) -> Ruling:
    evidence = f"{doubt.cause}. {doubt.fix}. At face value it reads “{verdict[:-1]}”"
    return ruling(holds=False, fails=False, evidence=evidence)


def is_coherent(share: Any, unsteered: float) -> Any:
    """Whether a condition's replies can be gone by. It takes a number or a column."""
    return share >= max(unsteered - MAX_COHERENCE_LOST, LEAST_COHERENT) - stats.TIE


def stacked(frames: Mapping[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
    """The frames' rows, with their keys in the leading columns `names`."""
    joined = pd.concat(frames, names=[*names, None])
    return joined.reset_index(level=list(names)).reset_index(drop=True)
