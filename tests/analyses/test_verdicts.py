"""The search, the trial and the verdict, on scores whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from designs import COUNTS

from benchmarks.verdicts import Scenario, split_of, summary
from intent_interp.analyses.budgets import BUDGETS
from intent_interp.analyses.localization.depth import depth_curve
from intent_interp.analyses.localization.design import Design, Round, design_of
from intent_interp.analyses.localization.doses import matched
from intent_interp.analyses.localization.layer_gains import curve_of
from intent_interp.analyses.localization.search import search
from intent_interp.analyses.localization.trial import Trial
from intent_interp.analyses.localization.verdict import decide
from intent_interp.study import UNSTEERED, PromptSet, Setting

PUSH = Setting(0, 1.0)
PROMPTS = PromptSet.of([str(n) for n in range(24)])
DESIGN = Design(PROMPTS.take(range(8)), [Round(3, PROMPTS.take(range(8, 24)))], PROMPTS, False)


@pytest.mark.parametrize(
    ("scenario", "outcome", "least", "most"),
    [
        (Scenario(200, 1, 0.0), "steers", 0, 0.1),
        (Scenario(200, 1, 0.0), "no effect", 0.75, 1),
        (Scenario(200, 1, 0.2), "steers", 0.6, 1),
        (Scenario(200, 1, 0.35, any_push=True), "steers", 0, 0.1),
        (Scenario(24, 4, 0.35, any_push=True), "steers", 0, 0.1),
        (Scenario(24, 4, 0.35), "steers", 0.8, 1),
    ],
)
def test_simulated_verdicts_are_mostly_right(scenario, outcome, least, most):
    found = summary(scenario, range(30))
    assert least <= found[outcome] <= most
    assert found["covers"] >= 0.85
    assert abs(found["error"]) < 0.04
    assert found["replies"] < 1000


@pytest.mark.parametrize("shape", [(200, 1), (24, 4), (12, 3), (60, 2)])
def test_the_controls_prompts_choose_nothing_and_the_ladders_test_nothing(shape):
    parts = split_of(*shape, 0)
    design = design_of(parts, BUDGETS["quick"], seed=3)
    choosing = sum((prompts for _, prompts in design.rounds), design.ladder)
    assert set(choosing.groups).isdisjoint(parts.report.groups)
    assert set(design.ladder.texts).isdisjoint(design.test.texts)
    assert design.is_cross_fitted == (shape[0] < 96)
    assert design.is_cross_fitted or set(choosing.groups).isdisjoint(design.test.groups)


def searched(score, coherent=lambda _: 1, harms=lambda _: False, layers=(0,)):
    """`score` and `coherent` give a setting's shares, which hold on any 8 prompts in a row."""

    def run(prompts, settings):
        place = np.array(prompts.groups) % 8 / 8
        sound = {each: place[::-1] < coherent(each) for each in settings}
        return {
            each: prompts.table().assign(coherent=own, score=1.0 * ((place < score(each)) & own))
            for each, own in sound.items()
        }

    units = dict.fromkeys(layers, 1.0)
    return search(run, lambda settings: list(map(harms, settings)), DESIGN, units, None)


@pytest.mark.parametrize(
    ("window", "tried", "selected"),
    [
        ((0.35, 0.45), [0.25, 0.375, 0.5], 0.375),
        ((0.4, 0.45), [0.25, 0.375, 0.4375, 0.5], 0.4375),
        ((0.26, 0.27), [0.25, 0.3125, 0.375, 0.5], None),
        ((0.9, 0.45), [0.25, 0.5], None),
    ],
)
def test_a_window_narrower_than_a_doubling_is_found_in_two_splits(window, tried, selected):
    found = searched(lambda s: s.alpha >= window[0], lambda s: 0.5 if s.alpha >= window[1] else 1)
    assert sorted(setting.alpha for setting in found.ladder) == [0, *tried]
    assert (found.finalists[0].alpha if found.gains else None) == selected


@pytest.mark.parametrize(
    ("scores", "harmless_under", "chosen"),
    [
        ({0: 1, 1: 0.75}, {0: 9, 1: 9}, Setting(0, 0.5)),
        ({0: 1, 1: 0.75}, {0: 0, 1: 9}, Setting(1, 0.5)),
        ({0: 1, 1: 0.25}, {0: 0.4, 1: 9}, Setting(0, 0.35)),
        ({0: 1, 1: 0.25}, {0: 0, 1: 9}, Setting(0, 0.5)),
    ],
)
def test_a_harmless_setting_is_preferred_if_it_keeps_half_the_gain(scores, harmless_under, chosen):
    found = searched(
        lambda s: scores[s.layer] * (0.3 < s.alpha <= 0.5),
        harms=lambda s: s.alpha > harmless_under[s.layer],
        layers=(0, 1),
    )
    assert found.finalists[0] == chosen


def frame(good, sound=1.0, n=80, cut=False):
    place = np.arange(n) / n
    columns = {"score": 1.0 * (place < good), "coherent": place < sound, "is_cut": cut}
    return pd.DataFrame({"unit": range(n), **columns})


def verdict_for(steered, *, before=0.25, opposite=0, random=0.25, sound=(1, 1), **shape):
    scores = {
        UNSTEERED: frame(before, sound[0], **shape),
        PUSH: frame(steered, sound[1], **shape),
        PUSH.opposite: frame(opposite, **shape),
    }
    return decide(Trial(COUNTS, [PUSH], scores, random=frame(random, **shape)))


@pytest.mark.parametrize(
    ("evidence", "outcome", "reason"),
    [
        ({"steered": 0.75}, "steers", "50 points more than random directions"),
        ({"steered": 0.75, "cut": True}, "steers", "100% of the replies were cut at 1 token"),
        ({"steered": 0.75, "sound": (0.9, 0.85)}, "steers", "+50 points"),
        ({"steered": 0.75, "sound": (1, 0.85)}, "inconclusive", "only 85% of its replies"),
        ({"steered": 0.75, "opposite": 0.72}, "inconclusive", "leads the opposite sign by only"),
        ({"steered": 0.75, "random": 0.72}, "inconclusive", "leads random directions"),
        ({"steered": 0.25, "opposite": 0.9}, "inconclusive", "which was not chosen"),
        ({"steered": 0.4, "n": 20}, "inconclusive", "neither shows a gain nor rules one out"),
        ({"steered": 0.26}, "no effect", "No effect above"),
        ({"steered": 0.28, "n": 2000}, "no effect", "No effect above 4 points"),
        ({"steered": 0.95, "before": 0.95}, "ceiling", "scores 95%"),
        ({"steered": 0.9, "before": 0.9, "n": 20}, "inconclusive", "may be the ceiling"),
        ({"steered": 1, "before": 1, "cut": True}, "inconclusive", "cut at 1 token"),
        ({"steered": 0, "before": 0, "sound": (0.2, 0.2)}, "inconclusive", "even unsteered"),
    ],
)
def test_a_verdict_follows_the_evidence_and_an_open_one_has_a_next_step(evidence, outcome, reason):
    found = verdict_for(**evidence)
    assert found.outcome == outcome
    assert reason in f"{found.opening}: {found.evidence}"
    assert (found.next_step is None) == (outcome != "inconclusive")


def test_as_many_groups_as_the_next_step_asks_for_settle_it():
    asked = verdict_for(0.4, n=20).next_step
    assert "add about " in asked
    assert verdict_for(0.4, n=int(asked.split()[4])).outcome == "steers"


def test_a_rival_that_gains_at_some_cost_in_coherence_forbids_no_effect():
    scores = {UNSTEERED: frame(0.1), PUSH: frame(0.1), Setting(1, 1): frame(0.8, sound=0.85)}
    assert decide(Trial(COUNTS, [PUSH], scores)).outcome == "inconclusive"


def test_a_sure_but_tiny_lead_over_random_directions_is_not_steering():
    scores = {UNSTEERED: frame(0.1, n=2000), PUSH: frame(0.5, n=2000)}
    scores[PUSH.opposite], random = frame(0, n=2000), frame(0.48, n=2000)
    assert decide(Trial(COUNTS, [PUSH], scores, random=random)).next_step.startswith("Any push")


@pytest.mark.parametrize(
    ("first", "onset"), [(frame(0), 5), (frame(0.8), None), (frame(0, sound=0), None)]
)
def test_a_flat_curve_has_no_onset_even_after_a_layer_that_breaks(first, onset):
    doses = dict.fromkeys([2, 5, 8], 1.0)
    checks = {UNSTEERED: frame(0), Setting(2, 1): first}
    checks |= {Setting(layer, 1): frame(0.8) for layer in (5, 8)}
    curve = depth_curve(doses, doses, 1.0, None, checks, COUNTS, {})
    assert curve_of(curve.items).onset() == onset


def test_the_best_of_many_settings_that_do_nothing_is_corrected_to_nothing():
    rng, settings, raw, corrected = (
        np.random.default_rng(0),
        [Setting(n, 1) for n in range(8)],
        [],
        [],
    )
    for _ in range(60):
        scores = {s: frame(1, n=12).assign(score=rng.random(12)) for s in [UNSTEERED, *settings]}
        field = sorted(settings, key=lambda s: -scores[s]["score"].mean())
        raw.append(Trial(COUNTS, field, scores).gain.mean)
        corrected.append(Trial(COUNTS, field, scores, n_choosing=12).gain.mean)
    assert np.mean(raw) > 0.1
    assert np.mean(corrected) < 0.6 * np.mean(raw)


def test_doses_are_matched_whatever_the_power_law_and_stop_at_their_limit():
    laws = {0: (1, 2), 1: (30, 2), 2: (0.2, 3), 3: (5, 1.2), 4: (1e-4, 2)}

    def divergences(settings):
        return [laws[layer][0] * alpha ** laws[layer][1] for layer, alpha in settings]

    doses, reached = matched(divergences, dict.fromkeys(laws, 0.5), dict.fromkeys(laws, 2), 0.25)
    assert (doses.pop(4), reached[4]) == (2, pytest.approx(4e-4))
    assert divergences(list(doses.items())) == pytest.approx([0.25] * 4, rel=0.05)
