"""A push, and those that a control sets against it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from intent_interp.runtime import Edit

# An edit at each layer that a setting steers.
Push = list[Edit]


def turned(push: Push, vectors: Any) -> Push:
    """`push`, going as far along one vector, or along a row for each of its edits."""
    units = normalize(torch.as_tensor(vectors).double(), dim=-1).expand(len(push), -1)
    pairs = zip(push, units, strict=True)
    return [replace(edit, values=unit * edit.values.norm()) for edit, unit in pairs]


def opposite(push: Push) -> Push:
    return [replace(edit, strength=-edit.strength) for edit in push]


def random_pushes(push: Push, count: int, seed: int) -> list[Push]:
    shape = count, len(push), len(push[0].values)
    return [turned(push, own) for own in np.random.default_rng([seed, 3]).standard_normal(shape)]
