"""`fit_direction`: the axis, at each layer, along which two labels differ."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from einops import rearrange, reduce
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from intent_interp.core import InputError, checks, display, provenance
from intent_interp.runtime import as_vector, finite_tensor
from intent_interp.stimuli import Stimuli
from intent_interp.vectors.activations import Activations, source_of
from intent_interp.vectors.directions import LEARNED, ROUNDING, Direction, fitted_record
from intent_interp.vectors.labels import are_choices, has_label, letter_of

MIN_FOR_LDA = 3

# From one layer's activations, and which of them have the wanted label, to a vector.
Fitter = Callable[[Any, Any], Any]


def fit_direction(
    activations: Activations,
    *,
    toward: str | int,
    method: str | Fitter = "logistic",
    against: Any = None,
) -> Direction:
    """Fit a direction at every layer of `activations`.

    Args:
        toward: The label that the direction points to.
        method: "logistic" (the weights of a regression on raw activations, C=1),
            "mean_difference", "lda" (Fisher's discriminant, with Ledoit-Wolf shrinkage) or "pca"
            (the first principal axis, which the labels only give its sign). For "pca", stimuli are
            centred on their item if every item has both labels, as pairs do. Or your own function,
            from one layer's `(stimulus, d_model)` array and a boolean array, true for `toward`,
            to a vector.
        against: With more than two labels, the one or several to set against `toward`.
    """
    checked_method(method)
    activations, is_target = _contrast(activations, toward, against)
    layers = rearrange(activations.values, "stimulus layer d -> layer stimulus d")
    scale = reduce(layers.norm(dim=-1), "layer stimulus -> layer", "mean")
    raw = []
    for layer, values, norm in zip(activations.layers, layers, scale.tolist(), strict=True):
        features = letter_free(values.double().numpy(), is_target, activations.stimuli)
        if np.linalg.norm(mean_difference(features, is_target)) <= ROUNDING * norm:
            raise InputError(
                f"At layer {layer} the two labels have identical activations, so no direction "
                "separates them. Check that the texts differ before the token that is read, "
                "or collect without this layer."
            )
        if method == "pca":
            raw.append(_principal_axis(features, is_target, activations.stimuli))
        else:
            raw.append(
                fitted(METHODS[method] if isinstance(method, str) else method, features, is_target)
            )
    record = fitted_record(activations.stimuli)
    if against is not None:
        record["against"] = checks.listed(against, "against")
    return Direction(
        raw=torch.tensor(np.stack(raw), dtype=torch.float32),
        scale=scale,
        layers=list(activations.layers),
        toward=activations.stimuli.find_label(toward),
        method=method if isinstance(method, str) else display.name_of(method),
        site=activations.site,
        provenance=provenance(source_of(activations), **record),
    )


def letter_free(
    features: Float[ndarray, "stimulus d"], is_target: Bool[ndarray, " stimulus"], stimuli: Stimuli
) -> Float[ndarray, "stimulus d"]:
    """Between answers such as "(A)", less what each letter adds under both labels alike.

    The letter that is more often the wanted one would otherwise be part of the direction.
    """
    if not are_choices(stimuli.responses):
        return features
    letters = np.array([letter_of(each) for each in stimuli.responses or ()])
    if set(letters[is_target]) != set(letters[~is_target]):
        return features
    cells = pd.DataFrame(features).groupby([letters, is_target]).mean()
    return features - cells.groupby(level=0).mean().loc[letters].to_numpy()


def checked_method(method: object) -> None:
    if method == LEARNED:
        raise InputError("Training needs the model, not its activations. Use learn_direction.")
    if not callable(method):
        checks.choice(method, "A method that is not a function", ALL_METHODS)


def fitted(
    fitter: Fitter, features: Float[ndarray, "stimulus d"], is_target: Bool[ndarray, " stimulus"]
) -> Float[ndarray, " d"]:
    """A user's function gets copies, and is held to giving a vector."""
    if fitter in METHODS.values():
        return fitter(features, is_target)
    vector = as_vector(
        finite_tensor(fitter(features.copy(), is_target.copy()), "What method= gave")
    )
    if vector.shape != features.shape[1:] or not vector.any():
        raise InputError(
            f"method= must give a vector of width {features.shape[1]} that is not zero, and gave "
            f"one of shape {tuple(vector.shape)}."
        )
    return vector.double().numpy()


def _contrast(
    activations: Activations, toward: str | int, against: Any
) -> tuple[Activations, Bool[ndarray, " stimulus"]]:
    stimuli = activations.stimuli
    if against is None:
        if len(classes := stimuli.classes) > 2:
            raise InputError(
                f"A contrast needs two labels, and these stimuli have {len(classes)} classes: "
                f"{classes[:8]}. Name one or several to point away from, with against=."
            )
        return activations, has_label(stimuli, toward)
    target = stimuli.find_label(toward)
    rivals = [stimuli.find_label(label) for label in checks.listed(against, "against")]
    if target in rivals:
        raise InputError(f"The label {target!r} is both toward and against.")
    kept = activations.take([n for n, own in enumerate(stimuli.labels) if own in (target, *rivals)])
    return kept, np.array([own == target for own in kept.stimuli.labels])


def _logistic(
    features: Float[ndarray, "stimulus d"], is_target: Bool[ndarray, " stimulus"]
) -> Float[ndarray, " d"]:
    # Centring leaves the weights as they are, and spares the solver the residual's huge mean.
    regression = LogisticRegression(C=1, solver="newton-cg", tol=1e-8, max_iter=1000)
    return regression.fit(features - features.mean(axis=0), is_target).coef_[0]


def mean_difference(
    features: Float[ndarray, "stimulus d"], is_target: Bool[ndarray, " stimulus"]
) -> Float[ndarray, " d"]:
    return features[is_target].mean(axis=0) - features[~is_target].mean(axis=0)


def _discriminant(
    features: Float[ndarray, "stimulus d"], is_target: Bool[ndarray, " stimulus"]
) -> Float[ndarray, " d"]:
    if min(is_target.sum(), (~is_target).sum()) < MIN_FOR_LDA:
        raise InputError("LDA needs three stimuli of each label, to estimate its shrinkage.")
    analysis = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    weights = analysis.fit(features - features.mean(axis=0), is_target).coef_[0]
    if not weights.any():
        raise InputError("LDA needs activations that vary within a label. Use 'mean_difference'.")
    return weights


def _principal_axis(
    features: Float[ndarray, "stimulus d"], is_target: Bool[ndarray, " stimulus"], stimuli: Stimuli
) -> Float[ndarray, " d"]:
    items = pd.factorize(pd.Series(stimuli.items or stimuli.texts))[0]
    if set(items[is_target]) == set(items[~is_target]):
        features = _centred(features, items)
    [axis] = PCA(1, svd_solver="full").fit(features).components_
    return axis if axis @ mean_difference(features, is_target) >= 0 else -axis


def _centred(
    features: Float[ndarray, "stimulus d"], sets: Int[ndarray, " stimulus"]
) -> Float[ndarray, "stimulus d"]:
    return features - pd.DataFrame(features).groupby(sets).transform("mean").to_numpy()


# Those that the labels decide, which a control can therefore refit on shuffled ones.
METHODS: dict[str, Fitter] = {
    "logistic": _logistic,
    "mean_difference": mean_difference,
    "lda": _discriminant,
}
ALL_METHODS = (*METHODS, "pca")
