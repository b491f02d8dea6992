"""The layers and doses that a search is given."""

from collections.abc import Iterable

import numpy as np

from intent_interp.analyses.budgets import BUDGETS
from intent_interp.core import InputError, checks
from intent_interp.study import Study

FIRST_DEPTH, LAST_DEPTH = 0.2, 0.88


def layer_grid(study: Study, layers: int | Iterable[int] | None, budget: str) -> list[int]:
    """By default, evenly deep ones among those that the direction has."""
    n_layers, count = study.runtime.backend.n_layers, BUDGETS[budget].n_layers
    # Before block 0, the token that is read is the same for every stimulus.
    fitted = range(study.options.site == "resid_pre", n_layers)
    held = fitted if study.direction is None else study.direction.layers
    if layers is None:
        even = (round(depth * n_layers) for depth in np.linspace(FIRST_DEPTH, LAST_DEPTH, count))
        nearest = [held[int(np.abs(np.subtract(held, layer)).argmin())] for layer in even]
        is_whole = len(held) <= count or (study.direction is not None and study.is_trained)
        layers = held if is_whole else nearest
    return [study.checked_setting(layer, 1).layer for layer in checks.blocks(layers, n_layers)]


def positive_doses(alphas: float | Iterable[float] | None) -> list[float] | None:
    if alphas is None:
        return None
    sizes = {abs(checks.dose(alpha)) for alpha in checks.listed(alphas, "alphas")} - {0}
    if not sizes:
        raise InputError(
            "alphas holds no dose but 0. Give some, or leave it out to have them found."
        )
    return sorted(sizes)
