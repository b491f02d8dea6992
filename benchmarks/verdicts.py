"""How often `localize` is right: its own split, search, trial and verdict on simulated scores.

`python -m benchmarks.verdicts` prints the table in docs/methods.md.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import Mock

import numpy as np
import pandas as pd
from scipy.special import ndtri

from intent_interp import Stimuli
from intent_interp.analyses.budgets import BUDGETS
from intent_interp.analyses.localization.design import design_of
from intent_interp.analyses.localization.search import search
from intent_interp.analyses.localization.trial import trial_of
from intent_interp.analyses.localization.verdict import decide
from intent_interp.runtime import Runtime
from intent_interp.study import Measure, PromptSet, Setting, Split, scores_by_setting
from intent_interp.study.split import fitting_rows, split

N_LAYERS, UNSTEERED_SCORE, COHERENT = 5, 0.45, 0.96
# Shares of the variance of a reply's latent score. The last two are drawn anew for each setting.
GROUP, PROMPT, GROUP_BY_SETTING, NOISE = 0.15, 0.35, 0.1, 0.4
# Of the gain, at one layer of the grid from the best, and at half the best dose.
NEIGHBOUR, HALF_DOSE = 0.55, 0.55
# The score and the coherence at an overdose.
BROKEN, DERAILED, FADED = (0.05, 0.3), (0.05, COHERENT), (UNSTEERED_SCORE, COHERENT)


class Scenario(NamedTuple):
    """`gain` is the best setting's. With `any_push`, random directions gain as much."""

    n_groups: int
    group_size: int
    gain: float
    any_push: bool = False


@dataclass(frozen=True, kw_only=True)
class World(Measure):
    """A made-up model. At twice its best dose, a layer breaks the replies, derails them or fades.

    A condition here is a setting and whether its direction is random. Another `fit`, as from
    another split, draws half of each setting's noise anew.
    """

    name, label = "simulated", "Simulated score"

    scenario: Scenario
    number: int
    fit: int
    asked: list[int] = field(default_factory=list)

    def truth(self, setting: Setting, is_random: bool = False) -> tuple[float, float]:
        """The expected score, and the share of coherent replies."""
        rng = np.random.default_rng([self.number, 0])
        best_layer, doses = rng.integers(N_LAYERS), rng.choice([0.25, 0.5, 1], N_LAYERS)
        overdoses = rng.choice([BROKEN, DERAILED, FADED], N_LAYERS, p=[0.5, 0.25, 0.25])
        if (dose := abs(setting.alpha) / doses[setting.layer]) > 1:
            return tuple(overdoses[setting.layer]) if dose <= 2 else BROKEN
        gain = self.scenario.gain * NEIGHBOUR ** ((setting.layer - best_layer) ** 2)
        gain *= dose ** -np.log2(HALF_DOSE)
        if not self.scenario.any_push:
            gain *= 0 if is_random else 1 if setting.alpha > 0 else -0.5
        return UNSTEERED_SCORE + gain, COHERENT

    def scores(self, prompts: PromptSet, conditions: Sequence[Any], description: str) -> list[Any]:
        return [self._scores(prompts, *(each or (Setting(0, 0), False))) for each in conditions]

    def _scores(self, prompts: PromptSet, setting: Setting, is_random: bool) -> pd.DataFrame:
        key = [1, setting.layer, round(1e4 * abs(setting.alpha)), setting.alpha > 0, is_random]
        own = self._latent(GROUP_BY_SETTING, NOISE, *key)
        if setting.alpha:
            own = (own + self._latent(GROUP_BY_SETTING, NOISE, *key, 1 + self.fit)) / np.sqrt(2)
        score, coherent = self.truth(setting, is_random)
        is_sound = self._latent(0, 1, *key, 99) < ndtri(coherent)
        passes = self._latent(GROUP, PROMPT, 2) + own < ndtri(score / coherent)
        rows = [int(text) for text in prompts.texts]
        self.asked.extend(hash((*key, row)) for row in rows)
        columns = {"coherent": is_sound[rows], "score": 1.0 * (passes & is_sound)[rows]}
        return pd.DataFrame({"unit": prompts.groups, **columns})

    def _latent(self, between: float, within: float, *key: int) -> np.ndarray:
        rng, (n_groups, size, *_) = np.random.default_rng([self.number, *key]), self.scenario
        shared = rng.normal(0, between**0.5, n_groups).repeat(size)
        return shared + rng.normal(0, within**0.5, n_groups * size)

    def check(self, prompts: PromptSet) -> None: ...

    def n_tokens(self, prompts: PromptSet) -> float:
        return 0


@cache
def split_of(n_groups: int, size: int, number: int) -> Split:
    count = n_groups * size
    texts = [f"{sign}{n}" for sign in "+-" for n in range(count)]
    groups = [n // size for n in range(count)] * 2
    stimuli = Stimuli(texts, [text[0] for text in texts], groups=groups)
    return split(stimuli, "+", None, number, fitting_rows(stimuli, number))


def run(scenario: Scenario, number: int, seed: int = 0, split_number: int = 0) -> dict[str, Any]:
    world = World(runtime=Mock(Runtime), scenario=scenario, number=number, fit=split_number)
    design = design_of(split_of(*scenario[:2], split_number), BUDGETS["quick"], seed)

    def along(setting: Setting) -> Any:
        return setting, False

    def at_random(setting: Setting) -> Any:
        return setting, True

    found = search(
        lambda prompts, settings: scores_by_setting(world, along, prompts, settings, ""),
        lambda settings: [False] * len(settings),
        design,
        dict.fromkeys(range(N_LAYERS), 1.0),
        None,
    )
    trial = trial_of(world, along, at_random, design, found)
    truth = world.truth(trial.tested)[0] - UNSTEERED_SCORE
    return {
        "outcome": decide(trial).outcome,
        "covers": trial.gain.low <= truth <= trial.gain.high,
        "error": trial.gain.mean - truth,
        "replies": len(set(world.asked)),
    }


def summary(scenario: Scenario, numbers: range, *, repeats: bool = False) -> dict[str, float]:
    """With `repeats`, also how often another seed, or another split, changes the outcome."""
    runs = pd.DataFrame(run(scenario, number) for number in numbers)
    found = {name: (runs["outcome"] == name).mean() for name in ("steers", "no effect")}
    found |= {name: runs[name].mean() for name in ("covers", "error", "replies")}
    for name, change in [("seeds", {"seed": 1}), ("splits", {"split_number": 1})] * repeats:
        others = [run(scenario, number, **change)["outcome"] for number in numbers]
        found[f"{name} disagree"] = (runs["outcome"] != others).mean()
    return found


if __name__ == "__main__":
    first, last = map(int, sys.argv[1:] or (1000, 1400))
    for shape in (200, 1), (24, 4):
        for truth in (0.0, False), (0.35, True), (0.2, False), (0.35, False):
            scenario = Scenario(*shape, *truth)
            found = summary(scenario, range(first, last), repeats=truth == (0.35, False))
            print(scenario, {name: round(float(value), 3) for name, value in found.items()})
