"""Intervals and tests for items that come in groups, whose members may be near copies.

Every interval is 95% and every paired test two-sided. A NaN marks an item that is left out,
except in `ratio`.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.stats
from jaxtyping import Float, Int, Shaped
from numpy import ndarray

SIGNIFICANCE = 0.05
MAX_SIGN_PATTERNS = 2**16
# Sums that are equal on paper may differ in their last bits.
TIE = 1e-9


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def rate(values: Shaped[ndarray, " item"], groups: Int[ndarray, " item"]) -> Estimate:
    """The mean of values in [0, 1]: Wilson's interval at the groups' effective sample size.

    That size is estimated with a failure and a pass added. Until the data show otherwise a group
    then counts as one item, even at 0% or 100%.
    """
    mean, values, groups = _counted(values, groups)
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return Estimate(mean, 0.0, 1.0)
    padded_mean, variance = _padded(values, groups, extremes=(0, 1))
    size = padded_mean * (1 - padded_mean) / variance - 2 * _design_effect(values, groups)
    size = np.clip(size, n_groups, len(values))
    pull = _critical_value(n_groups) ** 2 / size
    centre = (mean + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return Estimate(mean, *np.clip([centre - reach, centre + reach], [0, mean], [mean, 1]).tolist())


def gain(
    differences: Float[ndarray, " item"], groups: Int[ndarray, " item"], bound: float = 1.0
) -> Estimate:
    """The mean of paired differences within ±`bound`, which is 2 for differences of differences.

    The clustered t interval is widened to enclose Bonett and Price's, which adds an item that
    gains and one that loses. A few unchanged groups then cannot prove a null.
    """
    mean, differences, groups = _counted(differences, groups)
    if len(np.unique(groups)) < 2:
        return Estimate(mean, -bound, bound)
    _, low, high = average(differences, groups)
    centre, variance = _padded(differences, groups, extremes=(-1, 1))
    reach = scipy.stats.norm.isf(SIGNIFICANCE / 2) * np.sqrt(variance)
    low, high = min(low, centre - reach), max(high, centre + reach)
    return Estimate(mean, float(max(low, -bound)), float(min(high, bound)))


def average(values: Float[ndarray, " item"], groups: Int[ndarray, " item"]) -> Estimate:
    """The mean of unbounded values, with a t interval from the spread between groups."""
    mean, values, groups = _counted(values, groups)
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return Estimate(mean, -np.inf, np.inf)
    reach = float(_critical_value(n_groups) * np.sqrt(_clustered_variance(values, groups)))
    return Estimate(mean, mean - reach, mean + reach)


def ratio(
    above: Float[ndarray, " item"], below: Float[ndarray, " item"], groups: Int[ndarray, " item"]
) -> Estimate:
    """One mean over another, with Fieller's interval. It has no ends if `below` may be 0."""
    top, bottom, n_groups = above.mean(), below.mean(), len(np.unique(groups))
    unbounded = Estimate(float(top / bottom), -np.inf, np.inf)
    if n_groups < 2:
        return unbounded
    residuals = group_sums(np.stack([above - top, below - bottom]), groups)
    spread = _critical_value(n_groups) ** 2 * n_groups * np.cov(residuals) / len(groups) ** 2
    [[constant, linear], [_, square]] = np.outer([top, bottom], [top, bottom]) - spread
    if square <= 0:
        return unbounded
    reach = np.sqrt(max(linear**2 - constant * square, 0))
    return Estimate(
        unbounded.mean, float((linear - reach) / square), float((linear + reach) / square)
    )


def paired_p_values(
    differences: Float[ndarray, "test item"], groups: Int[ndarray, " item"], seed: int = 0
) -> Float[ndarray, " test"]:
    """Sign-flip tests of whole groups, corrected together by the largest statistic.

    Exact up to 16 groups, sampled beyond.
    """
    sums = group_sums(differences, groups)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True).clip(min=TIE)
    n_groups = sums.shape[1]
    if 2**n_groups <= MAX_SIGN_PATTERNS:
        patterns = np.array(list(product([1, -1], repeat=n_groups)))
        blocks: Iterable[ndarray] = np.array_split(patterns, 32)  # Tests may be thousands.
    else:
        blocks = _drawn_signs(n_groups, np.random.default_rng(seed))
    largest = np.concatenate([np.abs(signs @ sums.T).max(axis=1) for signs in blocks])
    return share_reaching(largest[:, None], np.abs(sums.sum(axis=1)))


def share_reaching(
    null: Float[ndarray, "draw #test"], observed: Float[ndarray, " test"]
) -> Float[ndarray, " test"]:
    """A permutation p-value. `null` must include the observed draw."""
    return (null >= observed - TIE).mean(axis=0)


def rank_among(observed: float, controls: Float[ndarray, " control"]) -> float:
    """A one-sided p-value: the share of the controls, with the observed value, that reach it."""
    if np.isnan(observed):
        return 1.0
    controls = controls[~np.isnan(controls)]
    return float(share_reaching(np.append(controls, observed)[:, None], np.array([observed]))[0])


def bootstrap_means(
    values: Float[ndarray, "curve item"],
    groups: Int[ndarray, " item"],
    rng: np.random.Generator,
    n_resamples: int = 2000,
) -> Float[ndarray, "resample curve"]:
    """Each curve's mean over resamples of whole groups."""
    sums, sizes = group_sums(values, groups).T, group_sums(~np.isnan(values), groups).T
    counts = rng.multinomial(len(sums), np.full(len(sums), 1 / len(sums)), n_resamples)
    return counts @ sums / (counts @ sizes).clip(min=1)


def group_sums(
    values: Shaped[ndarray, "row item"], groups: Int[ndarray, " item"]
) -> Float[ndarray, "row group"]:
    codes = np.unique(groups, return_inverse=True)[1]
    return np.stack([np.bincount(codes, weights=np.nan_to_num(row)) for row in values])


def _counted(
    values: Shaped[ndarray, " item"], groups: Int[ndarray, " item"]
) -> tuple[float, Shaped[ndarray, " kept"], Int[ndarray, " kept"]]:
    """The mean, values and groups of the items that are not left out."""
    kept = ~np.isnan(values)
    return float(values[kept].mean() if kept.any() else np.nan), values[kept], groups[kept]


def _drawn_signs(n_groups: int, rng: np.random.Generator) -> Iterator[Int[ndarray, "draw group"]]:
    """The observed signs first, then the rest in blocks that stay small at many groups."""
    yield np.ones((1, n_groups), dtype=int)
    for block in np.array_split(range(MAX_SIGN_PATTERNS // 8 - 1), 32):
        yield rng.choice([1, -1], (len(block), n_groups))


def _padded(
    values: Shaped[ndarray, " item"], groups: Int[ndarray, " item"], extremes: tuple[int, int]
) -> tuple[float, float]:
    """The mean and its clustered variance, with an independent item's worth at each extreme."""
    sums, sizes = group_sums(np.stack([values, np.ones(len(values))]), groups)
    worth = _design_effect(values, groups)
    sums, sizes = np.append(sums, np.multiply(extremes, worth)), np.append(sizes, [worth] * 2)
    mean = sums.sum() / sizes.sum()
    return float(mean), float(((sums - mean * sizes) ** 2).sum() / sizes.sum() ** 2)


def _design_effect(values: Shaped[ndarray, " item"], groups: Int[ndarray, " item"]) -> float:
    """How many items are worth one independent one: a whole group, until the data show less."""
    residuals = values - values.mean()
    [sums] = group_sums(residuals[None], groups)
    size = len(values) / len(sums)
    return float(np.clip(((sums**2).sum() + size**2) / ((residuals**2).sum() + size), 1, size))


def _clustered_variance(values: Shaped[ndarray, " item"], groups: Int[ndarray, " item"]) -> float:
    [residuals] = group_sums((values - values.mean())[None], groups)
    return float(len(residuals) / (len(residuals) - 1) * (residuals**2).sum() / len(values) ** 2)


def _critical_value(n_groups: int) -> float:
    return float(scipy.stats.t.isf(SIGNIFICANCE / 2, n_groups - 1))
