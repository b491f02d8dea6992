"""The separation S: how far apart the two signs of a push drive the score."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from jaxtyping import Bool, Float
from numpy import ndarray

from intent_interp.analyses.findings import stacked
from intent_interp.analyses.leads import Lead, lead_of
from intent_interp.analyses.steering import opposite
from intent_interp.analyses.trials import Trials
from intent_interp.runtime import Edit

Key = tuple[Any, Any]


class BothWays(NamedTuple):
    """Scored replies to the same prompts, under a push and under its opposite."""

    toward: pd.DataFrame
    away: pd.DataFrame

    @property
    def is_sound(self) -> Bool[ndarray, " prompt"]:
        return (self.toward["coherent"] & self.away["coherent"]).to_numpy()

    @property
    def gaps(self) -> Float[ndarray, " prompt"]:
        """S is their sum. A prompt needs two coherent replies, or breaking the model would pay."""
        return (self.toward["score"] - self.away["score"]).where(self.is_sound, 0.0).to_numpy()

    @property
    def lead(self) -> Lead:
        return lead_of(self.gaps, self.toward)

    @property
    def coherent(self) -> float:
        return float(pd.concat(self)["coherent"].mean())


def run_both_ways(
    trials: Trials, edits: Mapping[Key, Edit], description: str
) -> dict[Key, BothWays]:
    frames = trials.run(
        [[push] for edit in edits.values() for push in (edit, opposite(edit))], description
    )
    return dict(zip(edits, map(BothWays, frames[::2], frames[1::2]), strict=True))


def separations_table(runs: Mapping[Key, BothWays], *names: str) -> pd.DataFrame:
    """A row per run: `separation` S, the same as a `share` of the prompts, and `coherent`."""
    rows = [(*key, run.gaps.sum(), *run.lead, run.coherent) for key, run in runs.items()]
    return pd.DataFrame(
        rows, columns=[*names, "separation", "share", "low", "high", "p_value", "coherent"]
    )


def signed_replies(runs: Mapping[Key, BothWays], *names: str) -> pd.DataFrame:
    frames = {
        (*key, sign): own
        for key, run in runs.items()
        for sign, own in zip((1, -1), run, strict=True)
    }
    return stacked(frames, *names, "sign")
