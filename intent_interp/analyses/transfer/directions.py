"""`transfer_direction`: fit a direction on one set of stimuli and steer on another."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.transfer.sets import counterpart, names_of
from intent_interp.core import InputError, display
from intent_interp.runtime import AnyModel, key_of
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    BY_PAIRS,
    CEILING,
    HARDER_PROMPTS,
    Finding,
    Measure,
    Options,
    PromptSet,
    Study,
    conditions_table,
    groups_seen,
    inherited,
    label_of,
    mean_score,
    measure_for,
    measure_in,
    more_prompts,
    response_pairs,
    stacked,
    steering_prompts,
    study_of,
    takes_options,
    texts_behind,
    units_seen,
    with_default_measure,
)
from intent_interp.vectors import opposite, text_key

UNSTEERED, STEERED, AWAY = "unsteered", "carried direction", "its opposite"


@dataclass(frozen=True, eq=False, repr=False)
class DirectionTransfer(Finding, kind="direction-transfer"):
    """`table` has a row per `condition`, with the columns of `Sweep.table`, over `replies`."""

    name = "Direction transfer"
    claim = "A direction fitted on one set steers on the other."

    replies: pd.DataFrame

    def plot(self) -> Figure:
        return plots.forest_figure([scores_panel(self)], **self._heading())


@takes_options(without=("prompts",))
def transfer_direction(
    model: AnyModel,
    source: Stimuli,
    target: Stimuli,
    *,
    target_label: str | int | None = None,
    options: Options,
) -> DirectionTransfer:
    """Steer both ways on `target`'s prompts, along the direction that `localize` fits on `source`.

    A built-in target brings its own scorer.

    Args:
        target_label: The label of `target` that answers to `toward`, where the names differ.
    """
    options, is_measure_given = inherited(options, source), options.measure is not None
    label = counterpart(source, target, label_of(source, options.toward), target_label)
    there = replace(options, toward=label).aimed_at(target)
    found = {name: getattr(there, name) for name in ("scorer", "openers") if getattr(there, name)}
    if not is_measure_given and options.measure in BY_PAIRS:
        # It stood in for a scorer on the source, and says nothing of what suits the target.
        found["measure"] = None
    options = options.giving(**found)
    study = study_of(model, source, options)
    own = with_default_measure(replace(study.options, measure=options.measure), target, label)
    prompts = _unseen(study, target, label).at_most(study.options.n_prompts, study.seed)
    measure = measure_for(study.runtime, own, response_pairs(target, label), prompts)
    measure.check(prompts)
    study = replace(study, measure=measure)
    settings = {"target_label": label, "target": key_of(prompts.prompts)}
    name = " → ".join(names_of(source, target))
    with study.running("transfer_direction", **study.place, **settings, stimuli=name) as record:
        measure = measure.settled_under(push := study.push(), record)
        runs = measure.scores(prompts, [[], push, opposite(push)], "Direction transfer")
        frames = dict(zip([UNSTEERED, STEERED, AWAY], runs, strict=True))
        outcome = measure.ruling(prompts, (push, []), **steering_claim(frames, measure))
    table, replies = conditions_table(frames, measure), stacked(frames, "condition")
    return DirectionTransfer(table, record, replies, **outcome)


def _unseen(study: Study, target: Stimuli, label: str | int) -> PromptSet:
    """Its prompts, less the groups that fitted the direction or may have chosen a dose."""
    parts, prompts = study.split, steering_prompts(target, label)
    texts = [*study.stimuli.take(parts.fitting).texts, *(parts.selection + parts.borrowed).texts]
    keys = {*map(text_key, texts), *texts_behind(study.direction, target)}
    seen = groups_seen(prompts, keys) | units_seen(target, keys)
    if not (unseen := prompts.where(group not in seen for group in prompts.groups)):
        raise InputError(
            "Every group of the target helped to fit the direction or to choose its setting, so "
            "none is left to test it on."
        )
    return unseen


def steering_claim(
    frames: dict[str, pd.DataFrame], measure: Measure, beats_controls: bool = True, more: str = ""
) -> dict[str, Any]:
    """Whether the carried direction steers. `more` is further evidence."""
    unsteered, steered = frames[UNSTEERED], frames[STEERED]
    gain, over_opposite = measure.effect(steered, unsteered), measure.effect(steered, frames[AWAY])
    before, after = (display.percent(mean_score(each)) for each in (unsteered, steered))
    steers = gain.matters and over_opposite.is_ahead
    has_room = mean_score(unsteered) < CEILING
    if steers:
        next_step = "It must also lead 20 random directions or more. If it does not, lower alpha."
    elif has_room:
        next_step = more_prompts(over_opposite if gain.matters else gain, len(steered))
    else:
        next_step = HARDER_PROMPTS
    return {
        "next_step": next_step,
        "holds": steers and beats_controls,
        "fails": gain.is_negligible and not steers and has_room,
        "evidence": (
            f"on {steered['score'].count()} prompts the score goes from {before} to {after}, which "
            f"is {gain}, and leads the opposite sign by {over_opposite}{more}"
        ),
        "steered": steered,
    }


def scores_panel(finding: Finding) -> plots.Panel:
    rows = finding.table.rename(columns={"condition": "label", "score": "value"})
    return plots.Panel(
        measure_in(finding.provenance).label, rows, "share", float(rows["value"].iloc[0])
    )
