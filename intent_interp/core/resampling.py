"""Folds and relabelings that respect a design's groups."""

import numpy as np
from jaxtyping import Bool, Int, Shaped
from numpy import ndarray

from intent_interp.core import checks
from intent_interp.core.errors import InputError

MAX_FOLDS = 16
MIN_GROUPS = 3


def assign_folds(
    labels: Shaped[ndarray, " stimulus"],
    groups: Int[ndarray, " stimulus"],
    seed: int,
    max_folds: int = MAX_FOLDS,
) -> Int[ndarray, " stimulus"]:
    """Whole groups, dealt at random.

    The deal ignores the labels: folds balanced for the true labels alone would give them an edge
    over the permuted ones.
    """
    n_groups = groups.max() + 1
    folds = np.random.default_rng(seed).permutation(n_groups)[groups] % max_folds
    if n_groups < MIN_GROUPS:
        raise InputError(
            f"Too few groups to hold any out: a probe needs {MIN_GROUPS} or more, and these "
            f"stimuli have {n_groups}. Units that share a pair or a repeat are merged, and count "
            "as one. Add groups, or leave groups= out to hold out items."
        )
    if min(len(set(folds[labels == label])) for label in set(labels)) < 2:
        raise InputError(
            "Too few groups have the rarer label: a probe needs each label in at least two folds. "
            "Add stimuli with that label."
        )
    return folds


def relabel(
    null: str,
    labels: Shaped[ndarray, " stimulus"],
    groups: Int[ndarray, " stimulus"],
    count: int,
    rng: np.random.Generator,
) -> Shaped[ndarray, "count stimulus"]:
    """`labels` are booleans or, for more than two classes, numbers from 0."""
    if checks.choice(null, "null", ["groups", "items"]) == "items":
        return shuffle_items(labels, count, rng)
    return (relabel_groups if labels.dtype == bool else _permute_classes)(
        labels, groups, count, rng
    )


def relabel_groups(
    labels: Bool[ndarray, " stimulus"],
    groups: Int[ndarray, " stimulus"],
    count: int,
    rng: np.random.Generator,
) -> Bool[ndarray, "count stimulus"]:
    """Flip each two-label group as a whole, and shuffle the labels of the one-label groups."""
    share = np.bincount(groups, weights=labels) / np.bincount(groups)
    is_pure = (share == 0) | (share == 1)
    flips = np.empty((count, len(share)), dtype=bool)
    for row in flips:  # Drawn at once, the floats would take eight times the memory of the result.
        row[:] = rng.random(len(share)) < 0.5
    pure_labels = np.tile(share[is_pure] == 1, (count, 1))
    flips[:, is_pure] = rng.permuted(pure_labels, axis=1) != pure_labels
    return labels ^ flips[:, groups]


def _permute_classes(
    labels: Int[ndarray, " stimulus"],
    groups: Int[ndarray, " stimulus"],
    count: int,
    rng: np.random.Generator,
) -> Int[ndarray, "count stimulus"]:
    """The same for more classes: within a group, whole labels trade places."""
    cells, cell_of = np.unique(np.stack([groups, labels], axis=1), axis=0, return_inverse=True)
    owners, drawn = cells[:, 0], np.tile(cells[:, 1].astype(labels.dtype), (count, 1))
    pools = np.where(np.bincount(owners)[owners] == 1, -1, owners)
    for pool in np.unique(pools):
        drawn[:, pools == pool] = rng.permuted(drawn[:, pools == pool], axis=1)
    return drawn[:, cell_of.ravel()]


def shuffle_items(
    labels: Shaped[ndarray, " stimulus"], count: int, rng: np.random.Generator
) -> Shaped[ndarray, "count stimulus"]:
    """The paper's null. It is too easy to beat when a group's items are near copies."""
    return rng.permuted(np.tile(labels, (count, 1)), axis=1)
