"""Puts the search's choice to the test, against the baseline and then against its controls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from intent_interp.analyses.localization.design import Design
from intent_interp.analyses.localization.search import Search
from intent_interp.core import display, stats
from intent_interp.runtime import Condition
from intent_interp.study import (
    UNSTEERED,
    Effect,
    Measure,
    Scores,
    Setting,
    scores_by_setting,
    weights,
)

Push = Callable[[Setting], Condition]


@dataclass(frozen=True)
class Trial:
    """Scores on the same prompts, of which the first `n_choosing` also chose among `finalists`.

    `scores` has the baseline, the tested setting, its opposite and any rivals. `random` has that
    setting with each group's vector turned at random, and is run only if there is a gain.
    So is `shuffled`, the null of vectors that were trained to act `together`.
    """

    measure: Measure
    finalists: list[Setting]
    scores: Scores
    n_choosing: int = 0
    random: pd.DataFrame | None = None
    shuffled: pd.DataFrame | None = None
    together: Sequence[int] = ()

    @property
    def tested(self) -> Setting:
        return self.finalists[0]

    def name_of(self, setting: Setting) -> str:
        place = f"layer {setting.layer}"
        if self.together:
            place = f"a vector learned for {display.layers(self.together)}"
        return f"{place} at alpha {setting.alpha:g}"

    @cached_property
    def gain(self) -> Effect:
        """Where prompts helped to choose, the p-value is corrected for all the finalists."""
        field = self.finalists if self.n_choosing else self.finalists[:1]
        frames = [self.scores[setting] for setting in field]
        return self.measure.effects(frames, self.scores[UNSTEERED])[0].less(self.bias)

    def lead_over(self, control: pd.DataFrame) -> Effect:
        return self.measure.effect(self.scores[self.tested], control).less(self.bias)

    @cached_property
    def bias(self) -> float:
        """By how much choosing flatters the winner, from a bootstrap of the groups."""
        if not self.n_choosing:
            return 0.0
        baseline, chose = self.scores[UNSTEERED], slice(self.n_choosing)
        scores = np.stack([self.scores[setting]["score"].to_numpy() for setting in self.finalists])
        gains = np.nan_to_num(scores - baseline["score"].to_numpy()) * weights(baseline)
        # Against the field's mean, so that luck which all settings share counts for nothing.
        leads = (gains - gains.mean(axis=0))[:, chose]
        groups = baseline["unit"].to_numpy()[chose]
        means = stats.bootstrap_means(leads, groups, np.random.default_rng(0))
        luck = means.max(axis=1) - leads.mean(axis=1)[means.argmax(axis=1)]
        return max(float(luck.mean()), 0.0) * self.n_choosing / len(baseline)


def trial_of(measure: Measure, push: Push, at_random: Push, design: Design, found: Search) -> Trial:
    tested, *rivals = found.finalists
    field = found.finalists if design.is_cross_fitted else [tested]
    settings = [UNSTEERED, *field, tested.opposite]
    scores = scores_by_setting(measure, push, design.test, settings, "Testing")
    trial = Trial(measure, field, scores, len(design.test) - len(design.fresh))
    if trial.gain.matters:
        [random] = measure.scores(design.test, [at_random(tested)], "Random directions")
        return replace(trial, random=random)
    # A claim of no effect should not rest on the winner of a close race alone.
    if runner_up := [rival for rival in rivals[:1] if rival not in scores]:
        more = scores_by_setting(measure, push, design.test, runner_up, "The runner-up")
        return replace(trial, scores=scores | more)
    return trial
