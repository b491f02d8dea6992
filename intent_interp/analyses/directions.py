"""`fit_direction`: the axis, at each layer, along which two labels differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
import torch
from einops import rearrange, reduce
from jaxtyping import Bool, Float
from numpy import ndarray
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp import checks, display, stats
from intent_interp.analyses.activations import Activations, column_of, has_label, source_of
from intent_interp.errors import InputError
from intent_interp.storage import Savable, provenance

# A difference this small a share of the activations' norm is float32 rounding.
ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Direction(Savable, kind="direction"):
    """A direction at each of `layers`, pointing toward the label `toward`.

    Attributes:
        raw: The unscaled fit: logistic weights, or the difference of means (CAA's unit).
        scale: Each layer's mean activation norm.
        site: Where the activations were read, and where `steer` writes.
        positions: Where `steer` writes unless told otherwise.
    """

    raw: Float[Tensor, "layer d_model"]
    scale: Float[Tensor, " layer"]
    layers: list[int]
    toward: str | int
    method: str
    site: str
    provenance: dict[str, Any]
    positions: str = "reply"

    @property
    def unit(self) -> Float[Tensor, "layer d_model"]:
        return normalize(self.raw, dim=-1)

    @property
    def table(self) -> pd.DataFrame:
        """A row per layer: `scale`, and the norm of the raw fit."""
        norms = self.raw.norm(dim=-1).tolist()
        return pd.DataFrame({"layer": self.layers, "scale": self.scale.tolist(), "raw_norm": norms})

    def at(self, layer: int) -> Float[Tensor, " d_model"]:
        """As long as the layer's mean activation, so that alpha is a fraction of the residual."""
        column = column_of(layer, self.layers, self.provenance)
        return self.unit[column] * self.scale[column]

    def __repr__(self) -> str:
        return f"Direction(toward={self.toward!r}, method={self.method!r}, layers={self.layers})"

    def _repr_html_(self) -> str:
        title = display.title(self.provenance, "Direction")
        return display.card(title, repr(self), body=display.table(self.table))


def fit_direction(
    activations: Activations, *, toward: str | int, method: str = "logistic"
) -> Direction:
    """Fit a direction at every layer of `activations`.

    Args:
        toward: The label that the direction points to.
        method: "logistic" (the weights of a regression on raw activations, C=1) or
            "mean_difference".
    """
    fit = METHODS[checks.choice(method, "method", METHODS)]
    is_target = has_label(activations.stimuli, toward)
    layers = rearrange(activations.values, "stimulus layer d -> layer stimulus d")
    scale = reduce(layers.norm(dim=-1), "layer stimulus -> layer", "mean")
    raw = []
    for layer, values, norm in zip(activations.layers, layers, scale.tolist(), strict=True):
        features = values.double().numpy()
        if np.linalg.norm(mean_difference(features, is_target)) <= ROUNDING * norm:
            raise InputError(
                f"At layer {layer} the two labels have identical activations, so no direction "
                "separates them. Check that the texts differ before the token that is read, "
                "or collect without this layer."
            )
        raw.append(fit(features, is_target))
    return Direction(
        raw=torch.tensor(np.stack(raw), dtype=torch.float32),
        scale=scale,
        layers=list(activations.layers),
        toward=activations.stimuli.find_label(toward),
        method=method,
        site=activations.site,
        provenance=provenance(source_of(activations), n_stimuli=len(is_target)),
    )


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


METHODS = {"logistic": _logistic, "mean_difference": mean_difference}


def cosine(first: Any, second: Any) -> float:
    """NaN where a vector is zero."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or np.nan))


def cosine_floor(width: int) -> float:
    """The |cosine| that two random directions of this width stay under 95% of the time."""
    return float(np.sqrt(scipy.stats.beta.isf(stats.SIGNIFICANCE, 1 / 2, (width - 1) / 2)))
