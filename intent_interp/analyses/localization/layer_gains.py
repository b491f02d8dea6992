"""Each layer's gain on each item, by slopes or by scored replies, and whether it is a rise."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy import ndarray

from intent_interp.core import ModelError, stats
from intent_interp.study import (
    UNSTEERED,
    Curve,
    Effect,
    Measure,
    PromptSet,
    Scores,
    Setting,
    Study,
    paired_effects,
    stays_coherent,
    weights,
)
from intent_interp.vectors import Direction


def curve_of(items: pd.DataFrame) -> Curve:
    by_layer = items.groupby("layer")
    return Curve(
        layers=sorted(set(items["layer"])),
        gains=items.pivot(index="layer", columns="item", values="gain").to_numpy(),
        groups=items.groupby("item")["unit"].first().to_numpy(),
        is_significant=by_layer["is_significant"].first().to_numpy(),
        eligible=by_layer["is_eligible"].first().to_numpy(),
    )


def slope_items(
    study: Study,
    direction: Direction,
    doses: Mapping[int, float],
    prompts: PromptSet,
    exemplars: pd.DataFrame,
) -> pd.DataFrame | None:
    """`None` if the model has no backward pass, as some quantized ones have not."""
    rows = [
        study.measure.rows(prompts.take([number]), reply)[0]
        for number, reply in zip(exemplars["number"], exemplars["reply"], strict=True)
    ]
    n_ctx = study.runtime.backend.n_ctx
    rows = [replace(row, reply=row.reply[: n_ctx - len(row.prompt)]) for row in rows]
    edits = [edit for dose in doses.items() for edit in study.push(Setting(*dose), direction)]
    try:
        totals = study.runtime.slopes(rows, edits).double().numpy().T
    except ModelError as error:
        warnings.warn(f"The depth curve has no slopes. {error}", stacklevel=6)
        return None
    slopes = totals / [len(row.reply) for row in rows]
    signs = np.where(exemplars["is_wanted"], 2, -2)
    # The two kinds are equally many, so the mean of these is the difference of their means.
    gains = signs * (slopes - slopes.mean(axis=1, keepdims=True))
    groups = np.array([row.group for row in rows])
    is_fair = not exemplars["is_steered"].any()
    leads, rises = (slope_effects(each, groups) for each in (gains, gains - gains[0]))
    return _items(list(doses), gains, groups, leads, rises, [is_fair] * len(doses))


def slope_effects(
    gains: Float[ndarray, "layer item"], groups: Int[ndarray, " item"]
) -> list[Effect]:
    # Scaled, since the test rounds away differences that would be noise in a share.
    scale = max(float(np.abs(gains).max()), stats.TIE)
    found = paired_effects(gains / scale, groups, bound=np.inf, is_smooth=True)
    return [Effect(scale * mean, scale * low, scale * high, p) for mean, low, high, p in found]


def reply_items(checks: Scores, measure: Measure) -> pd.DataFrame:
    baseline, settings = checks[UNSTEERED], sorted(each for each in checks if each.alpha)
    frames = [checks[setting] for setting in settings]
    gains = np.stack([(frame["score"] - baseline["score"]) * weights(baseline) for frame in frames])
    is_sound = [stays_coherent(setting, checks) for setting in settings]
    return _items(
        [setting.layer for setting in settings],
        gains,
        baseline["unit"].to_numpy(),
        measure.effects(frames, baseline),
        measure.effects(frames, frames[int(np.argmax(is_sound))]),
        is_sound,
    )


def _items(
    layers: list[int],
    gains: Float[ndarray, "layer item"],
    groups: Int[ndarray, " item"],
    leads: list[Effect],
    rises: list[Effect],
    eligible: list[bool],
) -> pd.DataFrame:
    """A flat curve has no onset, so a layer must rise above the first eligible one too."""
    return pd.concat(
        [
            pd.DataFrame(
                {"layer": layer, "item": range(len(own)), "unit": groups, "gain": own}
            ).assign(is_eligible=is_eligible, is_significant=lead.is_ahead and rise.is_ahead)
            for layer, own, lead, rise, is_eligible in zip(
                layers, gains, leads, rises, eligible, strict=True
            )
        ],
        ignore_index=True,
    )
