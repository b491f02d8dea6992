"""The experiment itself: probe, fit, search, test the choice, and draw it against depth."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from intent_interp.analyses.budgets import BUDGETS, Budget
from intent_interp.analyses.localization.depth import DepthCurve, depth_curve
from intent_interp.analyses.localization.design import Design, design_of
from intent_interp.analyses.localization.doses import dose_units, equal_doses
from intent_interp.analyses.localization.exemplars import exemplars
from intent_interp.analyses.localization.grid import layer_grid, positive_doses
from intent_interp.analyses.localization.layer_gains import curve_of, slope_items
from intent_interp.analyses.localization.pushes import Pushes, pushes_of, searched
from intent_interp.analyses.localization.result import Localization
from intent_interp.analyses.localization.search import HIGHEST_DOSE, Search
from intent_interp.analyses.localization.tables import (
    lengths_table,
    random_table,
    trial_tables,
)
from intent_interp.analyses.localization.trial import Trial, trial_of
from intent_interp.analyses.localization.verdict import (
    Resources,
    Verdict,
    at_its_cost,
    borne_out,
    decide,
    needs_whole_replies,
    sentence,
)
from intent_interp.analyses.probing import probe, probe_curve
from intent_interp.analyses.side_effects import side_effects_of
from intent_interp.analyses.sweeps import Sweep
from intent_interp.core import assign_folds, checks
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    UNSTEERED,
    Measure,
    Options,
    Replies,
    Scores,
    Setting,
    Study,
    bequest,
    lag_interval,
    naming_layers,
    remember_functions,
    replies_table,
    scores_by_setting,
    settings_table,
    study_of,
    takes_options,
)
from intent_interp.vectors import failure_to_learn, has_label


@takes_options(without=("of", "layer", "alpha", "n_prompts"))
def localize(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    layers: int | Iterable[int] | None = None,
    alphas: float | Iterable[float] | None = None,
    budget: str = "quick",
    options: Options,
) -> Localization:
    """Probe every layer, find where and how hard to steer, and test whether that effect is real.

    One setting is tested, against the baseline, random directions and its own opposite, and then
    for side effects. Every layer is compared with it at equal disturbance.

    With `method="learned"`, one vector is trained for all the `layers` together, and must also lead
    one trained on shuffled pairs. Almost any layer can be trained to steer, so there is no lag.

    Args:
        layers: The layers to search. By default, an even grid.
        alphas: The doses to choose from. By default, a search.
        budget: "quick" searches 5 layers, and takes about 900 replies. "full" searches 12, and
            tests on up to 512 prompts.
    """
    checks.choice(budget, "budget", BUDGETS)
    study = study_of(model, stimuli, options)
    return localize_study(study, layer_grid(study, layers, budget), positive_doses(alphas), budget)


def localize_study(
    study: Study, layers: list[int], alphas: list[float] | None, budget: str, **probing: Any
) -> Localization:
    study = study.over(layers)
    stimuli, seed, mode = study.stimuli, study.seed, study.options.mode
    assign_folds(has_label(stimuli, study.toward), stimuli.units, seed)  # Refuses before any work.
    design = design_of(study.split, BUDGETS[budget], seed)
    plan = {"budget": budget, "layers": layers, "alphas": alphas}
    with study.running("localize", **plan, cross_fitted=design.is_cross_fitted) as record:
        first = int(study.options.site == "resid_pre" and 0 not in layers)
        activations = study.collect(stimuli, range(first, study.runtime.backend.n_layers))
        pushes = pushes_of(study, activations, design)
        probed = probe(activations, seed=seed, **probing)
        units = dose_units(study, pushes.direction, activations)
        found = searched(pushes, design, {layer: units[layer] for layer in layers}, alphas)
        tested, trial = found.finalists[0], _trial(pushes, design, found, record)
        trial = _with_its_null(replace(trial, together=study.together), pushes, design)
        verdict = _verdict(trial, pushes, design, budget)
        selected = tested if found.gains or verdict.outcome == "steers" else None
        push = study.push(tested, pushes.direction)
        costs = selected and side_effects_of(study.runtime, push, **study.reading)
        verdict = at_its_cost(verdict, costs)
        curve, checked = None, {each: trial.scores[each] for each in (UNSTEERED, tested)}
        if not study.together:
            spend = BUDGETS[budget]
            curve, checked = _depth(trial, pushes, design, found, units, layers, spend, record)
        lengths = lengths_table(trial, design.test)

    if curve and verdict.outcome != "steers":
        curve = curve.without_onset()
    steering = curve_of(curve.items) if curve else None
    notes = costs.loss if costs else None, failure_to_learn(pushes.direction)
    ladder, (table, replies) = replies_table(found.ladder), trial_tables(trial, checked, mode)
    result = Localization(
        verdict=sentence(verdict, trial.measure, mode, probed, *notes),
        outcome=verdict.outcome,
        next_step=verdict.next_step,
        layer=selected and (layers if len(study.together) > 1 else selected.layer),
        alpha=selected and selected.alpha,
        effect=tuple(trial.gain),
        direction=pushes.direction,
        probe=probed,
        curve=curve,
        steering_onset=steering.onset() if steering else None,
        lag_interval=lag_interval(probe_curve(probed), steering, seed) if steering else None,
        side_effects=costs,
        table=naming_layers(table, study.together),
        replies=replies,
        lengths=lengths,
        search=Sweep(
            naming_layers(settings_table(ladder, trial.measure, mode), study.together),
            ladder,
            record,
        ),
        selection_replies=replies_table(found.rounds) if found.rounds else ladder.iloc[:0],
        random_replies=random_table(trial),
        shuffled_replies=trial.shuffled,
        provenance=record | bequest(stimuli, study.options),
    )
    remember_functions(result, study.options)
    return result


def _trial(pushes: Pushes, design: Design, found: Search, record: dict[str, Any]) -> Trial:
    """A small sample sets the replies' length, which is too little to base a ceiling on."""

    def by(measure: Measure) -> Trial:
        settled = measure.settled_under(pushes.fitted(found.finalists[0]), record)
        return trial_of(settled, pushes.fitted, pushes.at_random, design, found)

    trial = by(measure := pushes.study.measure)
    if isinstance(measure, Replies) and not measure.max_new_tokens and needs_whole_replies(trial):
        return by(replace(measure, shortest=measure.cap))
    return trial


def _with_its_null(trial: Trial, pushes: Pushes, design: Design) -> Trial:
    if not (pushes.study.learns and pushes.study.direction is None and trial.gain.matters):
        return trial
    [null] = trial.measure.scores(design.test, [pushes.shuffled(trial.tested)], "Shuffled pairs")
    return replace(trial, shuffled=null.assign(**trial.tested._asdict()))


def _verdict(trial: Trial, pushes: Pushes, design: Design, budget: str) -> Verdict:
    study = pushes.study
    verdict = decide(trial, study.options.mode, Resources(len(set(study.split.all.groups)), budget))
    return borne_out(verdict, trial.measure, design.test, pushes.fitted(trial.tested))


def _depth(
    trial: Trial,
    pushes: Pushes,
    design: Design,
    found: Search,
    units: Mapping[int, float],
    layers: list[int],
    budget: Budget,
    record: dict[str, Any],
) -> tuple[DepthCurve, Scores]:
    """The curve over every layer, and the scores that check it at `layers`."""
    study, tested = replace(pushes.study, measure=trial.measure), trial.tested
    doses, kls = equal_doses(study, pushes.direction, units, tested, HIGHEST_DOSE)
    unsteered = trial.scores[UNSTEERED][trial.n_choosing :].reset_index(drop=True)
    examples = exemplars(study, design.fresh, unsteered, found.ladder, budget.n_slope_replies)
    slopes = None
    if examples is not None:
        slopes = slope_items(study, pushes.direction, doses, design.fresh, examples)
    prompts = design.fresh.at_most(budget.n_check_prompts, study.seed)
    settings = [UNSTEERED, *(Setting(layer, doses[layer]) for layer in layers)]
    checked = scores_by_setting(trial.measure, pushes.fitted, prompts, settings, "Checking depths")
    return depth_curve(
        doses, kls, kls[tested.layer], slopes, checked, trial.measure, record
    ), checked
