"""Finds the one setting to test: a ladder of doses, then rounds that narrow the field."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from intent_interp.analyses.localization.design import Design
from intent_interp.core import stats
from intent_interp.study import UNSTEERED, PromptSet, Scores, Setting, mean_score, stays_coherent

FIRST_DOSES = (0.25, 0.5)
LOWEST_DOSE, HIGHEST_DOSE = 1 / 32, 2.0
# Neighbouring doses in this ratio or less are not split further.
FINEST_STEP = 1.25
# On the ladder's few prompts, only a fall of more than this, in coherence or score, tells.
CLEAR_FALL = 0.25
# What is tried, as shares of its dose, in place of a winner that does harm.
GENTLER = (0.85, 0.7)

Run = Callable[[PromptSet, Sequence[Setting]], Scores]
Harms = Callable[[Sequence[Setting]], Sequence[bool]]


@dataclass(frozen=True)
class Search:
    """What was tried, and the `finalists`, of which the first is the one to test.

    `rounds` has each setting's scores on the prompts of all the rounds that it reached.
    """

    finalists: list[Setting]
    gains: bool
    ladder: Scores
    rounds: Scores


def search(
    run: Run,
    harms: Harms,
    design: Design,
    units: Mapping[int, float],
    alphas: Sequence[float] | None,
) -> Search:
    """`units` has, for each layer to search, the alpha that counts as a dose of 1."""
    ladder = _climb(run, design.ladder, units, alphas)
    field, rounds, scores = _entrants(ladder), Scores(), ladder
    for n_settings, prompts in design.rounds:
        field = field[:n_settings]
        if prompts:
            rounds |= joined(rounds, run(prompts, [UNSTEERED, *field]))
            scores = joined(ladder, {each: rounds[each] for each in (UNSTEERED, *field)})
            field = _ranked(field, scores)

    def harmless(settings: Sequence[Setting]) -> list[Setting]:
        """Of those that keep half of the winner's gain."""
        least = max(_gain(field[0], scores) / 2, stats.TIE)
        near = [s for s in settings if _gain(s, scores) >= least and stays_coherent(s, scores)]
        return [s for s, does in zip(near, harms(near) if near else (), strict=True) if not does]

    gains = _gain(best := field[0], scores) > stats.TIE and stays_coherent(best, scores)
    preferred = (harmless([best]) or harmless(field[1:])) if gains else []
    if gains and not preferred and alphas is None:
        gentler = [Setting(best.layer, round(share * best.alpha, 6)) for share in GENTLER]
        later = Scores()
        for _, prompts in design.rounds:
            later = joined(later, run(prompts, gentler)) if prompts else later
        scores, rounds = scores | joined(run(design.ladder, gentler), later), rounds | later
        preferred = harmless(_ranked(gentler, scores))
    return Search(list(dict.fromkeys([*preferred[:1], *field])), gains, ladder, rounds)


def joined(earlier: Scores, later: Scores) -> Scores:
    """The settings of `later`, with any scores that they had `earlier` in front."""
    parts = {each: [earlier.get(each), later[each]] for each in later}
    return {each: pd.concat(own, ignore_index=True) for each, own in parts.items()} or earlier


def _gain(setting: Setting, scores: Scores) -> float:
    return round(_score(scores[setting]) - _score(scores[UNSTEERED]), 9)


def _score(frame: pd.DataFrame) -> float:
    return mean_score(frame) if frame["score"].count() else 0.0


def _ranked(settings: Sequence[Setting], scores: Scores) -> list[Setting]:
    """Coherent ones first. Ties go to the smaller dose, unless neither changes the score."""

    def key(setting: Setting) -> tuple[bool, float, float, int]:
        gain = _gain(setting, scores)
        dose = setting.alpha if gain else -setting.alpha
        return not stays_coherent(setting, scores), -gain, dose, setting.layer

    return sorted(settings, key=key)


def _is_broken(setting: Setting, ladder: Scores) -> bool:
    lost = ladder[UNSTEERED]["coherent"].mean() - ladder[setting]["coherent"].mean()
    return bool(lost > CLEAR_FALL + stats.TIE)


def _entrants(ladder: Scores) -> list[Setting]:
    """Of the rungs that hold, each layer's pick and then the rest. If none does, the smallest."""
    rungs = [setting for setting in ladder if setting.alpha]
    whole = [setting for setting in rungs if not _is_broken(setting, ladder)]
    ranked = sorted(whole, key=lambda s: (-_gain(s, ladder), -s.alpha, s.layer))
    picks = []
    for layer in dict.fromkeys(setting.layer for setting in ranked):
        gains = {setting: _gain(setting, ladder) for setting in ranked if setting.layer == layer}
        best = max(gains.values())
        # Few prompts cannot rank close doses, and the larger usually does more, if more is left.
        close = [setting for setting, gain in gains.items() if gain >= best - CLEAR_FALL / 2]
        perfect = [setting for setting in close if _score(ladder[setting]) >= 1]
        picks.append(min(perfect) if perfect else max(close))
    return list(dict.fromkeys(picks + ranked)) or [min(rungs, key=lambda setting: setting.alpha)]


def _climb(
    run: Run, prompts: PromptSet, units: Mapping[int, float], alphas: Sequence[float] | None
) -> Scores:
    first = [
        Setting(layer, alpha)
        for layer, unit in units.items()
        for alpha in alphas or [unit * dose for dose in FIRST_DOSES]
    ]
    ladder = run(prompts, [UNSTEERED, *first])
    while alphas is None and (rungs := _next_rungs(ladder, units)):
        ladder |= run(prompts, rungs)
    return ladder


def _next_rungs(ladder: Scores, units: Mapping[int, float]) -> list[Setting]:
    return [
        Setting(layer, alpha)
        for layer, unit in units.items()
        if (alpha := _next_dose(sorted(s for s in ladder if s.layer == layer and s.alpha), ladder))
        and LOWEST_DOSE <= alpha / unit <= HIGHEST_DOSE
    ]


def _next_dose(rungs: Sequence[Setting], ladder: Scores) -> float | None:
    """Halve a dose that breaks the model; double one that holds and may yet gain.

    A layer may work only in a window narrower than a doubling. The sign of that is a dose that
    scores best yet breaks the model, so the step up to it is split.
    """
    alphas, scores = [rung.alpha for rung in rungs], [_score(ladder[rung]) for rung in rungs]
    broken = [_is_broken(rung, ladder) for rung in rungs]
    if broken[0]:
        return alphas[0] / 2
    if not broken[-1]:
        is_derailed = max(scores) - scores[-1] > CLEAR_FALL + stats.TIE
        return None if is_derailed or max(scores) >= 1 else alphas[-1] * 2
    first = broken.index(True)
    if scores[first] > max(scores[:first]) and alphas[first] > FINEST_STEP * alphas[first - 1]:
        return (alphas[first - 1] + alphas[first]) / 2
    return None
