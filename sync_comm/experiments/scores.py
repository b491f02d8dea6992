"""From answers to rates and contrasts. Scenes of one family or template are not independent."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy import ndarray

from intent_interp.core import stats
from intent_interp.study import Effect
from sync_comm.tasks import Scene

# A mean that is exactly on a threshold must not miss it by its last bit.
DIGITS = 12
# With fewer clusters than this, a bootstrap runs far too narrow.
MANY_CLUSTERS = 12


def scene_success(answers: pd.DataFrame) -> pd.Series:
    """1 where all of a scene's answers are right, averaged over any variants of the route."""
    keys = ["template", "family", "scene"]
    variants = ["variant"] if "variant" in answers else []
    return answers.groupby(keys + variants)["correct"].all().groupby(keys).mean()


def summary(answers: pd.DataFrame) -> dict[str, float]:
    def mean(rows: pd.DataFrame, column: str) -> float:
        return round(float(rows[column].mean()), DIGITS)

    success = scene_success(answers)
    return {
        **dict(zip(["success", "low", "high"], _estimate(success, stats.rate), strict=True)),
        "validity": mean(answers, "valid"),
        "changed": mean(answers[answers["changed"]], "correct"),
        "unchanged": mean(answers[~answers["changed"]], "correct"),
        "n": len(success),
    }


def mean_share(shares: Float[ndarray, " scene"], scenes: Sequence[Scene]) -> stats.Estimate:
    """Of any share measured once per scene, clustered as success is."""
    keys = [(scene.template, scene.family) for scene in scenes]
    index = pd.MultiIndex.from_tuples(keys, names=["template", "family"])
    return _estimate(pd.Series(shares, index), stats.rate)


def contrast(answers: pd.DataFrame, other: pd.DataFrame) -> dict[str, float]:
    """The paired lead in success. Its p-value is the larger of those by family and by template."""
    lead = scene_success(answers) - scene_success(other)
    tests = (stats.paired_p_values(lead.to_numpy()[None], each) for each in _clusterings(lead))
    p_value = max(test.item() for test in tests)
    return {
        **dict(zip(["lead", "low", "high"], _estimate(lead, stats.gain), strict=True)),
        "p_value": p_value,
    }


def corrected(rows: Sequence[Sequence[object]], keys: Sequence[str]) -> pd.DataFrame:
    """A table of contrasts, each after its `keys`, with Holm's p-values."""
    table = pd.DataFrame(rows, columns=[*keys, "lead", "low", "high", "p_value"])
    return table.assign(p_holm=holm(table["p_value"].to_numpy(dtype=float)))


def lead_in(row: pd.Series) -> Effect:
    """Of a row of contrasts."""
    return Effect.in_row(row, "lead", "low", "high", "p_holm")


def n_clusters(scenes: Sequence[Scene]) -> int:
    """The number of independent units in the stricter of a contrast's two tests."""
    return min(len({each.family for each in scenes}), len({each.template for each in scenes}))


def holm(p_values: Float[ndarray, " test"]) -> Float[ndarray, " test"]:
    order = p_values.argsort()
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return stepped.clip(max=1)[order.argsort()]


def _estimate(values: pd.Series, over_scenes: Callable[..., stats.Estimate]) -> stats.Estimate:
    """The mean over scenes, in the interval that encloses a bootstrap by each clustering.

    It encloses that for independent scenes too, as a bootstrap of equal values has no width.
    """
    mean, *ends = over_scenes(values.to_numpy(), np.arange(len(values)))
    tails = [stats.SIGNIFICANCE / 2, 1 - stats.SIGNIFICANCE / 2]
    for groups in _clusterings(values):
        rng = np.random.default_rng(0)
        resampled = stats.bootstrap_means(values.to_numpy()[None], groups, rng, 10_000)
        ends += np.quantile(resampled, tails).tolist()
        if groups.max() + 1 < MANY_CLUSTERS:
            ends += over_scenes(values.to_numpy(), groups)[1:]
    return stats.Estimate(round(mean, DIGITS), min(ends), max(ends))


def _clusterings(values: pd.Series) -> list[ndarray]:
    return [pd.factorize(values.index.get_level_values(key))[0] for key in ("family", "template")]
