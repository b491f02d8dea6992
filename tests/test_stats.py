import numpy as np
import pytest
import scipy.stats

from intent_interp.core import stats
from intent_interp.study.onsets import Curve, lag_interval

GROUPS = np.repeat(np.arange(16), 4)


def clustered_draws(rng, mean):
    """Yes-or-no items whose groups differ widely."""
    return (rng.random(64) < rng.beta(mean, 1 - mean, 16)[GROUPS]).astype(float)


def test_for_many_independent_items_a_rate_has_wilsons_interval():
    expected = scipy.stats.binomtest(300, 1000).proportion_ci(method="wilson")
    found = stats.rate(np.arange(1000) < 300, np.arange(1000))
    assert found == pytest.approx((0.3, *expected), abs=1e-4)


def test_groups_that_all_agree_count_as_one_item_each():
    assert stats.rate(np.ones(64), GROUPS) == pytest.approx(stats.rate(np.ones(16), np.arange(16)))
    assert stats.gain(np.zeros(64), GROUPS).high == pytest.approx(1.96 * 2**0.5 / 18, abs=1e-4)


@pytest.mark.parametrize(("n_groups", "size"), [(6, 10), (16, 4)])
def test_intervals_cover_a_small_effect_when_a_groups_items_are_copies(n_groups, size):
    groups = np.repeat(np.arange(n_groups), size)
    draws = (np.random.default_rng(0).random((300, n_groups)) < 0.1)[:, groups].astype(float)
    for interval in (stats.rate, stats.gain):
        assert (
            np.mean([interval(d, groups).low <= 0.1 <= interval(d, groups).high for d in draws])
            >= 0.93
        )


def test_intervals_cover_the_truth_when_items_come_in_groups():
    rng = np.random.default_rng(0)
    rates = [stats.rate(clustered_draws(rng, 0.7), GROUPS) for _ in range(400)]
    changes = [clustered_draws(rng, 0.7) - clustered_draws(rng, 0.5) for _ in range(400)]
    gains = [stats.gain(change, GROUPS) for change in changes]
    assert 0.93 <= np.mean([low <= 0.7 <= high for _, low, high in rates]) <= 0.99
    assert 0.93 <= np.mean([low <= 0.2 <= high for _, low, high in gains]) <= 0.99


def test_the_paired_test_equals_scipys_exact_test_on_group_sums():
    changes = np.random.default_rng(0).normal(0.3, 1, 40)
    sums = changes.reshape(10, 4).sum(axis=1)
    expected = scipy.stats.permutation_test((sums,), np.sum, permutation_type="samples").pvalue
    assert stats.paired_p_values(changes[None], GROUPS[:40]).item() == pytest.approx(expected)


def test_many_tests_of_noise_reject_together_at_about_the_nominal_rate():
    rng = np.random.default_rng(0)
    smallest = [
        stats.paired_p_values(rng.normal(size=(10, 20)), np.arange(20)).min() for _ in range(300)
    ]
    assert 0.02 <= np.mean(np.array(smallest) < 0.05) <= 0.08


def curve(layers, means, *, p_value=0.001, eligible=None):
    gains = np.repeat(np.array(means, dtype=float)[:, None], 64, axis=1)
    eligible = np.array(eligible or [True] * len(layers))
    return Curve(layers, gains, GROUPS, np.full(len(layers), p_value < 0.05), eligible)


def test_an_onset_is_the_first_eligible_layer_with_90_percent_of_a_significant_peak():
    layers, means = [2, 5, 8, 11], [0.1, 0.44, 0.45, 0.5]
    assert curve(layers, means).onset() == 8
    assert curve(layers, means, eligible=[True, True, False, False]).onset() == 5
    assert curve(layers, means, eligible=[False] * 4).onset() is None
    assert curve(layers, means, p_value=0.2).onset() is None
    assert curve(layers, [-0.5] * 4).onset() is None


def test_the_lags_interval_is_no_finer_than_the_layer_grid():
    probe = curve(list(range(12)), [0] * 3 + [0.5] * 9)
    assert lag_interval(probe, curve([2, 6, 10], [0, 0, 0.5]), seed=0) == (7 - 3, 10 - 3)
    assert lag_interval(probe, curve([2, 6, 10], [0, 0, 0]), seed=0) is None


@pytest.mark.parametrize("means", [[0.5] * 12, [0] * 11 + [0.5], [0] + [0.5] * 11])
def test_there_is_no_lag_where_it_could_have_had_one_sign_only(means):
    assert lag_interval(curve(list(range(12)), means), curve([2, 6, 10], [0, 0, 0.5]), 0) is None


def test_an_item_left_out_counts_for_nothing():
    values, groups = np.array([1, 0, np.nan, 1, 1, np.nan]), np.array([0, 0, 1, 2, 3, 3])
    kept = ~np.isnan(values)
    for estimate in (stats.rate, stats.gain, stats.average):
        assert estimate(values, groups) == estimate(values[kept], groups[kept])
    assert stats.paired_p_values(values[None], groups) == [2 / 2**3]
    assert np.isnan(stats.rate(values[~kept], groups[~kept]).mean)
    assert stats.gain(values[~kept], groups[~kept])[1:] == (-1, 1)


def test_a_ratios_interval_ends_where_a_t_test_of_the_difference_turns():
    rng = np.random.default_rng(0)
    below, groups = rng.normal(3, 1, 12), np.arange(12)
    above = 0.4 * below + rng.normal(0, 0.5, 12)
    for end in stats.ratio(above, below, groups)[1:]:
        assert scipy.stats.ttest_1samp(above - end * below, 0).pvalue == pytest.approx(0.05)
    twice = (np.tile(each, 2) for each in (above, below, groups))
    assert stats.ratio(*twice) == pytest.approx(stats.ratio(above, below, groups))
    assert stats.ratio(above, below - below.mean() + 0.1, groups)[1:] == (-np.inf, np.inf)


def test_a_missing_score_beats_nothing_and_is_not_beaten():
    assert stats.rank_among(np.nan, np.zeros(30)) == 1
    assert stats.rank_among(1.0, np.array([0, np.nan, np.nan])) == 0.5
