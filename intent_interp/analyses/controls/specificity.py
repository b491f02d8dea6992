"""`specificity`: would any push of the same size do as well?"""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import checks, display, stats
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    Effect,
    Finding,
    Options,
    run_both_ways,
    separations_table,
    shuffled_labels,
    shuffled_push,
    signed_replies,
    study_of,
    takes_options,
    toward_a_lead,
)
from intent_interp.vectors import opposite, random_pushes

# Each learned one takes as long to train as the direction itself.
N_RANDOM, N_SHUFFLED, N_SHUFFLED_IF_LEARNED = 48, 12, 2


@dataclass(frozen=True, eq=False, repr=False)
class Specificity(Finding, kind="specificity"):
    """The separation S of the fitted direction, and of controls of the same norm.

    Attributes:
        table: A row per direction: its `kind` ("fitted" for the one under test, "random" or
            "shuffled"), its number
            `direction`, its `separation` S, the same as a `share` of the prompts (`low`, `high`,
            `p_value`), and the share of its replies that are `coherent`.
        p_value: The share of the random directions, with the fitted one, whose |S| reaches its S.
        replies: The rows behind each S, by `sign`.
    """

    name = "Specificity"
    claim = "The effect needs the fitted direction."

    p_value: float
    replies: pd.DataFrame

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"separation": "value"})
        axis = f"Separation S over {self.provenance['n_prompts']} prompts"
        return plots.null_histogram(rows, axis=axis, **self._heading())


@takes_options()
def specificity(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    n_random: int = N_RANDOM,
    n_shuffled: int | None = None,
    null: str = "groups",
    options: Options,
) -> Specificity:
    """Steer both ways along the direction and along controls, and compare separations.

    S is the summed score when steered toward the label, minus that when steered away, over
    held-out prompts of both labels. A prompt counts only if both its replies are coherent.

    Args:
        n_random: Random directions. It takes 20 for a p-value under 0.05 to be possible.
        n_shuffled: Directions made in the same way from shuffled labels: 12 fitted or 2 learned.
        null: "groups" relabels whole groups, so that half of the labels stay right. "items" is
            the paper's shuffle.
    """
    study = study_of(model, stimuli, options)
    place, prompts = study.place, study.held_out_mix()
    if n_shuffled is None:
        n_shuffled = N_SHUFFLED_IF_LEARNED if study.learns else N_SHUFFLED
    n_random = checks.integer(n_random, "n_random", at_least=1)
    labelings = shuffled_labels(study, checks.integer(n_shuffled, "n_shuffled", at_least=0), null)
    sizes = {"n_prompts": len(prompts), "n_random": n_random, "n_shuffled": len(labelings)}
    with study.running("specificity", **place, **sizes, null=null) as record:
        study = replace(study, direction=study.direction_at(*study.layers_of(study.setting)))
        measure = study.measure.settled_under(push := study.push(), record)
        kinds = {
            "fitted": [push],
            "random": random_pushes(push, n_random, study.seed),
            "shuffled": [shuffled_push(study, study.setting, labels) for labels in labelings],
        }
        pushes = {(kind, n): each for kind, own in kinds.items() for n, each in enumerate(own)}
        runs = run_both_ways(measure, prompts, pushes, "Specificity")
        table = separations_table(runs, "kind", "direction")
        claim = _claim(table, runs["fitted", 0].effect, record)
        contrast, steered = (push, opposite(push)), runs["fitted", 0].both
        outcome = measure.ruling(prompts, contrast, **claim, steered=steered)
    replies = signed_replies(runs, "kind", "direction")
    return Specificity(table, record, _p_value(table), replies, **outcome)


def _sizes(table: pd.DataFrame, kind: str) -> pd.Series:
    return table.loc[table["kind"] == kind, "separation"].abs()


def _p_value(table: pd.DataFrame) -> float:
    return stats.rank_among(table["separation"].iloc[0], _sizes(table, "random").to_numpy())


def _claim(table: pd.DataFrame, across_prompts: Effect, record: dict[str, Any]) -> dict[str, Any]:
    fitted, p_value = table["separation"].iloc[0], _p_value(table)
    random, shuffled = _sizes(table, "random"), _sizes(table, "shuffled")
    ties = (shuffled >= fitted - stats.TIE).sum()
    place = display.layers(checks.listed(record["layer"], "layers"))
    evidence = (
        f"S = {fitted:.3g} over {record['n_prompts']} prompts at {place}, which is "
        f"{across_prompts}, against at most {random.max():.3g} for {len(random)} random directions "
        f"({display.p_value(p_value)})"
    )
    if len(shuffled):
        evidence += f"; {ties} of {len(shuffled)} shuffled-label directions reach it"
    if not across_prompts.matters:
        next_step = toward_a_lead(across_prompts, record["n_prompts"])
    elif 1 / (len(random) + 1) >= stats.SIGNIFICANCE:
        next_step = "Give n_random=20 or more, or no p-value can be under 0.05."
    else:
        next_step = "Some controls do as well here. Call it with more n_prompts, or a lower alpha."
    return {
        "next_step": next_step,
        "holds": across_prompts.matters and p_value < stats.SIGNIFICANCE and not ties,
        "fails": fitted <= random.median() + stats.TIE,
        "evidence": evidence,
    }
