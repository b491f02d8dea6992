"""What every control returns: a claim, whether it held, and the evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import display, stats
from intent_interp.analyses.settings import MIN_COHERENT

HELD, FAILED, INCONCLUSIVE = "held", "failed", "inconclusive"
_MEASURES = {
    "behaviour": ("Replies with the wanted behaviour", ""),
    "logprob": ("Wanted openers' share of probability", "by the openers' log-probability, "),
    "letters": ("Wanted letter's share of probability", "by the letters' log-probability, "),
    "responses": ("Prompts that favour the wanted response", "by the responses' log-probability, "),
}


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """A tested claim.

    Attributes:
        outcome: "held", "failed" (the data speak against the claim) or "inconclusive".
        verdict: The outcome and its evidence, in words.
    """

    name: ClassVar[str]
    claim: ClassVar[str]

    outcome: str
    verdict: str
    table: pd.DataFrame
    provenance: dict[str, Any]

    def plot(self) -> Figure:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.claim} {self.verdict})"

    def _repr_html_(self) -> str:
        return display.card(*self._heading().values(), body=display.table(self.table))

    def _heading(self) -> dict[str, str]:
        title = f"{self.name}: {display.title(self.provenance, 'prompts')}"
        return {"title": title, "subtitle": display.claimed(self.claim, self.verdict)}


def ruling(*, holds: Any, fails: Any, evidence: str, coherent: float = 1.0) -> tuple[str, str]:
    """An outcome and its verdict.

    A claim stays open if the data both support and oppose it, or if too small a share of the
    steered replies is `coherent` to go by.
    """
    if coherent < MIN_COHERENT - stats.TIE:
        holds = fails = False
        evidence += f". Only {coherent:.0%} of the steered replies are coherent"
    outcome = INCONCLUSIVE if bool(holds) == bool(fails) else HELD if holds else FAILED
    return outcome, f"{outcome.capitalize()}: {evidence}."


def stacked(frames: Mapping[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
    """The frames' rows, with their keys in the leading columns `names`."""
    joined = pd.concat(frames, names=[*names, None])
    return joined.reset_index(level=list(names)).reset_index(drop=True)


def measure_of(record: Mapping[str, Any]) -> str:
    """What a score is, for an axis."""
    return _MEASURES[record.get("measure", "behaviour")][0]


def by_measure(record: Mapping[str, Any]) -> str:
    """The words with which a verdict owns up to resting on no generated reply."""
    return _MEASURES.get(record.get("measure", ""), ("", ""))[1]
