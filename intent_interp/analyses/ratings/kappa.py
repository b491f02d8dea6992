"""Agreement beyond chance between ratings of 0 and 1."""

import numpy as np
from jaxtyping import Float, Int
from numpy import ndarray
from sklearn.metrics import cohen_kappa_score

from intent_interp.core import stats

COLUMNS = ["n", "n_groups", "accuracy", "accuracy_low", "accuracy_high", "kappa", "low", "high"]


def compared(
    first: Float[ndarray, " item"], second: Float[ndarray, " item"], groups: Int[ndarray, " item"]
) -> dict[str, float]:
    """The `COLUMNS`, over the items where neither rating is NaN."""
    shared = ~np.isnan(first + second)
    first, second, groups = first[shared], second[shared], groups[shared]
    row = dict.fromkeys(COLUMNS, np.nan) | {"n": len(first), "n_groups": len(np.unique(groups))}
    if len(first):
        row["accuracy"], row["accuracy_low"], row["accuracy_high"] = stats.rate(
            first == second, groups
        )
    # If both give one answer throughout, chance explains everything and kappa is 0/0.
    if len(np.union1d(first, second)) == 2:
        row["kappa"] = float(cohen_kappa_score(first, second))
        row["low"], row["high"] = _interval(first, second, groups)
    return row


def fleiss_kappa(ratings: Float[ndarray, "item rater"]) -> float:
    """Over the items that every rater rated. NaN if those hold only one answer."""
    complete = ratings[~np.isnan(ratings).any(axis=1)]
    if len(np.unique(complete)) < 2:
        return np.nan
    n_raters, yeses, share = complete.shape[1], complete.sum(axis=1), complete.mean()
    disagreeing = (yeses * (n_raters - yeses)).mean() / (n_raters * (n_raters - 1))
    return float(1 - disagreeing / (share * (1 - share)))


def _interval(
    first: Float[ndarray, " item"], second: Float[ndarray, " item"], groups: Int[ndarray, " item"]
) -> tuple[float, float]:
    """Percentiles over resamples of whole groups, less those whose kappa is undefined."""
    # Kappa depends on three means alone, so all resamples are one matrix product.
    parts = np.stack([first, second, np.abs(first - second)])
    one, other, disagreeing = stats.bootstrap_means(parts, groups, np.random.default_rng(0)).T
    by_chance = one * (1 - other) + other * (1 - one)
    kappas = 1 - disagreeing[by_chance > 0] / by_chance[by_chance > 0]
    low, high = np.quantile(kappas, [stats.SIGNIFICANCE / 2, 1 - stats.SIGNIFICANCE / 2]).tolist()
    # Without a disagreement to resample, [1, 1] would claim certainty from a handful of items.
    return (low, high) if high - low > stats.TIE else (np.nan, np.nan)
