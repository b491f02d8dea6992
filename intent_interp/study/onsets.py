"""Where a curve over layers sets in, and how far behaviour lags behind representation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray

from intent_interp.core import stats

# Of the peak gain. The first significant layer would only measure the sample size.
ONSET_SHARE = 0.9


@dataclass(frozen=True)
class Curve:
    """Each item's gain at each layer: over chance for a probe, over the baseline for steering.

    Only `eligible` layers can be the peak or the onset.
    """

    layers: Sequence[int]
    gains: Float[ndarray, "layer item"]
    groups: Int[ndarray, " item"]
    is_significant: Bool[ndarray, " layer"]
    eligible: Bool[ndarray, " layer"]

    def onset(self) -> int | None:
        """The first layer with 90% of the peak gain, if that peak is significant."""
        means = self._eligible_only(np.ma.masked_invalid(self.gains).mean(axis=1).filled(0))
        is_peak = means >= means.max() - stats.TIE
        if means.max() <= 0 or not self.is_significant[is_peak].any():
            return None
        return self.layers[int(_first_near_peak(means))]

    def resampled_onsets(
        self, rng: np.random.Generator
    ) -> tuple[Int[ndarray, " resample"], Int[ndarray, " resample"]]:
        """The earliest and latest block each onset could be, as those in between are unseen."""
        means = self._eligible_only(stats.bootstrap_means(self.gains, self.groups, rng))
        found = _first_near_peak(means)
        after_previous = np.array([0, *(layer + 1 for layer in self.layers[:-1])])
        return after_previous[found], np.array(self.layers)[found]

    def _eligible_only(self, means: Float[ndarray, "*draw layer"]) -> Float[ndarray, "*draw layer"]:
        return np.where(self.eligible, means, -np.inf)


# Over resamples, the least and the most that a number of layers could be.
Bounds = tuple[Int[ndarray, " resample"], Int[ndarray, " resample"]]


def lag_interval(probe: Curve, steering: Curve, seed: int) -> tuple[int, int] | None:
    """A 95% bootstrap interval for the difference of onsets, no finer than the layer grids.

    There is none unless steering was tried both before the probe's onset and after it:
    otherwise it could only have lain on one side of 0.
    """
    if (first := probe.onset()) is None or steering.onset() is None:
        return None
    tried = np.array(steering.layers)[steering.eligible]
    if not tried[0] < first < tried[-1]:
        return None
    return interval_of(resampled_lags(probe, steering, np.random.default_rng(seed)))


def resampled_lags(probe: Curve, steering: Curve, rng: np.random.Generator) -> Bounds:
    probe_onsets = probe.resampled_onsets(rng)
    return difference(steering.resampled_onsets(rng), probe_onsets)


def difference(first: Bounds, second: Bounds) -> Bounds:
    return first[0] - second[1], first[1] - second[0]


def interval_of(bounds: Bounds) -> tuple[int, int]:
    return (
        int(np.quantile(bounds[0], stats.SIGNIFICANCE / 2, method="lower")),
        int(np.quantile(bounds[1], 1 - stats.SIGNIFICANCE / 2, method="higher")),
    )


def _first_near_peak(means: Float[ndarray, "*draw layer"]) -> Int[ndarray, "*draw"] | np.integer:
    peak = means.max(axis=-1, keepdims=True)
    return (means >= np.minimum(ONSET_SHARE * peak, peak) - stats.TIE).argmax(axis=-1)
