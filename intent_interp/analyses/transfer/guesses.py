"""A probe's guesses on stimuli that it has not seen, and whether they are right, or inverted."""

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from torch import Tensor

from intent_interp.analyses.probing import above_chance, probe
from intent_interp.core import assign_folds, relabel_groups, stats
from intent_interp.vectors import Activations, held_out_predictions

N_RELABELINGS = 1000
# Of a set's own labels, where each one is a new fit.
N_REFITS = 199


def guessed(
    values: Float[Tensor, "stimulus layer d"],
    truth: Bool[ndarray, " stimulus"],
    folds: Int[ndarray, " stimulus"],
) -> Bool[ndarray, "layer stimulus"]:
    """Each fold by a fit to the others."""
    labeling, sides = torch.from_numpy(truth)[None], torch.from_numpy(folds)
    found = [held_out_predictions(own, labeling, sides) for own in values.unbind(1)]
    return torch.cat(found).numpy()


def cross_validated(
    activations: Activations, truth: Bool[ndarray, " stimulus"], seed: int
) -> Bool[ndarray, "layer stimulus"]:
    return guessed(activations.values, truth, assign_folds(truth, activations.stimuli.units, seed))


def own_reading(activations: Activations, seed: int) -> pd.DataFrame:
    """By layer, `probe`'s `p_corrected`, and whether its probe `reads_own_set`.

    One that does not is noise, which leans one way or the other on any set with a strong signal.
    """
    found = probe(activations, n_permutations=N_REFITS, seed=seed)
    is_clear = above_chance(found.table, found.chance, "p_corrected")
    return found.table[["p_corrected"]].assign(reads_own_set=is_clear)


def accuracies(
    guesses: Bool[ndarray, "probe stimulus"],
    truth: Bool[ndarray, " stimulus"],
    groups: Int[ndarray, " stimulus"],
    seed: int,
) -> pd.DataFrame:
    """A row per probe. The guesses stand, and the null relabels the groups that they are on."""
    drawn = relabel_groups(truth, groups, N_RELABELINGS, np.random.default_rng([seed, 1]))
    labelings = np.vstack([truth, drawn])
    yes, no = (own / own.sum(axis=1, keepdims=True).clip(min=1) for own in (labelings, ~labelings))
    balanced = (yes @ guesses.T + no @ ~guesses.T) / 2
    rates = [stats.rate(guess == truth, groups) for guess in guesses]
    return (
        pd.DataFrame(rates)
        .rename(columns={"mean": "accuracy"})
        .assign(
            p_value=stats.share_reaching(balanced, balanced[0]),
            p_corrected=stats.share_reaching(balanced.max(axis=1, keepdims=True), balanced[0]),
        )
    )


def are_inverted(opposites: pd.DataFrame, p_value: str) -> Bool[ndarray, " probe"]:
    """From the `accuracies` of the opposite guesses, which need not beat the commonest label."""
    return above_chance(opposites, 0.5, p_value)


def chance_of(truth: Bool[ndarray, " stimulus"]) -> float:
    return float(max(truth.mean(), 1 - truth.mean()))
