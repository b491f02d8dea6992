"""What every control returns: a claim, whether it held, and the evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import FAILED, HELD, INCONCLUSIVE, Claim, stats

MIN_COHERENT = 0.9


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


def ruling(*, holds: Any, fails: Any, evidence: str, coherent: float = 1.0) -> Ruling:
    """A claim stays open if the data are both for and against it, or replies are incoherent."""
    if not is_coherent(coherent):
        holds = fails = False
        evidence += f". Only {coherent:.0%} of the steered replies are coherent"
    outcome = INCONCLUSIVE if bool(holds) == bool(fails) else HELD if holds else FAILED
    return Ruling(outcome, f"{outcome.capitalize()}: {evidence}.")


def doubted(verdict: str, doubt: str) -> Ruling:
    evidence = f"{doubt}. At face value it reads “{verdict[:-1]}”"
    return ruling(holds=False, fails=False, evidence=evidence)


def is_coherent(share: Any) -> Any:
    """Whether a condition's replies can be gone by. It takes a number or a column."""
    return share >= MIN_COHERENT - stats.TIE


def stacked(frames: Mapping[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
    """The frames' rows, with their keys in the leading columns `names`."""
    joined = pd.concat(frames, names=[*names, None])
    return joined.reset_index(level=list(names)).reset_index(drop=True)
