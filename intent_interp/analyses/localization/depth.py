"""`DepthCurve`: how much steering does at each layer, at equal disturbance."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy import ndarray
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import ModelError, Result, stats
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

EFFECT = ("effect", "low", "high", "p_corrected")
SLOPE_LABEL = "Lean to wanted replies, nats a token"
# The slopes speak for the replies if the two correlate at least this well over the layers checked.
LEAST_CORRELATION, LEAST_CHECKED_LAYERS = 0.5, 3


@dataclass(frozen=True, eq=False, repr=False)
class DepthCurve(Result, kind="depth-curve"):
    """Every layer's first-order effect, each at a dose that disturbs neutral text equally.

    Attributes:
        table: A row per `layer`, with that dose, `alpha`, and the `kl` that it reaches.
            `effect` (`low`, `high`, `p_corrected`) is by how much it raises the log-probability
            of wanted replies over that of unwanted ones, in nats a token, or NaN with no replies.
        kl: That disturbance, in nats a token, or NaN if the doses could not be matched.
        correlation: Of `effect` with the gain in scored replies, over the layers checked.
        decided_by: "slopes" if they follow the scored replies and rest on no steered ones, and
            otherwise "replies".
        items: The rows behind that curve: `layer`, `item`, `unit`, `gain` and whether the layer
            `is_eligible` and `is_significant`.
    """

    subject = "Depth curve"

    table: pd.DataFrame
    kl: float
    correlation: float
    decided_by: str
    items: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        onset = curve_of(self.items).onset()
        found = "has no onset" if onset is None else f"sets in at layer {onset}"
        return f"By the {self.decided_by}, steering {found}."

    @property
    def slopes(self) -> plots.Panel | None:
        rows = self.table.dropna(subset="effect").rename(columns={"layer": "x", "effect": "value"})
        name = "slope" if self.decided_by == "slopes" else "slope, a guide only"
        panel = plots.Panel(SLOPE_LABEL, rows.assign(series=name), "number", 0.0)
        return panel if len(rows) else None

    def without_onset(self) -> "DepthCurve":
        return replace(self, items=self.items.assign(is_significant=False))

    def plot(self) -> Figure:
        doses = self.table.assign(x=self.table["layer"], value=self.table["alpha"], series="")
        panels = [
            self.slopes,
            plots.Panel("Dose α", doses[["series", "x", "value"]], "number", 0.0),
        ]
        return plots.curves_figure([each for each in panels if each], x="layer", **self._heading())


def depth_curve(
    doses: Mapping[int, float],
    kls: Mapping[int, float],
    kl: float,
    slopes: pd.DataFrame | None,
    checks: Scores,
    measure: Measure,
    record: dict[str, Any],
) -> DepthCurve:
    """`checks` has the baseline and a few layers, at their `doses`, on the same prompts."""
    table = pd.DataFrame({"layer": list(doses), "alpha": list(doses.values())})
    table["kl"] = table["layer"].map(kls)
    replies, correlation = _reply_items(checks, measure), np.nan
    if slopes is None:
        table[list(EFFECT)] = np.nan
    else:
        by_item = curve_of(slopes)
        table[list(EFFECT)] = _slope_effects(by_item.gains, by_item.groups)
        gains = replies[replies["is_eligible"]].groupby("layer")["gain"].mean()
        effects = table.set_index("layer")["effect"][gains.index]
        if len(gains) >= LEAST_CHECKED_LAYERS and min(gains.std(), effects.std()) > 0:
            correlation = float(effects.corr(gains))
    name, items = "replies", replies
    if slopes is not None and slopes["is_eligible"].all() and correlation >= LEAST_CORRELATION:
        name, items = "slopes", slopes
    curve = DepthCurve(table, kl, correlation, name, items, record)
    return curve.without_onset() if np.isnan(kl) else curve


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
    edits = [study.edit(Setting(*dose), direction) for dose in doses.items()]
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
    leads, rises = (_slope_effects(each, groups) for each in (gains, gains - gains[0]))
    return _items(list(doses), gains, groups, leads, rises, [is_fair] * len(doses))


def _slope_effects(
    gains: Float[ndarray, "layer item"], groups: Int[ndarray, " item"]
) -> list[Effect]:
    # Scaled, since the test rounds away differences that would be noise in a share.
    scale = max(float(np.abs(gains).max()), stats.TIE)
    found = paired_effects(gains / scale, groups, bound=np.inf, is_smooth=True)
    return [Effect(scale * mean, scale * low, scale * high, p) for mean, low, high, p in found]


def _reply_items(checks: Scores, measure: Measure) -> pd.DataFrame:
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
