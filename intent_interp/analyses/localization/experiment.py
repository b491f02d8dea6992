"""The experiment itself: probe, fit, select on a third of the groups, and report on the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from intent_interp import checks
from intent_interp.analyses.activations import has_label
from intent_interp.analyses.findings import by_measure
from intent_interp.analyses.fitting import ALL_METHODS
from intent_interp.analyses.localization.result import Localization, random_scores, steering_curve
from intent_interp.analyses.localization.search import search, with_controls
from intent_interp.analyses.localization.verdict import decide
from intent_interp.analyses.onsets import lag_interval
from intent_interp.analyses.probing import probe, probe_curve
from intent_interp.analyses.resampling import assign_folds
from intent_interp.analyses.settings import settings_table
from intent_interp.analyses.steering import random_edits, steering_edit
from intent_interp.analyses.study import Options, Study, study_of
from intent_interp.analyses.sweeps import Sweep
from intent_interp.analyses.trials import Trials
from intent_interp.cluster import takes_cluster
from intent_interp.errors import InputError
from intent_interp.journal import Folder
from intent_interp.runtime import AnyModel, Edit
from intent_interp.scoring import Scorer, coherent
from intent_interp.stimuli import Stimuli


@dataclass(frozen=True)
class Budget:
    """How many layers to steer at, and the most prompts that each stage may use."""

    n_layers: int
    n_ladder_prompts: int
    n_selection_prompts: int
    n_report_prompts: int
    n_finalists: int
    n_random_directions: int


# Beating all of 19 random directions is a permutation test at 0.05.
BUDGETS = {"quick": Budget(5, 8, 16, 48, 2, 0), "full": Budget(12, 32, 128, 256, 4, 19)}
FIRST_DEPTH, LAST_DEPTH = 0.2, 0.88


@takes_cluster
def localize(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    toward: str | int | None = None,
    scorer: Scorer | None = None,
    prompts: Any = None,
    layers: int | Iterable[int] | None = None,
    alphas: float | Iterable[float] | None = None,
    budget: str = "quick",
    method: str = "logistic",
    coherence: Scorer | None = coherent,
    max_new_tokens: int = 40,
    seed: int = 0,
    chat: bool | None = None,
    batch_size: int | None = None,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Localization:
    """Probe every layer, find where and how hard to steer, and test that on held-out prompts.

    Directions are fitted, and doses and one setting chosen, on a third of the groups. The rest
    give the steering curve and the one primary test: the selected setting against the baseline.

    Args:
        toward: The label to steer toward. A built-in set has its own, and its own scorer. Of
            "positive" and "negative", the default is the first.
        scorer: `(prompts, replies)` to one number in [0, 1] per reply, 1 for the wanted behaviour.
            Without one, prompts with paired responses are measured by the log-probability of those
            responses, and nothing is generated.
        prompts: The prompts to steer on; as `Stimuli`, they bring their groups. By default, the
            texts labelled `toward`.
        layers: The layers to steer at. By default, an even grid.
        alphas: The doses to choose from. By default, a search. Both signs are always reported.
        budget: "quick" steers at 5 layers and reports on up to 48 prompts. "full" steers at 12,
            reports on up to 256, searches on more, and sets the selected setting against 19
            random directions of the same norm.
        method: As for `fit_direction`.
        coherence: As for `sweep`, as are `chat`, `batch_size` and `run_folder`.
        seed: Fixes the split, the probe's folds and null, and the random directions.
        cluster: Where to run the model: a `Cluster`, a number of local workers, or an address.
    """
    options = Options(
        toward=toward,
        scorer=scorer,
        prompts=prompts,
        method=method,
        coherence=coherence,
        max_new_tokens=max_new_tokens,
        seed=seed,
        chat=chat,
        batch_size=batch_size,
        run_folder=run_folder,
    )
    checks.choice(budget, "budget", BUDGETS)
    study = study_of("localize", model, stimuli, options, methods=ALL_METHODS, takes_pairs=True)
    return localize_study(study, layers, alphas, budget)


def localize_study(
    study: Study,
    layers: int | Iterable[int] | None,
    alphas: float | Iterable[float] | None,
    budget: str,
    **probe_options: Any,
) -> Localization:
    runtime, stimuli, seed, effort = study.runtime, study.stimuli, study.seed, BUDGETS[budget]
    grid, doses = layer_grid(layers, runtime.backend.n_layers, effort), positive_doses(alphas)
    assign_folds(has_label(stimuli, study.toward), stimuli.units, seed)  # Refuses before any work.
    selection = study.trials.take(study.parts.selection).at_most(effort.n_selection_prompts, seed)
    held_out = study.held_out(effort.n_report_prompts)
    with study.running(budget=budget, layers=grid, alphas=doses) as record:
        activations = study.collect(stimuli)
        direction = study.fit(activations.take(study.parts.fitting))
        probed = probe(activations, seed=seed, **probe_options)
        edit_for = partial(steering_edit, runtime, direction)
        found = search(
            selection,
            edit_for,
            grid,
            doses,
            n_prompts=effort.n_ladder_prompts,
            n_finalists=effort.n_finalists,
            seed=seed,
        )
        replies = held_out.run_settings(with_controls(found.doses), edit_for, "Held-out prompts")
        selected, random = found.selected, None
        if selected is not None and (count := effort.n_random_directions):
            random = _random_replies(held_out, edit_for(*selected), count, seed)

    table = settings_table(replies)
    curve = steering_curve(table, replies)
    table.loc[table["alpha"] > 0, "p_corrected"] = curve.p_corrected
    controls = [] if random is None else random_scores(random)["score"].tolist()
    outcome, verdict = decide(table, replies, selected, controls, probed, by_measure(record))
    return Localization(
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
        search=Sweep(settings_table(found.ladder), found.ladder, record),
        selection_replies=found.finals,
        random_replies=random,
        provenance=record,
    )


def layer_grid(layers: int | Iterable[int] | None, n_layers: int, effort: Budget) -> list[int]:
    if layers is None:
        depths = np.linspace(FIRST_DEPTH, LAST_DEPTH, effort.n_layers)
        even = [min(round(depth * n_layers), n_layers - 1) for depth in depths]
        layers = even if n_layers > effort.n_layers else range(n_layers)
    return checks.blocks(layers, n_layers)


def positive_doses(alphas: float | Iterable[float] | None) -> list[float] | None:
    if alphas is None:
        return None
    sizes = {abs(checks.dose(alpha)) for alpha in checks.listed(alphas, "alphas")} - {0}
    if not sizes:
        raise InputError(
            "alphas holds no dose but 0. Give some, or leave it out to have them found."
        )
    return sorted(sizes)


def _random_replies(trials: Trials, edit: Edit, count: int, seed: int) -> pd.DataFrame:
    """Replies under `edit` with its vector turned to point at random."""
    turned = [[each] for each in random_edits(edit, count, seed)]
    frames = trials.run(turned, "Random directions")
    setting = {"layer": edit.layer, "alpha": edit.strength}
    numbered = [frame.assign(direction=index, **setting) for index, frame in enumerate(frames)]
    return pd.concat(numbered, ignore_index=True)
