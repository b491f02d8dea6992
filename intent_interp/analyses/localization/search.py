"""Finds a dose for each layer, and the one setting to test. It sees the selection prompts only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from intent_interp import stats
from intent_interp.analyses.settings import INCOHERENT, best_setting, ranked, settings_table
from intent_interp.analyses.trials import Setting, Trials
from intent_interp.runtime import Edit

FIRST_DOSES = (0.25, 0.5)
LOWEST_DOSE, HIGHEST_DOSE = 1 / 32, 2.0
# Neighbouring doses in this ratio or less are not split further.
FINEST_STEP = 1.25

EditFor = Callable[[int, float], Edit]


@dataclass(frozen=True)
class Search:
    """`doses` has one setting per layer. `ladder` and `finals` are the replies behind it."""

    doses: list[Setting]
    selected: Setting | None
    ladder: pd.DataFrame
    finals: pd.DataFrame


def search(
    trials: Trials,
    edit_for: EditFor,
    layers: Sequence[int],
    alphas: Sequence[float] | None,
    *,
    n_prompts: int,
    n_finalists: int,
    seed: int,
) -> Search:
    """Climb a ladder of doses on `n_prompts` prompts; try the best on all, with both signs."""
    ladder = _climb(trials.at_most(n_prompts, seed), edit_for, layers, alphas)
    rungs = settings_table(ladder).query("alpha > 0")
    doses = [_dose(rows) for _, rows in rungs.groupby("layer")]
    sound = [setting for setting in ranked(rungs[rungs["flag"] != INCOHERENT]) if setting in doses]
    finalists = sound[:n_finalists]
    if not finalists:
        return Search(doses, None, ladder, ladder.iloc[:0])
    finals = trials.run_settings(with_controls(finalists), edit_for, "Selecting a setting")
    return Search(doses, best_setting(settings_table(finals).query("alpha > 0")), ladder, finals)


def with_controls(settings: Sequence[Setting]) -> list[Setting]:
    """Each setting with its opposite and the baseline."""
    return [
        each
        for setting in settings
        for each in (setting.opposite, Setting(setting.layer, 0), setting)
    ]


def _climb(
    trials: Trials, edit_for: EditFor, layers: Sequence[int], alphas: Sequence[float] | None
) -> pd.DataFrame:
    first = [Setting(layer, alpha) for layer in layers for alpha in (0, *(alphas or FIRST_DOSES))]
    replies = trials.run_settings(first, edit_for, "Finding doses")
    while alphas is None and (rungs := _next_rungs(settings_table(replies))):
        more = trials.run_settings(rungs, edit_for, "Finding doses")
        replies = pd.concat([replies, more], ignore_index=True)
    return replies


def _next_rungs(table: pd.DataFrame) -> list[Setting]:
    return [
        Setting(int(rungs["layer"].iloc[0]), alpha)
        for _, rungs in table.query("alpha > 0").groupby("layer")
        if (alpha := _next_dose(rungs)) and LOWEST_DOSE <= alpha <= HIGHEST_DOSE
    ]


def _next_dose(rungs: pd.DataFrame) -> float | None:
    """Halve a dose that breaks the model; double one that holds and leaves room to gain.

    A layer may work only in a window narrower than a doubling. The sign of that is a dose that
    scores best yet breaks the model, so the step up to it is split.
    """
    alphas, scores = rungs["alpha"].tolist(), rungs["score"].tolist()
    broken = (rungs["flag"] == INCOHERENT).tolist()
    if broken[0]:
        return alphas[0] / 2
    if not broken[-1]:
        return alphas[-1] * 2 if max(scores) < 1 else None
    first = broken.index(True)
    if scores[first] > max(scores[:first]) and alphas[first] > FINEST_STEP * alphas[first - 1]:
        return (alphas[first - 1] + alphas[first]) / 2
    return None


def _dose(rungs: pd.DataFrame) -> Setting:
    """The coherent dose that scores best, or the smallest dose if none is coherent.

    Where no dose changes the score, the largest is the fairest test that the layer does nothing.
    """
    sound = rungs[rungs["flag"] != INCOHERENT]
    if sound.empty:
        return min(ranked(rungs))
    if abs(sound["gain"].max()) < stats.TIE:
        return max(ranked(sound[sound["gain"] > -stats.TIE]))
    return ranked(sound)[0]
