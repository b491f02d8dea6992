"""`Direction`: a vector at each layer, and the arithmetic on it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.core import InputError, Result, checks, provenance, stats
from intent_interp.runtime import differences, key_of
from intent_interp.stimuli import Stimuli
from intent_interp.vectors.activations import column_of

# A difference this small a share of the activations' norm is float32 rounding.
ROUNDING = 1e-6
SUM, IMPORTED, LEARNED = "sum", "imported", "learned"
MODEL_KEYS = ("model", "model_type", "revision", "n_layers", "dtype", "fingerprint")


@dataclass(frozen=True, eq=False, repr=False)
class Direction(Result, kind="direction"):
    """A direction at each of `layers`, pointing toward the label `toward`.

    Directions add and scale as their `at` vectors do: `(2 * a - b).at(9)` is `2 * a.at(9) -
    b.at(9)`. A sum holds the layers that both have or, of imported or learned ones, that
    either has.

    Attributes:
        raw: The unscaled fit: the weights, PCA's unit axis, or the mean difference (CAA's unit).
        scale: The length of `at(layer)`. From a fit, it is the layer's mean activation norm. A
            learned vector keeps the length that it was trained to.
        site: Where the activations were read, and where `steer` writes.
        positions: Where `steer` writes unless told otherwise.
    """

    subject = "Direction"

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
    def is_one_push(self) -> bool:
        """Whether its layers are meant to act together. Those of a fit are alternatives."""
        return self.method in (IMPORTED, LEARNED)

    @property
    def table(self) -> pd.DataFrame:
        """A row per layer: `scale`, and the norm of the raw fit."""
        norms = self.raw.norm(dim=-1).tolist()
        return pd.DataFrame({"layer": self.layers, "scale": self.scale.tolist(), "raw_norm": norms})

    def at(self, layer: int) -> Float[Tensor, " d_model"]:
        """Of length `scale`, so that for a fit alpha is a fraction of the residual."""
        column = column_of(layer, self.layers, self.provenance)
        raw, scale = self.raw[column], self.scale[column]
        # A vector that is at its own scale, as an imported one is, keeps its last bits.
        is_own_scale = torch.isclose(scale, raw.norm(), rtol=ROUNDING, atol=0)
        return raw.clone() if is_own_scale else self.unit[column] * scale

    # Or NumPy's scalars would take `factor * direction` upon themselves.
    __array_ufunc__ = None

    def __mul__(self, factor: Any) -> "Direction":
        factor = checks.number(factor, "What a direction is multiplied by")
        label = str(self.toward)
        toward = f"{factor:g} × " + (f"({label})" if " + " in label else label)
        return replace(self, raw=factor * self.raw, scale=abs(factor) * self.scale, toward=toward)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "Direction":
        if not (divisor := checks.number(divisor, "What a direction is divided by")):
            raise InputError("A direction cannot be divided by zero.")
        return self * (1 / divisor)

    def __neg__(self) -> "Direction":
        return self * -1

    def __add__(self, other: Any) -> "Direction":
        return _sum(self, checks.instance(other, Direction, "What is added to a direction"))

    def __radd__(self, other: Any) -> "Direction":
        """`sum` starts from 0."""
        return self if isinstance(other, int) and other == 0 else self + other

    def __sub__(self, other: Any) -> "Direction":
        return _sum(self, -checks.instance(other, Direction, "What is taken from a direction"))

    def __repr__(self) -> str:
        return f"Direction(toward={self.toward!r}, method={self.method!r}, layers={self.layers})"

    def _notes(self) -> list[str]:
        return [repr(self)]


def _sum(first: Direction, second: Direction) -> Direction:
    kinds = [f"{each.site} of width {each.raw.shape[1]}" for each in (first, second)]
    if kinds[0] != kinds[1]:
        raise InputError(f"A direction in {kinds[0]} cannot be added to one in {kinds[1]}.")
    # A control vector adds nothing at a layer that it lacks. A fit is just unknown there.
    are_whole = first.is_one_push and second.is_one_push
    whole = LEARNED if LEARNED in (first.method, second.method) else IMPORTED
    held = set(first.layers), set(second.layers)
    if not (layers := sorted(set.union(*held) if are_whole else set.intersection(*held))):
        raise InputError(f"These directions share no layer: {first.layers} and {second.layers}.")
    if differences(first.provenance, second.provenance):
        warnings.warn("These directions were fitted on different models.", stacklevel=3)
    if first.positions != second.positions:
        scopes = f"{first.positions!r} and {second.positions!r}"
        warnings.warn(f"These directions steer {scopes}. Their sum takes the first.", stacklevel=3)
    raw = torch.stack(
        [torch.stack([d.at(n) for d in (first, second) if n in d.layers]).sum(0) for n in layers]
    )
    both = second.provenance | first.provenance
    model = {key: value for key, value in both.items() if key in MODEL_KEYS}
    return replace(
        first,
        raw=raw,
        scale=raw.norm(dim=-1),
        layers=layers,
        toward=f"{first.toward} + {second.toward}",
        method=whole if are_whole else SUM,
        provenance=provenance(model, terms=[first.provenance, second.provenance]),
    )


def text_key(text: str) -> str:
    """Stands for a text that a direction was fitted on, in a file that may be shared."""
    return key_of(text.strip())[:12]


def fitted_record(stimuli: Stimuli) -> dict[str, Any]:
    """What a direction keeps of the stimuli that it came from, so that no test uses them again."""
    keys = sorted(set(map(text_key, stimuli.texts)))
    return {"n_stimuli": len(stimuli), "fitted_texts": " ".join(keys)}


def fitted_texts(record: Mapping[str, Any]) -> set[str]:
    """The keys of those in a direction's provenance, or in that of the terms of a sum."""
    return set(record.get("fitted_texts", "").split()).union(
        *map(fitted_texts, record.get("terms", ()))
    )


def cosine(first: Any, second: Any) -> float:
    """NaN where a vector is zero."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or np.nan))


def cosine_floor(width: int) -> float:
    """The |cosine| that two random directions of this width stay under 95% of the time."""
    return float(np.sqrt(scipy.stats.beta.isf(stats.SIGNIFICANCE, 1 / 2, (width - 1) / 2)))
