"""The conditions of a setting: along the direction, cross-fitted or not, and at random."""

from dataclasses import dataclass

from intent_interp.analyses.localization.design import Design
from intent_interp.runtime import Condition
from intent_interp.study import Setting, Study, fitting_rows
from intent_interp.vectors import Activations, Direction, random_edits


@dataclass(frozen=True)
class Pushes:
    """`spare` steers the groups that `direction` was fitted on, where those count in the test."""

    study: Study
    direction: Direction
    spare: Direction | None = None

    def fitted(self, setting: Setting) -> Condition:
        study, own = self.study, [self.study.edit(setting, self.direction)]
        if self.spare is None:
            return own
        seen, other = study.stimuli.units[study.split.fitting], [study.edit(setting, self.spare)]
        return {group: other if group in seen else own for group in study.split.all.groups}

    def at_random(self, setting: Setting) -> Condition:
        """A direction for each group, so that no lucky one stands for all."""
        groups = sorted(set(self.study.split.all.groups))
        edits = random_edits(self.study.edit(setting, self.direction), len(groups), self.study.seed)
        return {group: [edit] for group, edit in zip(groups, edits, strict=True)}


def pushes_of(study: Study, activations: Activations, design: Design) -> Pushes:
    if study.direction is not None:
        return Pushes(study, study.direction)
    direction = study.fit(activations.take(study.split.fitting))
    if not design.is_cross_fitted:
        return Pushes(study, direction)
    rows = fitting_rows(study.stimuli, study.options.split, third=1)
    return Pushes(study, direction, study.fit(activations.take(rows)))
