"""`opener_control`: does steering change the reply, or only its first words?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import InputError
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    BothWays,
    Finding,
    Measure,
    Options,
    PromptSet,
    Replies,
    Responses,
    inherited,
    more_prompts,
    opener_axis,
    run_both_ways,
    separations_table,
    signed_replies,
    study_of,
    takes_options,
    toward_a_lead,
    without_first_sentence,
)
from intent_interp.vectors import Push, cosine, cosine_floor, opposite, turned

FITTED, AXIS = "fitted direction", "opener axis"
WHOLE, BODY = "whole reply", "without the first sentence"
OFF_TOPIC = "off_topic"
SHORTER_LENGTHS, LONG_ENOUGH = (20, 45), 100


@dataclass(frozen=True, eq=False, repr=False)
class OpenerControl(Finding, kind="opener-control"):
    """The separation S of the fitted direction and of the opener axis, in parts of the reply.

    Attributes:
        table: A row per `direction` and `part` of the reply: the `separation` S, the same as a
            `share` of the prompts (`low`, `high`, `p_value`), and the share `coherent`.
        cosine: Between the direction, at its last layer steered, and the opener axis,
            or NaN with no openers.
        cosine_floor: What a random direction's |cosine| stays under 95% of the time.
        replies: The rows behind each S, by `sign`.
    """

    name = "Opener control"
    claim = "Steering changes more than the reply's opening."

    cosine: float
    cosine_floor: float
    replies: pd.DataFrame

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"part": "label", "direction": "series", "share": "value"})
        panel = plots.Panel("Separation: score steered toward, minus away", rows, "points", 0.0)
        return plots.forest_figure([panel], **self._heading())


@takes_options()
def opener_control(model: AnyModel, stimuli: Stimuli, *, options: Options) -> OpenerControl:
    """Steer both ways, and score the replies whole, without their first sentence, and cut short.

    Given openers, the axis that merely favours the wanted ones is steered too, at the same norm.
    By default, replies may run to 100 tokens, or further where the score needs that to settle.
    """
    if options.of is not None and not options.is_given("max_new_tokens"):
        length = inherited(options, stimuli).max_new_tokens
        options = options.giving(max_new_tokens=length and longer_replies(length))
    study = study_of(model, stimuli, options)
    if isinstance(study.measure, Replies):
        study = replace(study, measure=replace(study.measure, shortest=LONG_ENOUGH))
    place, prompts, measure = study.place, study.held_out_mix(), study.measure
    if not isinstance(measure, Replies) and type(measure) is not Responses:
        raise InputError(
            f"opener_control reads whole replies, so measure must be 'behaviour', or 'responses' "
            f"of a few sentences each, not {measure.name!r}."
        )
    openers = study.options.openers
    axis = openers and opener_axis(study.runtime, prompts.prompts[0], openers, measure.chat)
    with study.running("opener_control", **place, n_prompts=len(prompts)) as record:
        measure = measure.settled_under(push := study.push(), record)
        pushes = {(FITTED, WHOLE): push} | ({(AXIS, WHOLE): turned(push, axis)} if openers else {})
        runs: dict[tuple[str, str], BothWays] = {}
        for (name, _), run in run_both_ways(measure, prompts, pushes, "Opener control").items():
            toward = _parts(measure, prompts, pushes[name, WHOLE], run.toward)
            away = _parts(measure, prompts, opposite(pushes[name, WHOLE]), run.away)
            toward[BODY], away[BODY] = _excused(measure, (toward, away))
            runs |= {(name, part): BothWays(toward[part], away[part], measure) for part in toward}
        alignment = cosine(push[-1].values, axis) if openers else np.nan
        floor = cosine_floor(len(push[-1].values))
        claim = _claim(
            runs, f"its cosine with the direction is {alignment:z.2f} (random: under {floor:.2f})"
        )
        outcome = measure.ruling(prompts, (push, opposite(push)), **claim)
    table = separations_table(runs, "direction", "part")
    replies = signed_replies(runs, "direction", "part")
    return OpenerControl(table, record, alignment, floor, replies, **outcome)


def longer_replies(length: float) -> int:
    """Long enough to have a body, where `length` was enough to score."""
    return round(max(length, min(2.5 * length, LONG_ENOUGH)))


def _claim(runs: dict[tuple[str, str], BothWays], geometry: str) -> dict[str, Any]:
    whole, body = runs[FITTED, WHOLE], runs[FITTED, BODY]
    # Only replies that have a body can show the effect to be missing from it.
    testable, effect_of = whole.gaps * body.is_sound, whole.measure.effect_of
    shortfall = effect_of(testable / 2 - body.gaps, whole.toward, bound=2.0)
    evidence = (
        f"over {len(testable)} prompts, S = {whole.gaps.sum():.3g} for whole replies and "
        f"{body.gaps.sum():.3g} without their first sentence, which is {body.effect}"
    )
    if (AXIS, WHOLE) in runs:
        evidence += (
            f". The opener axis gives S = {runs[AXIS, WHOLE].gaps.sum():.3g}, and {geometry}"
        )
    if body.is_sound.sum() < whole.is_sound.sum() / 2:
        next_step = (
            "Most replies are one sentence long. Raise max_new_tokens if they were cut, or use "
            "prompts that call for more."
        )
    elif not whole.effect.matters:
        next_step = toward_a_lead(whole.effect, len(testable))
    else:
        unsettled = shortfall if shortfall.mean > 0 else body.effect
        next_step = more_prompts(unsettled, len(testable), unsettled.mean)
    return {
        "next_step": next_step,
        "holds": body.effect.matters and shortfall.mean <= 0,
        "fails": effect_of(testable, whole.toward).is_ahead and shortfall.is_ahead,
        "evidence": evidence,
        "steered": whole.both,
    }


def _parts(
    measure: Any, prompts: PromptSet, push: Push, whole: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    if isinstance(measure, Responses):
        [body] = replace(measure, skips_first_sentence=True).scores(prompts, [push], BODY)
        return {WHOLE: whole, BODY: body}
    body = measure.judged(prompts, [without_first_sentence(reply) for reply in whole["reply"]])
    # A reply of one sentence has no body to judge.
    body["coherent"] &= whole["coherent"] & (body["reply"] != "")
    shorter = measure.by_length(prompts, whole, SHORTER_LENGTHS)
    starts = {f"first {n} tokens": frame for n, frame in shorter.items() if n < measure.length}
    return {**starts, WHOLE: whole, BODY: body}


def _excused(measure: Measure, sides: Sequence[dict[str, pd.DataFrame]]) -> list[pd.DataFrame]:
    """The two bodies. What shows a reply to be on topic often stands in the very sentence that was
    removed, so it still counts, unless it is all that tells the two replies apart."""
    bodies = [side[BODY] for side in sides]
    if OFF_TOPIC not in measure.faults:
        return bodies
    are_alike, found = bodies[0][OFF_TOPIC] & bodies[1][OFF_TOPIC], []
    for side, body in zip(sides, bodies, strict=True):
        body = body.assign(**{OFF_TOPIC: are_alike | (body[OFF_TOPIC] & side[WHOLE][OFF_TOPIC])})
        passes = 1.0 - body[measure.faults].any(axis=1)
        found.append(body.assign(score=body["score"].mask(body["coherent"], passes)))
    return found
