"""The experiment itself: probe, fit, select on a third of the groups, and report on the rest."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from intent_interp.analyses.budgets import BUDGETS
from intent_interp.analyses.localization.result import Localization, random_scores, steering_curve
from intent_interp.analyses.localization.search import search, with_controls
from intent_interp.analyses.localization.verdict import decide
from intent_interp.analyses.probing import probe, probe_curve
from intent_interp.analyses.sweeps import Sweep
from intent_interp.core import InputError, assign_folds, checks
from intent_interp.runtime import AnyModel, Edit
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    Options,
    PromptSet,
    Setting,
    Study,
    bequest,
    doubted,
    lag_interval,
    ranked,
    remember_functions,
    rows_of,
    scores_by_setting,
    settings_table,
    study_of,
    takes_options,
)
from intent_interp.vectors import Activations, Direction, has_label, random_edits

FIRST_DEPTH, LAST_DEPTH = 0.2, 0.88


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
    """Probe every layer, find where and how hard to steer, and test that on held-out prompts.

    Directions are fitted, and doses and one setting chosen, on a third of the groups. The rest
    give the steering curve and the one primary test: the selected setting against the baseline.

    Args:
        layers: The layers to steer at. By default, an even grid.
        alphas: The doses to choose from. By default, a search. Both signs are always reported.
        budget: "quick" steers at 5 layers and reports on up to 48 prompts. "full" steers at 12,
            reports on up to 256, searches on more, and sets the selected setting against 19
            random directions of the same norm.
    """
    checks.choice(budget, "budget", BUDGETS)
    study = study_of(model, stimuli, options)
    return localize_study(study, layer_grid(study, layers, budget), positive_doses(alphas), budget)


def localize_study(
    study: Study, layers: list[int], alphas: list[float] | None, budget: str, **probing: Any
) -> Localization:
    stimuli, measure, seed, spend = study.stimuli, study.measure, study.seed, BUDGETS[budget]
    assign_folds(has_label(stimuli, study.toward), stimuli.units, seed)  # Refuses before any work.
    selection = study.split.selection.at_most(spend.n_selection_prompts, seed)
    held_out = study.held_out(spend.n_report_prompts)
    summary = partial(settings_table, measure=measure, mode=study.options.mode)
    with study.running("localize", budget=budget, layers=layers, alphas=alphas) as record:
        # Before block 0, the token that is read is the same for every stimulus.
        first = int(study.options.site == "resid_pre" and 0 not in layers)
        activations = study.collect(stimuli, range(first, study.runtime.backend.n_layers))
        direction = study.direction or study.fit(activations.take(study.split.fitting))
        probed = probe(activations, seed=seed, **probing)
        edit_for = partial(study.edit, direction=direction)
        run = partial(scores_by_setting, measure, edit_for)
        found = search(
            partial(
                run, selection.at_most(spend.n_ladder_prompts, seed), description="Finding doses"
            ),
            partial(run, selection, description="Selecting a setting"),
            summary,
            {layer: _dose_unit(study, direction, activations, layer) for layer in layers},
            alphas,
            spend.n_finalists,
        )
        replies = run(held_out, with_controls(found.doses), "Held-out prompts")
        selected, random = found.selected, None
        if selected is not None and (count := spend.n_random_directions):
            random = _random_replies(study, held_out, edit_for(selected), count)
        table = summary(replies)
        controls = [] if random is None else random_scores(random)["score"].tolist()
        outcome, verdict = decide(
            table, replies, selected, controls, probed, measure, study.options.mode
        )
        if outcome != "inconclusive":
            contrast = [edit_for(selected or _best_dose(table))], ()
            if doubt := measure.doubt(held_out, contrast, must_lead=outcome == "steers"):
                outcome, verdict = doubted(verdict, doubt)

    table.loc[table["alpha"] > 0, "p_corrected"] = _corrected_p_values(study, replies, found.doses)
    curve = steering_curve(table, replies)
    result = Localization(
        verdict=verdict,
        outcome=outcome,
        layer=None if selected is None else selected.layer,
        alpha=None if selected is None else selected.alpha,
        direction=direction,
        probe=probed,
        steering_onset=curve.onset(),
        lag_interval=lag_interval(probe_curve(probed), curve, seed),
        table=table,
        replies=replies,
        search=Sweep(summary(found.ladder), found.ladder, record),
        selection_replies=found.finals,
        random_replies=random,
        provenance=record | bequest(stimuli, study.options),
    )
    remember_functions(result, study.options)
    return result


def layer_grid(study: Study, layers: int | Iterable[int] | None, budget: str) -> list[int]:
    """By default, evenly deep ones among those that the direction has."""
    n_layers, count = study.runtime.backend.n_layers, BUDGETS[budget].n_layers
    held = range(n_layers) if study.direction is None else study.direction.layers
    if layers is None:
        even = (round(depth * n_layers) for depth in np.linspace(FIRST_DEPTH, LAST_DEPTH, count))
        nearest = [held[int(np.abs(np.subtract(held, layer)).argmin())] for layer in even]
        layers = nearest if len(held) > count else held
    return [study.checked_setting(layer, 1).layer for layer in checks.blocks(layers, n_layers)]


def positive_doses(alphas: float | Iterable[float] | None) -> list[float] | None:
    if alphas is None:
        return None
    sizes = {abs(checks.dose(alpha)) for alpha in checks.listed(alphas, "alphas")} - {0}
    if not sizes:
        raise InputError(
            "alphas holds no dose but 0. Give some, or leave it out to have them found."
        )
    return sorted(sizes)


def _dose_unit(study: Study, direction: Direction, activations: Activations, layer: int) -> float:
    """The power of two that, as an alpha, pushes about the length of the layer's activations."""
    length = float(direction.at(layer).norm())
    if study.direction is None or study.options.mode == "project_out" or not length:
        return 1.0
    return 2.0 ** round(np.log2(float(activations.at(layer).norm(dim=-1).mean()) / length))


def _best_dose(table: pd.DataFrame) -> Setting:
    return ranked(table.query("alpha > 0"))[0]


def _corrected_p_values(study: Study, replies: pd.DataFrame, doses: list[Setting]) -> list[float]:
    steered, baseline = [rows_of(replies, dose) for dose in doses], Setting(doses[0].layer, 0)
    return [each.p_value for each in study.measure.effects(steered, rows_of(replies, baseline))]


def _random_replies(study: Study, prompts: PromptSet, edit: Edit, count: int) -> pd.DataFrame:
    """Replies under `edit` with its vector turned to point at random."""
    turned = [[each] for each in random_edits(edit, count, study.seed)]
    frames = study.measure.scores(prompts, turned, "Random directions")
    setting = {"layer": edit.layer, "alpha": edit.strength}
    numbered = [frame.assign(direction=index, **setting) for index, frame in enumerate(frames)]
    return pd.concat(numbered, ignore_index=True)
