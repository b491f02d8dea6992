"""Chooses a probe's layer and the scale of its logits, and tests that choice on other groups."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from torch import Tensor

from intent_interp.vectors import linear_probe

# The most that calibration may multiply the logits by.
MAX_SCALE = 10
# In nats: half of what chi-squared averages, doubled since cross-validated folds share their data.
LUCKY_GAIN = 1.0

Codes = Int[ndarray, " stimulus"]


class Choice(NamedTuple):
    """The `best` layer's place, its `scale`, and for each layer how it did once calibrated."""

    best: int
    scale: float
    priors: Float[ndarray, " label"]
    losses: Float[ndarray, " layer"]
    correct: Bool[ndarray, "layer stimulus"]

    def calibrated(self, logits: Float[ndarray, "*stimulus label"]) -> Float[ndarray, "..."]:
        return _scaled(logits, self.scale, self.priors)


def held_out_logits(
    features: Float[Tensor, "stimulus d"], codes: Codes, folds: Codes
) -> Float[ndarray, "fold stimulus label"]:
    """For each fold, every stimulus's logits by a probe that saw neither that fold nor its own."""
    n_folds, n_labels = int(folds.max()) + 1, int(codes.max()) + 1
    found = np.empty((n_folds, len(codes), n_labels))
    for first, second in combinations_with_replacement(range(n_folds), 2):
        seen = (folds != first) & (folds != second)
        weights, bias = linear_probe(features[seen], torch.from_numpy(codes[seen]), n_labels)
        for fold, own in (first, folds == second), (second, folds == first):
            found[fold, own] = (features[own].double() @ weights.T + bias).numpy()
    return found


def calibrated_choice(logits: Float[ndarray, "layer stimulus label"], codes: Codes) -> Choice:
    """From held-out logits. Where they hold no evidence, the scale is 0 and base rates are left."""
    n_labels = logits.shape[2]
    counts = np.bincount(codes, minlength=n_labels)
    priors = np.log(counts / len(codes))
    # Platt's targets, which keep a probe that makes no mistake from being certain.
    targets = (counts * np.eye(n_labels)[codes] + 1) / (counts[codes, None] + n_labels)

    def loss(scale: float, own: ndarray) -> float:
        return float(-(targets * log_softmax(_scaled(own, scale, priors), axis=1)).sum())

    scales = np.array([minimize_scalar(loss, bounds=(0, MAX_SCALE), args=(n,)).x for n in logits])
    found = log_softmax(_scaled(logits, scales[:, None, None], priors), axis=2)
    losses = -found[:, range(len(codes)), codes].mean(axis=1)
    best = int(losses.argmin())
    return Choice(best, float(scales[best]), priors, losses, found.argmax(axis=2) == codes)


def nested_test(
    logits: Float[ndarray, "layer fold stimulus label"], codes: Codes, folds: Codes
) -> tuple[Codes, float]:
    """Each fold's guesses, by a layer, a scale and a probe that came from the other folds alone.

    With them comes a scale that the choice of layer has not flattered. It is shrunk by the share of
    its gain in log-likelihood that luck could give, so that weak evidence makes no bold probe.
    """
    guesses, chosen = np.empty_like(codes), np.empty(logits.shape[2:])
    for fold in range(logits.shape[1]):
        own = folds == fold
        choice = calibrated_choice(logits[:, fold, ~own], codes[~own])
        chosen[own] = logits[choice.best, fold, own]
        guesses[own] = choice.calibrated(chosen[own]).argmax(axis=1)
    fit = calibrated_choice(chosen[None], codes)
    gain = -fit.priors[codes].sum() - len(codes) * fit.losses[0]
    return guesses, fit.scale * (1 - LUCKY_GAIN / max(gain, LUCKY_GAIN))


def _scaled(logits: ndarray, scale: float | ndarray, priors: ndarray) -> ndarray:
    return priors + scale * (logits - priors)
