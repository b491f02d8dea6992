"""Finds a dose for each layer, and the one setting to test. It sees the selection prompts only."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from intent_interp.core import stats
from intent_interp.study import INCOHERENT, Setting, best_setting, ranked

FIRST_DOSES = (0.25, 0.5)
LOWEST_DOSE, HIGHEST_DOSE = 1 / 32, 2.0
# Neighbouring doses in this ratio or less are not split further.
FINEST_STEP = 1.25

Run = Callable[[Sequence[Setting]], pd.DataFrame]
Summary = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class Search:
    """`doses` has one setting per layer. `ladder` and `finals` are the replies behind it."""

    doses: list[Setting]
    selected: Setting | None
    ladder: pd.DataFrame
    finals: pd.DataFrame


def search(
    on_a_few: Run,
    on_all: Run,
    summary: Summary,
    units: Mapping[int, float],
    alphas: Sequence[float] | None,
    n_finalists: int,
) -> Search:
    """Climb a ladder of doses on a few prompts, then try the best on all, with both signs.

    `units` has, for each layer to search, the alpha that counts as a dose of 1.
    """
    ladder = _climb(on_a_few, summary, units, alphas)
    rungs = summary(ladder).query("alpha > 0")
    doses = [_dose(rows) for _, rows in rungs.groupby("layer")]
    sound = [setting for setting in ranked(rungs[rungs["flag"] != INCOHERENT]) if setting in doses]
    finalists = sound[:n_finalists]
    if not finalists:
        return Search(doses, None, ladder, ladder.iloc[:0])
    finals = on_all(with_controls(finalists))
    return Search(doses, best_setting(summary(finals).query("alpha > 0")), ladder, finals)


def with_controls(settings: Sequence[Setting]) -> list[Setting]:
    """Each setting with its opposite and the baseline."""
    return [
        each
        for setting in settings
        for each in (setting.opposite, Setting(setting.layer, 0), setting)
    ]


def _climb(
    run: Run, summary: Summary, units: Mapping[int, float], alphas: Sequence[float] | None
) -> pd.DataFrame:
    first = {
        layer: alphas or [unit * dose for dose in FIRST_DOSES] for layer, unit in units.items()
    }
    replies = run([Setting(layer, alpha) for layer in first for alpha in (0, *first[layer])])
    while alphas is None and (rungs := _next_rungs(summary(replies), units)):
        replies = pd.concat([replies, run(rungs)], ignore_index=True)
    return replies


def _next_rungs(table: pd.DataFrame, units: Mapping[int, float]) -> list[Setting]:
    return [
        Setting(layer, alpha)
        for layer, unit in units.items()
        if (alpha := _next_dose(table[(table["layer"] == layer) & (table["alpha"] > 0)]))
        and LOWEST_DOSE <= alpha / unit <= HIGHEST_DOSE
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
