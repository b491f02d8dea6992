"""The probe's pipeline (standardize, PCA, logistic regression) for many labelings at once.

Scaling and PCA ignore the labels, so each fold is decomposed once. The regressions are then solved
together by Newton's method. The tests hold the predictions to scikit-learn's.
"""

import torch
from einops import einsum, rearrange
from jaxtyping import Bool, Float, Int, Shaped
from torch import Tensor
from torch.nn.functional import one_hot, pad, softplus

MAX_COMPONENTS = 40
MAX_NEWTON_STEPS = 100
MAX_HALVINGS = 30
# On the squared Newton decrement, which is about twice the loss still to be gained.
TOLERANCE = 1e-7


def held_out_predictions(
    features: Float[Tensor, "stimulus d"],
    labelings: Shaped[Tensor, "labeling stimulus"],
    folds: Int[Tensor, " stimulus"],
) -> Shaped[Tensor, "labeling stimulus"]:
    """Labels are booleans, or numbers from 0, each of which is fitted against the rest."""
    if labelings.dtype == torch.bool:
        return _held_out_logits(features, labelings, folds) > 0
    targets = rearrange(one_hot(labelings).bool(), "labeling s label -> (labeling label) s")
    logits = _held_out_logits(features, targets, folds)
    return rearrange(logits, "(n label) s -> n s label", n=len(labelings)).argmax(dim=-1)


def _held_out_logits(
    features: Float[Tensor, "stimulus d"],
    labelings: Bool[Tensor, "labeling stimulus"],
    folds: Int[Tensor, " stimulus"],
) -> Float[Tensor, "labeling stimulus"]:
    features = features.double()
    predictions = features.new_empty(labelings.shape)
    # The optimum is unique, so a fit to all stimuli can start each fold's search without leaking.
    everything = _design(features, torch.ones_like(folds, dtype=torch.bool))
    origin = everything.new_zeros(len(labelings), everything.shape[1])
    logits = _fit_logistic(everything, labelings, origin) @ everything.T
    for fold in folds.unique():
        train = folds != fold
        design = _design(features, train)
        start = logits[:, train] @ torch.linalg.pinv(design[train]).T
        weights = _fit_logistic(design[train], labelings[:, train], start)
        predictions[:, ~train] = weights @ design[~train].T
    return predictions


def _design(
    features: Float[Tensor, "stimulus d"], train: Bool[Tensor, " stimulus"]
) -> Float[Tensor, "stimulus k"]:
    """Scores on principal axes found from the training stimuli alone, and a column of ones."""
    centred = features - features[train].mean(dim=0)
    spread = centred[train].square().mean(dim=0).sqrt()
    varies = spread > 1e-12 * features[train].abs().amax(dim=0)
    standard = centred / torch.where(varies, spread, torch.inf)
    seen = standard[train]
    is_wide = len(seen) < seen.shape[1]
    variances, vectors = torch.linalg.eigh(seen @ seen.T if is_wide else seen.T @ seen)
    kept = torch.where(variances > 1e-12 * variances[-1])[0][-MAX_COMPONENTS:]
    axes = seen.T @ vectors[:, kept] / variances[kept].sqrt() if is_wide else vectors[:, kept]
    return pad(standard @ axes, (0, 1), value=1.0)


def _fit_logistic(
    design: Float[Tensor, "stimulus k"],
    labelings: Bool[Tensor, "labeling stimulus"],
    start: Float[Tensor, "labeling k"],
) -> Float[Tensor, "labeling k"]:
    """Minimize log-loss + |w|²/2 (scikit-learn's C=1). The last column is the free intercept."""
    penalty = pad(design.new_ones(design.shape[1] - 1), (0, 1))
    signs = 2 * labelings.double() - 1
    weights, unsolved = start.clone(), torch.arange(len(start))
    for _ in range(MAX_NEWTON_STEPS):
        current, sign = weights[unsolved], signs[unsolved]
        margins = sign * (current @ design.T)
        errors = torch.sigmoid(-margins)
        gradient = penalty * current - (sign * errors) @ design
        step = _newton_step(design, errors * (1 - errors), penalty, gradient)
        decrement = einsum(gradient, step, "labeling k, labeling k -> labeling")
        length = _step_length(margins, sign * (step @ design.T), current, step, penalty)
        weights[unsolved] = current - length * step
        unsolved = unsolved[decrement.abs() > TOLERANCE]
        if not len(unsolved):
            return weights
    raise ArithmeticError("The probe's logistic regression did not converge.")


def _newton_step(
    design: Float[Tensor, "stimulus k"],
    curvature: Float[Tensor, "labeling stimulus"],
    penalty: Float[Tensor, " k"],
    gradient: Float[Tensor, "labeling k"],
) -> Float[Tensor, "labeling k"]:
    """In float32: an inexact step costs speed only, as the gradient decides where steps end."""
    k, design = design.shape[1], design.float()
    products = rearrange(design[:, :, None] * design[:, None, :], "stimulus i j -> stimulus (i j)")
    hessian = rearrange(curvature.float() @ products, "labeling (i j) -> labeling j i", i=k)
    # The floor keeps the intercept finite where a relabeled fold has one class only.
    hessian.diagonal(dim1=1, dim2=2).add_(penalty.clamp(min=1e-9))
    return torch.linalg.solve(hessian, gradient.float()).double()


def _step_length(
    margins: Float[Tensor, "labeling stimulus"],
    margin_step: Float[Tensor, "labeling stimulus"],
    weights: Float[Tensor, "labeling k"],
    step: Float[Tensor, "labeling k"],
    penalty: Float[Tensor, " k"],
) -> Float[Tensor, "labeling 1"]:
    """Halve each step until it does not raise the loss."""

    def loss(length: Tensor) -> Tensor:
        fit = softplus(length * margin_step - margins, threshold=40).sum(dim=1)
        return fit + (weights - length * step).square() @ penalty / 2

    length = margins.new_ones(len(margins), 1)
    before = loss(0 * length)
    for _ in range(MAX_HALVINGS):
        overshoots = loss(length) > before * (1 + 1e-12)
        if not overshoots.any():
            break
        length[overshoots] /= 2
    return length
