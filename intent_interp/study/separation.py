"""The separation S: how far apart the two signs of a push drive the score."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any, NamedTuple

import pandas as pd
from jaxtyping import Bool, Float
from numpy import ndarray

from intent_interp.study.claims import stacked
from intent_interp.study.effects import Effect, weights
from intent_interp.study.measures.measure import Measure
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.vectors import Push, opposite

Key = tuple[Any, Any]
SHARE = ("share", "low", "high", "p_value")


class BothWays(NamedTuple):
    """Scores of the same prompts, under a push and under its opposite."""

    toward: pd.DataFrame
    away: pd.DataFrame
    measure: Measure

    @property
    def is_sound(self) -> Bool[ndarray, " prompt"]:
        return (self.toward["coherent"] & self.away["coherent"]).to_numpy()

    @property
    def gaps(self) -> Float[ndarray, " prompt"]:
        """S is their sum. A prompt needs two coherent replies, or breaking the model would pay."""
        gaps = (self.toward["score"] - self.away["score"]).where(self.is_sound, 0.0)
        return gaps.to_numpy() * weights(self.toward)

    @property
    def effect(self) -> Effect:
        return self.measure.effect_of(self.gaps, self.toward)

    @property
    def both(self) -> pd.DataFrame:
        return pd.concat([self.toward, self.away])


def run_both_ways(
    measure: Measure, prompts: PromptSet, pushes: Mapping[Key, Push], description: str
) -> dict[Key, BothWays]:
    frames = measure.scores(
        prompts, [each for push in pushes.values() for each in (push, opposite(push))], description
    )
    return dict(zip(pushes, map(BothWays, frames[::2], frames[1::2], repeat(measure)), strict=True))


def separations_table(runs: Mapping[Key, BothWays], *names: str) -> pd.DataFrame:
    """A row per run: `separation` S, the same as a `share` of the prompts, and `coherent`."""
    rows = [
        (*key, run.gaps.sum(), *run.effect, run.both["coherent"].mean())
        for key, run in runs.items()
    ]
    return pd.DataFrame(rows, columns=[*names, "separation", *SHARE, "coherent"])


def signed_replies(runs: Mapping[Key, BothWays], *names: str) -> pd.DataFrame:
    frames = {
        (*key, sign): own
        for key, run in runs.items()
        for sign, own in ((1, run.toward), (-1, run.away))
    }
    return stacked(frames, *names, "sign")
