"""`knob_control`: does the direction carry the concept, or is it a knob on the behaviour itself?"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.side_effects import reported_facts
from intent_interp.core import InputError, shuffle_items, stats
from intent_interp.runtime import AnyModel, Edit
from intent_interp.scoring import coherent
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    GAIN,
    Effect,
    Finding,
    Measure,
    Options,
    PromptSet,
    Replies,
    Study,
    conditions_table,
    knows,
    measuring,
    opener_axis,
    stacked,
    study_of,
    takes_options,
)
from intent_interp.vectors import MIN_FOR_LDA, Fitter, cosine, cosine_floor, has_label

BEHAVIOUR = "with the behaviour direction"
HALVES, OWN_HALVES = "behaviour fit, half with half", "own fit, half with half"
READOUT = "last layer, with the opener axis"
REQUESTED, FACTS = "other label is spared the behaviour", "facts answered"
# From this cosine up, two directions count as one axis.
SAME_AXIS = 0.5
MAX_FITTED_PROMPTS, MIN_OF_EACH_BEHAVIOUR, N_SPLITS, N_SHUFFLES = 256, 4, 20, 60


@dataclass(frozen=True, eq=False, repr=False)
class KnobControl(Finding, kind="knob-control"):
    """How the direction lies to the behaviour, and what steering along it costs.

    Attributes:
        table: The costs: for each `check`, the unsteered and the steered `condition`, with the
            columns of `Sweep.table`.
        cosines: A row per `comparison`: its `cosine`, which is NaN where no direction could be
            fitted, and the `floor` that random directions, and fits to shuffled behaviour, stay
            under 95% of the time.
        replies: The rows behind the costs.
        fitted_replies: The unsteered replies to which the behaviour direction was fitted.
    """

    name = "Concept or knob"
    claim = "The direction is not a mere knob on the behaviour."

    cosines: pd.DataFrame
    replies: pd.DataFrame
    fitted_replies: pd.DataFrame

    def plot(self) -> Figure:
        floor = float(self.cosines["floor"].iloc[0])
        cosines = self.cosines.rename(columns={"comparison": "label", "cosine": "value"})
        costs = self.table.rename(
            columns={"check": "label", "condition": "series", "score": "value"}
        )
        panels = [
            plots.Panel("Cosine", cosines, "number", 0.0, (-floor, floor), "by chance, 95%"),
            plots.Panel("Share of replies", costs, "share"),
        ]
        return plots.forest_figure(panels, **self._heading())


@takes_options()
def knob_control(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    facts: Mapping[str, str | Iterable[str]] | None = None,
    options: Options,
) -> KnobControl:
    """Compare the direction with one fitted to what the model does, and count its side effects.

    The behaviour direction tells apart held-out prompts of one label by how their unsteered
    replies score. A noisy fit is far from everything, so the cosine is read against how well each
    of the two fits agrees with itself across halves of its groups. Of several layers, it reads
    the first.

    Args:
        facts: Neutral questions, each with the word or words that make a reply right. By default
            those of `side_effects`, whose answers most languages spell alike.
    """
    study = study_of(model, stimuli, options)
    place, measure, fitter = study.place, study.measure, study.fitter
    if measure.name == "logprob":
        raise InputError(
            "knob_control reads replies, so measure must be 'behaviour' or 'responses'."
        )
    own = study.held_out(MAX_FITTED_PROMPTS)
    costs = {FACTS: _quiz(study, facts or reported_facts())}
    if others := study.held_out_others():
        costs[REQUESTED] = measure, others
    openers, last = study.options.openers, study.runtime.backend.n_layers - 1
    axis = openers and opener_axis(study.runtime, own.prompts[0], openers, measure.chat)
    with study.running("knob_control", **place) as record:
        layers = study.layers_of(study.setting)
        direction = study.direction_at(*layers, *([] if study.learns else [last]))
        push = study.push(direction=direction)
        [unsteered] = measure.scores(own, [[]], "Unsteered replies")
        cosines, floor = _behaviour_cosines(study, fitter, own, unsteered, push[0])
        cosines[OWN_HALVES] = _own_agreement(study, fitter)
        if openers and last in direction.layers:
            cosines[READOUT] = cosine(direction.at(last), axis)
        frames = {
            check: dict(
                zip(["unsteered", "steered"], by.scores(prompts, [[], push], check), strict=True)
            )
            for check, (by, prompts) in costs.items()
        }
        for frame in frames.get(REQUESTED, {}).values():
            frame["score"] = frame["score"].mask(frame["coherent"], 1 - frame["score"])
        table = stacked(
            {check: conditions_table(frames[check], costs[check][0]) for check in costs}, "check"
        )
        claim = _claim(cosines, floor, table)
        if study.is_trained:
            claim["holds"] = False
            claim["evidence"] += ". A learned vector is trained to be a knob, so no more is claimed"
            claim["next_step"] = "Run localize with a fitted method=, and test that direction."
        outcome = measure.ruling(study.held_out(), (push, []), **claim, holds_by_a_lead=False)
    return KnobControl(
        **outcome,
        table=table,
        provenance=record,
        cosines=pd.DataFrame(
            {"comparison": list(cosines), "cosine": cosines.values(), "floor": floor}
        ),
        replies=stacked(
            {check: stacked(each, "condition") for check, each in frames.items()}, "check"
        ),
        fitted_replies=unsteered,
    )


def _quiz(study: Study, facts: Mapping[str, str | Iterable[str]]) -> tuple[Measure, PromptSet]:
    # A right answer may be too short for the study's own guard, and a broken one is a loss.
    guard = study.options.coherence and coherent
    options = replace(
        study.options, scorer=knows(facts), measure=None, coherence=guard, incoherent="fail"
    )
    questions, measure = measuring(study.runtime, list(facts), options, otherwise=Replies.name)
    return measure, questions.at_most(options.n_prompts, study.seed)


def _behaviour_cosines(
    study: Study, fit: Fitter, prompts: PromptSet, replies: pd.DataFrame, edit: Edit
) -> tuple[dict[str, float], float]:
    """The behaviour direction's cosines, and the floor that chance alone reaches."""
    floor = cosine_floor(len(edit.values))
    kept = replies["coherent"].to_numpy()
    does_it, groups = (replies["score"] >= 0.5).to_numpy()[kept], replies["unit"].to_numpy()[kept]
    if min(does_it.sum(), (~does_it).sum()) < MIN_OF_EACH_BEHAVIOUR:
        return {BEHAVIOUR: np.nan, HALVES: np.nan}, floor
    rows = study.measure.rows(prompts)
    spans = [range(len(row.prompt) - 1, len(row.prompt)) for row in rows]
    states = study.runtime.activations(
        rows, spans, edit.site, [edit.layer], batch_size=study.measure.batch_size
    )
    features = states[:, 0].double().numpy()[kept]
    rng = np.random.default_rng([study.seed, 7])
    # Activations fill few of their dimensions, so a meaningless fit is nearer than a random vector.
    shuffles = shuffle_items(does_it, N_SHUFFLES, rng)
    by_chance = [abs(cosine(edit.values, fit(features, labels))) for labels in shuffles]
    cosines = {
        BEHAVIOUR: cosine(edit.values, fit(features, does_it)),
        HALVES: _agreement(study, fit, features, does_it, groups),
    }
    return cosines, float(max(floor, np.quantile(by_chance, 1 - stats.SIGNIFICANCE)))


def _own_agreement(study: Study, fit: Fitter) -> float:
    """A direction that was not fitted to the labels is what it is, with no noise."""
    if not study.fits_its_direction:
        return 1.0
    third, features = (
        study.stimuli.take(study.split.fitting),
        study.fitting_features(study.setting.layer),
    )
    return _agreement(study, fit, features, has_label(third, study.toward), third.units)


def _agreement(
    study: Study,
    fit: Fitter,
    features: Float[ndarray, "item d"],
    labels: Bool[ndarray, " item"],
    groups: Int[ndarray, " item"],
) -> float:
    """The mean cosine between fits to two halves of the groups."""
    rng = np.random.default_rng([study.seed, 5])
    least = MIN_FOR_LDA if study.options.method == "lda" else 1
    halves = (np.isin(groups, rng.permutation(np.unique(groups))[::2]) for _ in range(N_SPLITS))
    cosines = [
        cosine(fit(features[half], labels[half]), fit(features[~half], labels[~half]))
        for half in halves
        if np.bincount(2 * half + labels, minlength=4).min() >= least
    ]
    return float(np.mean(cosines)) if cosines else np.nan


def geometry(cosines: dict[str, float], floor: float) -> tuple[bool, bool, str]:
    """Whether the two axes are shown to differ, whether they are shown to be one, and why."""
    found, halves = cosines[BEHAVIOUR], np.array([cosines[HALVES], cosines[OWN_HALVES]])
    if np.isnan(found):
        return False, False, "unsteered replies are too alike to fit a behaviour direction to"
    # Spearman and Brown: the cosine that fits this noisy would have, were they of one axis.
    ceiling = np.sqrt(np.prod(2 * halves / (1 + halves))) if (halves > floor).all() else np.nan
    reading = f"one axis, fitted as noisily, would give {ceiling:.2f}"
    if np.isnan(ceiling):
        reading = "the fits do not agree with themselves well enough to read that"
    return (
        bool(abs(found) + floor < SAME_AXIS * ceiling),
        bool(abs(found) >= SAME_AXIS or abs(found) - floor >= SAME_AXIS * ceiling),
        f"its cosine with a direction fitted to reply behaviour is {found:z.2f} (by chance: under "
        f"{floor:.2f}), and {reading}",
    )


def _claim(cosines: dict[str, float], floor: float, costs: pd.DataFrame) -> dict[str, Any]:
    differ, are_one, evidence = geometry(cosines, floor)
    steered = costs.query("condition == 'steered'")
    changes = {row["check"]: Effect.in_row(row, *GAIN) for _, row in steered.iterrows()}
    evidence += f". Steering changes neutral facts by {changes[FACTS]}"
    if REQUESTED in changes:
        evidence += (
            f". How often the other label is spared the behaviour changes by {changes[REQUESTED]}, "
            "as it might under either reading"
        )
    loss = changes[FACTS].reversed
    spares_facts = loss.is_negligible and not (loss.mean > 0 and loss.is_hinted)
    if np.isnan(cosines[BEHAVIOUR]):
        next_step = "Add prompts on which the unsteered model does better, or worse."
    elif not differ:
        next_step = "Add groups of stimuli, so that both fits are less noisy."
    else:
        next_step = "Facts may be lost. Lower alpha, or give more facts= and raise n_prompts."
    holds = differ and spares_facts
    return {"holds": holds, "fails": are_one, "evidence": evidence, "next_step": next_step}
