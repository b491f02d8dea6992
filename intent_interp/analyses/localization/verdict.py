"""What a trial shows, in one sentence, and what would settle it if it is open."""

import math
from typing import NamedTuple

import pandas as pd

from intent_interp.analyses.budgets import BUDGETS
from intent_interp.analyses.localization.trial import Trial
from intent_interp.analyses.probing import Probe
from intent_interp.analyses.side_effects import SideEffects
from intent_interp.core import display, percent, stats
from intent_interp.runtime import Condition
from intent_interp.study import (
    CEILING,
    HARDER_PROMPTS,
    LEAST_COHERENT,
    MANY_GROUPS,
    NEGLIGIBLE,
    READ_THE_REPLIES,
    SMALLEST,
    UNSTEERED,
    Effect,
    Measure,
    PromptSet,
    Replies,
    mean_score,
    score_estimate,
    signs_oppose,
    stays_coherent,
    wrong_way,
)

LONGER_REPLIES = "Raise max_new_tokens until the replies end by themselves."


class Verdict(NamedTuple):
    """`next_step` is `None` unless the outcome is inconclusive."""

    outcome: str
    opening: str
    evidence: str
    next_step: str | None = None


def inconclusive(evidence: str, next_step: str) -> Verdict:
    return Verdict("inconclusive", "Inconclusive", evidence, next_step)


class Resources(NamedTuple):
    """What a run had: groups of prompts, tested or not, and a budget."""

    n_groups: int
    budget: str = "quick"


def decide(trial: Trial, mode: str = "add", resources: Resources | None = None) -> Verdict:
    resources = resources or Resources(trial.scores[UNSTEERED]["unit"].nunique())
    baseline = trial.scores[UNSTEERED]
    if (share := baseline["coherent"].mean()) < LEAST_COHERENT:
        return inconclusive(
            f"even unsteered, only {share:.0%} of the replies are coherent",
            READ_THE_REPLIES,
        )
    if trial.gain.matters:
        found = _of_a_gain(trial, mode, resources)
    elif mean_score(baseline) >= CEILING - stats.TIE:
        found = _at_ceiling(trial, resources)
    else:
        found = _of_no_gain(trial, resources)
    cut = trial.measure.cut_short(pd.concat([baseline, trial.scores[trial.tested]]))
    return found._replace(evidence=f"{found.evidence}; {cut}") if cut else found


def borne_out(verdict: Verdict, measure: Measure, prompts: PromptSet, push: Condition) -> Verdict:
    """A firm verdict is open again if its measure cannot speak for the behaviour."""
    if verdict.next_step is not None:
        return verdict
    face_value = f"At face value it reads “{verdict.opening}: {verdict.evidence}”"
    if doubt := measure.doubt(prompts, (push, ()), must_lead=verdict.outcome == "steers"):
        return inconclusive(f"{doubt.cause}. {face_value}", f"{doubt.fix}.")
    if (replies := measure.stands_for) is None:
        return verdict
    steered, baseline = replies.scores(prompts, [push, ()], "Checking the measure")
    cut = replies.cut_short(pd.concat([steered, baseline]))
    if verdict.outcome == "ceiling" and may_be_cut_short(replies, baseline):
        return inconclusive(f"many of the replies never end. {face_value}", LONGER_REPLIES)
    return verdict._replace(evidence=f"{verdict.evidence}; {cut}") if cut else verdict


def at_its_cost(verdict: Verdict, costs: SideEffects | None) -> Verdict:
    """Nonsense in the wanted style can pass a scorer, but cannot answer a question."""
    if verdict.outcome != "steers" or costs is None or not costs.is_ruinous:
        return verdict
    return inconclusive(
        f"the push breaks the model, though {verdict.evidence}",
        "Read .side_effects.replies, and try lower alphas= or another method=, such as 'learned'.",
    )


def sentence(
    verdict: Verdict, measure: Measure, mode: str, probe: Probe, *notes: str | None
) -> str:
    how = "" if mode == "add" else f"with mode={mode!r}, "
    parts = [f"{verdict.opening}: {measure.by}{how}{verdict.evidence}", *notes]
    if not probe.beats_bag_of_words:
        parts.append(
            f"the probe ({probe.peak['accuracy']:.0%} at best) does not beat "
            f"bag of words ({probe.bag_of_words:.0%})"
        )
    return "; ".join(filter(None, parts)) + "."


def _of_a_gain(trial: Trial, mode: str, resources: Resources) -> Verdict:
    tested, effect = trial.tested, _effect(trial)
    if not stays_coherent(tested, trial.scores):
        return inconclusive(
            f"{effect}, but only {trial.scores[tested]['coherent'].mean():.0%} of its replies are "
            "coherent",
            f"Try a lower dose, as in layers={trial.together or tested.layer}, "
            f"alphas={0.75 * tested.alpha:g}.",
        )
    controls = {
        "one learned from shuffled pairs": trial.shuffled,
        "random directions of the same norm": trial.random,
    }
    if signs_oppose(mode):
        controls["the opposite sign"] = trial.scores[tested.opposite]
    leads = {name: trial.lead_over(own) for name, own in controls.items() if own is not None}
    for name, lead in leads.items():
        if not lead.matters:
            next_step = (
                "Any push seems to do as much here. Try other layers=, lower alphas= or another "
                "method=."
                if lead.mean < trial.gain.mean / 4
                else _more_groups(trial, lead.growth_needed(lead.mean), resources)
            )
            return inconclusive(f"{effect}, but it leads {name} by only {lead}", next_step)
    name, lead = next(iter(leads.items()))
    worse = wrong_way(trial.scores[tested], trial.scores[UNSTEERED])
    evidence = f"{effect}, {100 * lead.mean:.0f} points more than {name}"
    parts = [evidence, f"{worse:.0%} of the prompts move the wrong way", _what_moved(trial)]
    return Verdict("steers", "Steers", "; ".join(filter(None, parts)))


def _what_moved(trial: Trial) -> str:
    """The faults that the scorer tells apart."""
    before, after = trial.scores[UNSTEERED], trial.scores[trial.tested]
    return ", ".join(
        f"{name.replace('_', ' ')} {before[name].mean():.0%} to {after[name].mean():.0%}"
        for name in trial.measure.faults
    )


def _at_ceiling(trial: Trial, resources: Resources) -> Verdict:
    baseline, measure = trial.scores[UNSTEERED], trial.measure
    score, low, high = score_estimate(baseline)
    evidence = (
        f"unsteered, the model scores {percent(score)} ({low:.0%} to {high:.0%}) on "
        f"{baseline['score'].count()} prompts"
    )
    if may_be_cut_short(measure, baseline):
        return inconclusive(f"{evidence}, but many of its replies never end", LONGER_REPLIES)
    if _is_surely_at_ceiling(baseline):
        return Verdict("ceiling", "Already at ceiling", evidence)
    room = Effect(1 - score, 1 - high, 1 - low, math.nan)
    more = _more_groups(trial, room.growth_needed(NEGLIGIBLE - room.mean), resources)
    return inconclusive(
        f"{evidence}, which may be the ceiling, and {_effect(trial)}",
        f"{more} {HARDER_PROMPTS}",
    )


def needs_whole_replies(trial: Trial) -> bool:
    """Whether only the cut stands between this trial and a verdict on its ceiling."""
    baseline = trial.scores[UNSTEERED]
    is_high = not trial.gain.matters and mean_score(baseline) >= CEILING - stats.TIE
    return is_high and may_be_cut_short(trial.measure, baseline)


def may_be_cut_short(measure: Measure, baseline: pd.DataFrame) -> bool:
    """Whether a ceiling could be the work of the limit on a reply's length."""
    if not isinstance(measure, Replies):
        return False
    whole = baseline.assign(score=baseline["score"].mask(baseline["is_cut"], 0.0))
    return bool(baseline["is_cut"].mean() >= SMALLEST) and not _is_surely_at_ceiling(whole)


def _is_surely_at_ceiling(baseline: pd.DataFrame) -> bool:
    """High, and with an interval that leaves no room for a gain that would matter."""
    score, low, _ = score_estimate(baseline)
    return score >= CEILING - stats.TIE and low >= 1 - NEGLIGIBLE - stats.TIE


def _of_no_gain(trial: Trial, resources: Resources) -> Verdict:
    baseline, gain = trial.scores[UNSTEERED], trial.gain
    settings = [setting for setting in trial.scores if setting.alpha]
    effects = trial.measure.effects([trial.scores[setting] for setting in settings], baseline)
    gains = dict(zip(settings, effects, strict=True)) | {trial.tested: gain}
    other, best = max(gains.items(), key=lambda pair: (pair[1].matters, pair[1].high))
    rival = f"{trial.name_of(other)}, which was not chosen, changes it by {best}"
    if best.matters:
        how = f"layers={trial.together or other.layer}, alphas={other.alpha:g}"
        how = how if other.alpha > 0 else "the direction negated"
        return inconclusive(
            f"{_effect(trial)}, but {rival}", f"Test that on new prompts=, with {how}."
        )
    if not stays_coherent(trial.tested, trial.scores):
        return inconclusive(
            f"{_effect(trial)}, and even this best of the search breaks the replies",
            f"Try doses under {trial.tested.alpha:g}, as alphas=, or read .search.replies.",
        )
    # A claim about every setting holds only if it holds for each, so it needs no correction.
    if best.is_negligible:
        evidence = (
            f"from {percent(mean_score(baseline))} on {baseline['score'].count()} prompts, "
            "neither the best settings of the search nor the opposite of its choice gain more"
        )
        evidence += f"; {_effect(trial)}" if gain.is_behind else ""
        bound = display.counted(max(math.ceil(100 * best.high), 0), "point")
        return Verdict("no effect", f"No effect above {bound}", evidence)
    evidence = _effect(trial) if best is gain else f"{_effect(trial)}, and {rival}"
    return inconclusive(
        f"{evidence}, which neither shows a gain nor rules one out",
        _more_groups(trial, best.growth_needed(), resources),
    )


def _effect(trial: Trial) -> str:
    name, gain = trial.name_of(trial.tested), trial.gain
    before, after = (trial.scores[setting] for setting in (UNSTEERED, trial.tested))
    mean, low, high = map(display.points, gain[:3])
    prompts, corrected = (
        ("", " once corrected for the choice") if trial.n_choosing else ("held-out ", "")
    )
    return (
        f"{name} takes the score from {percent(mean_score(before))} to "
        f"{percent(mean_score(after))} on {after['score'].count()} {prompts}prompts ({mean} points"
        f"{corrected}, 95% interval {low} to {high}, {display.p_value(gain.p_value)})"
    )


def _more_groups(trial: Trial, growth: float, resources: Resources) -> str:
    """How to test `growth` times as many."""
    n_tested = trial.scores[UNSTEERED]["unit"].nunique()
    needed = n_tested * growth
    # Once groups are many, a third of them are kept out of the test.
    whole = resources.n_groups - n_tested + needed
    missing = (whole if whole < MANY_GROUPS else 1.5 * needed) - resources.n_groups
    steps = [f"add about {10 * math.ceil(missing / 10)} groups of prompts"] if missing > 0 else []
    if resources.budget == "quick" and needed > BUDGETS["quick"].n_report_prompts:
        steps.append("use budget='full'")
    advice = " and ".join(steps) or "test this setting on all of them, with sweep"
    return f"It would take about {needed:.0f} groups in the test, not {n_tested}: {advice}."
