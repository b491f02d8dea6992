"""One rule says what is significant, and a stand-in measure must track the behaviour."""

import re

import numpy as np
import planted_model
import pytest
from planted_model import OPENERS, TASK

import intent_interp as ii
from intent_interp.study import Effect, more_prompts, paired_effects, toward_a_lead

STIMULI = planted_model.stimuli(24)
WORKS = {"layer": 2, "alpha": 0.25, "n_prompts": 16, "measure": "logprob"}
FEW = {"n_random": 20, "n_shuffled": 0}


@pytest.mark.parametrize(
    ("effect", "is_ahead"),
    [
        (Effect(0.12, 0.02, 0.28, 0.031), True),
        (Effect(0.12, -0.06, 0.28, 0.031), False),
        (Effect(0.12, 0.02, 0.28, 0.06), False),
        (Effect(0.12, 0.02, 0.28, np.nan), False),
    ],
)
def test_a_lead_needs_both_the_interval_and_the_test(effect, is_ahead):
    assert (effect.is_ahead, effect.reversed.is_behind) == (is_ahead, is_ahead)
    assert not effect.is_behind


def test_an_effect_too_small_to_matter_is_ahead_and_no_more():
    sure = Effect(0.002, 0.001, 0.003, 0.0001)
    assert (sure.is_ahead, sure.matters, Effect(0.12, 0.02, 0.28, 0.031).matters) == (
        True,
        False,
        True,
    )


def test_counts_that_stay_put_prove_less_than_smooth_scores_that_do():
    still, groups = np.zeros((1, 12)), np.arange(12)
    [counted], [smooth] = (paired_effects(still, groups, is_smooth=it) for it in (False, True))
    assert (counted.high > 0.1, smooth.high) == (True, 0)


@pytest.mark.parametrize("step", [more_prompts, toward_a_lead])
def test_as_many_prompts_as_a_control_asks_for_usually_settle_it(step):
    gains = np.repeat([1.0, -1.0, 0.0], [7, 3, 14])
    [found] = paired_effects(gains[None], np.arange(24))
    assert not found.is_ahead
    count = int(re.search(r"n_prompts=(\d+), not 24", step(found, 24))[1])
    repeats = np.random.default_rng(0).choice(gains, (40, count))
    settled = [paired_effects(each[None], np.arange(count))[0].is_ahead for each in repeats]
    assert 0.7 <= np.mean(settled) < 1


def test_more_prompts_are_not_advised_for_a_gain_too_small_to_matter():
    assert "n_prompts" not in toward_a_lead(Effect(0.01, -0.2, 0.22, 0.9), 24)


@pytest.mark.parametrize(
    ("scorer", "outcome", "reason"),
    [
        (planted_model.says_yes, "held", "by the openers' log-probability"),
        (lambda _, replies: [0] * len(replies), "inconclusive", "the replies score 0% and 0%"),
        (None, "inconclusive", "Give scorer="),
    ],
)
@pytest.mark.parametrize(
    ("control", "options"), [(ii.specificity, FEW), (ii.prompt_or_steer, {"instruction": "+" * 40})]
)
def test_openers_decide_only_where_the_replies_bear_them_out(
    planted, control, options, scorer, outcome, reason
):
    task = TASK | {"scorer": scorer, "openers": OPENERS}
    found = control(planted, STIMULI, **WORKS, **task, **options)
    assert found.outcome == outcome
    assert reason in f"{found.verdict} {found.next_step}"


def test_localize_does_not_steer_by_openers_that_replies_belie(planted):
    options = {"measure": "logprob", "openers": OPENERS, "layers": 2, "alphas": 0.25}
    found = planted_model.localize(planted, **options)
    assert (found.outcome, "cut at 1 token" in found.verdict) == ("steers", True)
    assert found.plot().data
    belied = planted_model.localize(planted, **options, scorer=lambda _, r: [0] * len(r))
    assert (belied.outcome, "does not track" in belied.verdict) == ("inconclusive", True)
