"""Which prompts find the doses, which choose among them, and which test the choice."""

from dataclasses import dataclass
from typing import NamedTuple

from intent_interp.analyses.budgets import Budget
from intent_interp.study import MANY_GROUPS, PromptSet, Split


class Round(NamedTuple):
    """The best `n_settings` so far run on `prompts` too."""

    n_settings: int
    prompts: PromptSet


@dataclass(frozen=True)
class Design:
    """No prompt is in two of `ladder`, `rounds` and `fresh`.

    Where groups are many, the rounds halve the field and `fresh` alone tests the winner. Where they
    are few, it is cross-fitted: the one round counts in the test too, which is corrected for that.
    """

    ladder: PromptSet
    rounds: list[Round]
    fresh: PromptSet
    is_cross_fitted: bool

    @property
    def test(self) -> PromptSet:
        return self.rounds[0].prompts + self.fresh if self.is_cross_fitted else self.fresh


def design_of(split: Split, budget: Budget, seed: int) -> Design:
    ladder = split.selection.at_most(budget.n_ladder_prompts, seed)
    left = split.selection.without(ladder) + split.borrowed
    # Groups that a given direction was fitted on may choose a setting, but not test it.
    if len(set(split.all.groups)) >= MANY_GROUPS or split.has_seen_groups or not left:
        rounds = []
        for n_settings, n_prompts in budget.rounds:
            rounds.append(Round(n_settings, left.at_most(n_prompts, seed)))
            left = left.without(rounds[-1].prompts)
        return Design(ladder, rounds, split.report.at_most(budget.n_report_prompts, seed), False)
    count = budget.n_cross_fitted_prompts
    fresh = split.report.at_most(max(count // 2, count - len(left)), seed)
    choosing = left.at_most(max(count - len(fresh), count // 4), seed)
    return Design(ladder, [Round(budget.n_cross_fitted_settings, choosing)], fresh, True)
