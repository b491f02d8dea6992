"""The probe's pipeline (standardize, PCA, logistic regression) for many labelings at once.

Scaling and PCA ignore the labels, so each fold is decomposed once. The regressions are then solved
together by Newton's method, in chunks that fit a memory budget. The tests hold the predictions to
scikit-learn's.
"""

import torch
from einops import einsum, rearrange
from jaxtyping import Bool, Float, Int, Shaped
from torch import Tensor
from torch.nn.functional import pad, softplus

from intent_interp.core import TIE
from intent_interp.runtime import default_budget

MAX_COMPONENTS = 40
MAX_NEWTON_STEPS = 100
MAX_HALVINGS = 30
# On the squared Newton decrement, which is about twice the loss still to be gained.
TOLERANCE = 1e-7
# Regressions times stimuli. A larger chunk is no faster.
MAX_CHUNK_CELLS = 2**18


def held_out_predictions(
    features: Float[Tensor, "stimulus d"],
    labelings: Shaped[Tensor, "labeling stimulus"],
    folds: Int[Tensor, " stimulus"],
    memory_budget: int | None = None,
) -> Shaped[Tensor, "labeling stimulus"]:
    """Labels are booleans, or numbers from 0, each of which is fitted against the rest.

    `memory_budget` is in bytes. However small it is, one fold's PCA and one labeling are held.
    """
    is_binary = labelings.dtype == torch.bool
    labels = torch.tensor([True]) if is_binary else torch.arange(int(labelings.max()) + 1)
    budget = memory_budget or default_budget(torch.device("cpu"))
    size = _chunk_size(len(labelings), len(folds), len(labels), budget)
    predictions = torch.empty_like(labelings)

    def targets(chunk: Tensor) -> Tensor:
        return rearrange(chunk[:, None] == labels[:, None], "n label s -> (n label) s")

    # The optimum is unique, so a fit to all stimuli can start each fold's search without leaking.
    everything = _design(features, torch.ones_like(folds, dtype=torch.bool))
    overall = everything.new_zeros(len(labelings) * len(labels), everything.shape[1])
    chunks = list(
        zip(
            labelings.split(size),
            overall.split(size * len(labels)),
            predictions.split(size),
            strict=True,
        )
    )
    products = _products(everything)
    for chunk, weights, _ in chunks:
        weights.copy_(_fit_logistic(everything, products, targets(chunk), weights))
    for fold in folds.unique():
        train = folds != fold
        design = _design(features, train)
        seen, held_out = design[train], design[~train]
        inverse, products = torch.linalg.pinv(seen), _products(seen)
        for chunk, weights, predicted in chunks:
            start = (weights @ everything.T)[:, train] @ inverse.T
            logits = _fit_logistic(seen, products, targets(chunk[:, train]), start) @ held_out.T
            choices = logits > TIE if is_binary else _first_highest(logits, len(labels))
            predicted[:, ~train] = choices.to(predicted.dtype)
    return predictions


def linear_probe(
    features: Float[Tensor, "stimulus d"], codes: Int[Tensor, " stimulus"], n_labels: int
) -> tuple[Float[Tensor, "label d"], Float[Tensor, " label"]]:
    """The whole pipeline as weights and a bias for each label's logit. Of two, the first's is 0."""
    design, centre, axes = _decomposed(features, torch.ones_like(codes, dtype=torch.bool))
    targets = codes == torch.arange(int(n_labels == 2), n_labels)[:, None]
    start = design.new_zeros(len(targets), design.shape[1])
    fit = pad(
        _fit_logistic(design, _products(design), targets, start), (0, 0, n_labels - len(start), 0)
    )
    weights = fit[:, :-1] @ axes.T
    return weights, fit[:, -1] - weights @ centre


def _first_highest(
    logits: Float[Tensor, "regression stimulus"], n_labels: int
) -> Int[Tensor, "labeling stimulus"]:
    """A tie goes to the first label. Left to rounding, it would depend on the size of the chunk."""
    by_label = rearrange(logits, "(n label) s -> n s label", label=n_labels)
    return (by_label >= by_label.amax(dim=-1, keepdim=True) - TIE).byte().argmax(dim=-1)


def _chunk_size(n_labelings: int, n_stimuli: int, n_labels: int, budget: int) -> int:
    """How many labelings to solve together. The estimate of their memory errs on the large side."""
    k = MAX_COMPONENTS + 1
    # Two folds' products, the starting weights, and a few copies of the labelings.
    held = 2 * 4 * n_stimuli * k**2 + n_labelings * (8 * n_labels * k + 4 * n_stimuli)
    # A dozen float64 values per stimulus and three float32 Hessians, doubled for the allocator.
    per_regression = 2 * (12 * 8 * n_stimuli + 3 * 4 * k**2)
    n_regressions = min((budget - held) // per_regression, MAX_CHUNK_CELLS // n_stimuli)
    return max(int(n_regressions) // n_labels, 1)


def _design(
    features: Float[Tensor, "stimulus d"], train: Bool[Tensor, " stimulus"]
) -> Float[Tensor, "stimulus k"]:
    """Scores on principal axes found from the training stimuli alone, and a column of ones."""
    return _decomposed(features, train)[0]


def _decomposed(
    features: Float[Tensor, "stimulus d"], train: Bool[Tensor, " stimulus"]
) -> tuple[Float[Tensor, "stimulus k"], Float[Tensor, " d"], Float[Tensor, "d _"]]:
    """The design, with the centre and the axes that give its scores from raw features."""
    # In place, as these are the largest arrays that no chunk divides.
    standard = features.to(torch.float64, copy=True)
    largest = standard[train].abs_().amax(dim=0)
    standard -= (centre := standard[train].mean(dim=0))
    spread = standard[train].square_().mean(dim=0).sqrt()
    standard /= (spread := torch.where(spread > 1e-12 * largest, spread, torch.inf))
    seen = standard[train]
    is_wide = len(seen) < seen.shape[1]
    variances, vectors = torch.linalg.eigh(seen @ seen.T if is_wide else seen.T @ seen)
    kept = torch.where(variances > 1e-12 * variances[-1])[0][-MAX_COMPONENTS:]
    axes = seen.T @ vectors[:, kept] / variances[kept].sqrt() if is_wide else vectors[:, kept]
    return pad(standard @ axes, (0, 1), value=1.0), centre, axes / spread[:, None]


def _products(design: Float[Tensor, "stimulus k"]) -> Float[Tensor, "stimulus k*k"]:
    """Each stimulus's outer product with itself. Every Hessian is a weighted sum of these."""
    design = design.float()
    return rearrange(design[:, :, None] * design[:, None, :], "stimulus i j -> stimulus (i j)")


def _fit_logistic(
    design: Float[Tensor, "stimulus k"],
    products: Float[Tensor, "stimulus k*k"],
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
        step = _newton_step(products, errors * (1 - errors), penalty, gradient)
        decrement = einsum(gradient, step, "labeling k, labeling k -> labeling")
        length = _step_length(margins, sign * (step @ design.T), current, step, penalty)
        weights[unsolved] = current - length * step
        unsolved = unsolved[decrement.abs() > TOLERANCE]
        if not len(unsolved):
            return weights
    raise ArithmeticError("The probe's logistic regression did not converge.")


def _newton_step(
    products: Float[Tensor, "stimulus pair"],
    curvature: Float[Tensor, "labeling stimulus"],
    penalty: Float[Tensor, " k"],
    gradient: Float[Tensor, "labeling k"],
) -> Float[Tensor, "labeling k"]:
    """In float32: an inexact step costs speed only, as the gradient decides where steps end."""
    k = len(penalty)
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
