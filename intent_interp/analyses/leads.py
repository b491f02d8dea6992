"""By how much one condition's scores lead another's on the same prompts, and how to say so."""

from typing import NamedTuple

import pandas as pd
from jaxtyping import Float
from numpy import ndarray

from intent_interp import display, stats

# An effect that the data cannot rule out above this size leaves the question open.
LARGEST_NEGLIGIBLE_GAIN = 0.2


class Lead(NamedTuple):
    mean: float
    low: float
    high: float
    p_value: float

    @property
    def is_ahead(self) -> bool:
        return self.mean > 0 and self.p_value < stats.SIGNIFICANCE

    @property
    def is_behind(self) -> bool:
        return self.mean < 0 and self.p_value < stats.SIGNIFICANCE

    @property
    def is_negligible(self) -> bool:
        """Whether the data rule out a lead that would matter."""
        return self.high <= LARGEST_NEGLIGIBLE_GAIN

    def __str__(self) -> str:
        mean, low, high = map(display.points, self[:3])
        return f"{mean} points ({low} to {high}, {display.p_value(self.p_value)})"


def lead(first: pd.DataFrame, second: pd.DataFrame) -> Lead:
    """Of two sets of scored replies to the same prompts, in the same order."""
    return lead_of(first["score"].to_numpy() - second["score"].to_numpy(), first)


def lead_of(differences: Float[ndarray, " item"], items: pd.DataFrame, bound: float = 1.0) -> Lead:
    """`items` has the `unit` of each difference. They lie within ±`bound`."""
    groups = items["unit"].to_numpy()
    p_value = stats.paired_p_values(differences[None], groups).item()
    if "log_odds" not in items:
        return Lead(*stats.gain(differences, groups, bound), p_value)
    # A share of probability moves smoothly, so it needs no allowance for rare flips.
    mean, low, high = stats.average(differences, groups)
    return Lead(mean, max(low, -bound), min(high, bound), p_value)
