"""The conditions of a setting, cross-fitted or not, with its nulls, and the search among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from intent_interp.analyses.localization.design import Design
from intent_interp.analyses.localization.search import Search, search
from intent_interp.analyses.side_effects import harmful
from intent_interp.runtime import Condition
from intent_interp.study import (
    PromptSet,
    Scores,
    Setting,
    Study,
    fitting_rows,
    scores_by_setting,
    shuffled_labels,
    shuffled_push,
)
from intent_interp.vectors import Activations, Direction, Push, random_pushes

LEARNED_DOSES = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0)


@dataclass(frozen=True)
class Pushes:
    """`spare` steers the groups that `direction` was fitted on, where those count in the test."""

    study: Study
    direction: Direction
    spare: Direction | None = None

    def fitted(self, setting: Setting) -> Condition:
        directions = [self.direction, self.spare] if self.spare else [self.direction]
        return self._crossed(*(self.study.push(setting, each) for each in directions))

    def at_random(self, setting: Setting) -> Condition:
        """A direction for each group, so that no lucky one stands for all."""
        groups = sorted(set(self.study.split.all.groups))
        own = self.study.push(setting, self.direction)
        return dict(zip(groups, random_pushes(own, len(groups), self.study.seed), strict=True))

    def shuffled(self, setting: Setting) -> Condition:
        """Along vectors that were trained in the same way, with half of the pairs swapped."""
        study, nulls = self.study, []
        for rows in _fitting_parts(study, self.spare is not None):
            own = replace(study, split=replace(study.split, fitting=rows))
            nulls.append(shuffled_push(own, setting, shuffled_labels(own, 1, "groups")[0]))
        return self._crossed(*nulls)

    def _crossed(self, own: Push, spare: Push | None = None) -> Condition:
        if spare is None:
            return own
        split = self.study.split
        seen = self.study.stimuli.units[split.fitting]
        return {group: spare if group in seen else own for group in split.all.groups}


def searched(
    pushes: Pushes, design: Design, units: Mapping[int, float], alphas: Sequence[float] | None
) -> Search:
    """`units` has the dose unit of each layer to search. Learned vectors are at their size."""
    study = pushes.study
    if study.together:
        units, alphas = {study.together[0]: 1.0}, alphas or LEARNED_DOSES

    def run(prompts: PromptSet, settings: Sequence[Setting]) -> Scores:
        return scores_by_setting(study.measure, pushes.fitted, prompts, settings, "Searching")

    def harms(settings: Sequence[Setting]) -> list[bool]:
        own = [study.push(setting, pushes.direction) for setting in settings]
        return [
            costs or study.measure.breaks_later(pushes.fitted(setting))
            for setting, costs in zip(
                settings, harmful(study.runtime, own, **study.reading), strict=True
            )
        ]

    return search(run, harms, design, units, alphas)


def pushes_of(study: Study, activations: Activations, design: Design) -> Pushes:
    if study.direction is not None:
        return Pushes(study, study.direction)
    parts = _fitting_parts(study, design.is_cross_fitted)
    if study.learns:
        return Pushes(study, *(study.learn(study.together, rows) for rows in parts))
    return Pushes(study, *(study.fit(activations.take(rows)) for rows in parts))


def _fitting_parts(study: Study, is_cross_fitted: bool) -> list[list[int]]:
    spare = [fitting_rows(study.stimuli, study.options.split, third=1)] if is_cross_fitted else []
    return [study.split.fitting, *spare]
