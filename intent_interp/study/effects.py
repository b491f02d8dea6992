"""`Effect`: by how much one condition leads another, and the one rule for what that shows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy import ndarray

from intent_interp.core import display, stats

# An effect that the data cannot rule out above this size leaves the question open.
NEGLIGIBLE = 0.2
# An effect under this size does not matter, however sure it is.
SMALLEST = 0.05
# With fewer, the smallest possible p-value of the paired test, 2 / 2**groups, is above 0.05.
MIN_TESTABLE_GROUPS = 6
# The columns of an effect that is one of many.
EFFECT = ("effect", "low", "high", "p_corrected")
# A score from which there is too little left to gain.
CEILING = 0.85
# To be found four times in five, an effect must be this many half-widths of its interval.
HALF_WIDTHS_FOR_POWER = 1.43
# Rounding is alike for similar prompts, so finer differences could pass for a consistent effect.
_DIGITS = 5


class Effect(NamedTuple):
    """A mean difference, its 95% interval, and a p-value corrected for any others tried with it."""

    mean: float
    low: float
    high: float
    p_value: float

    @classmethod
    def in_row(cls, row: Any, *columns: str) -> "Effect":
        """From a table's row, by the names of its four columns."""
        return cls(*(float(row[column]) for column in columns))

    @property
    def is_ahead(self) -> bool:
        """By the test and by the interval, so that no verdict stands beside one that denies it."""
        return self.low > 0 and self.p_value < stats.SIGNIFICANCE

    @property
    def matters(self) -> bool:
        """Ahead, and by enough to call it steering."""
        return self.is_ahead and self.mean >= SMALLEST - stats.TIE

    @property
    def is_behind(self) -> bool:
        return self.reversed.is_ahead

    @property
    def is_significant(self) -> bool:
        return self.is_ahead or self.is_behind

    @property
    def is_hinted(self) -> bool:
        """By the test alone: enough to withhold a claim of no effect, and never to make one."""
        return self.p_value < stats.SIGNIFICANCE

    @property
    def is_negligible(self) -> bool:
        """Whether the data rule out a lead that would matter."""
        return self.high <= NEGLIGIBLE

    @property
    def reversed(self) -> "Effect":
        return Effect(-self.mean, -self.high, -self.low, self.p_value)

    def growth_needed(self, size: float | None = None) -> float:
        """How many times as many groups would tell an effect of `size` from none.

        By default, as many as would show this one to be either ahead or negligible.
        """
        size = max(self.mean, NEGLIGIBLE - self.mean) if size is None else size
        half_width = min((self.high - self.low) / 2, 1.0)
        growth = (HALF_WIDTHS_FOR_POWER * half_width / max(size, SMALLEST)) ** 2
        return float(np.fmax(growth, 1.25))

    def less(self, bias: float) -> "Effect":
        return Effect(self.mean - bias, max(self.low - bias, -1.0), self.high - bias, self.p_value)

    def __str__(self) -> str:
        mean, low, high = map(display.points, self[:3])
        return f"{mean} points ({low} to {high}, {display.p_value(self.p_value)})"


def weights(scores: pd.DataFrame) -> Float[ndarray, " prompt"]:
    """Their mean is 1. Each wanted `letter` weighs the same, or favouring one would be a gain."""
    if "letter" not in scores:
        return np.ones(len(scores))
    counts = scores["letter"].value_counts()
    return len(scores) / len(counts) / counts[scores["letter"]].to_numpy()


def mean_score(scores: pd.DataFrame) -> float:
    return float((scores["score"] * weights(scores)).mean())


def score_estimate(scores: pd.DataFrame) -> stats.Estimate:
    mean = mean_score(scores)
    # These have the weighted mean, and its variance.
    values = mean + weights(scores) * (scores["score"].to_numpy() - mean)
    values = values if "letter" in scores else scores["score"].to_numpy()
    return stats.rate(values, scores["unit"].to_numpy())


def paired_effects(
    differences: Float[ndarray, "test item"],
    groups: Int[ndarray, " item"],
    *,
    bound: float = 1.0,
    is_smooth: bool = False,
) -> list[Effect]:
    """An effect for each row of paired differences, corrected together. They lie within ±`bound`.

    Counts get a wider interval than scores that move smoothly: a few that stay put prove little.
    """
    p_values = stats.paired_p_values(differences.round(_DIGITS), groups).tolist()
    estimates = (
        stats.average(own, groups) if is_smooth else stats.gain(own, groups, bound)
        for own in differences
    )
    return [
        Effect(mean, max(low, -bound), min(high, bound), p_value)
        for (mean, low, high), p_value in zip(estimates, p_values, strict=True)
    ]
