"""`DepthCurve`: how much steering does at each layer, at equal disturbance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.localization.layer_gains import curve_of, reply_items, slope_effects
from intent_interp.core import Result
from intent_interp.study import (
    EFFECT,
    Measure,
    Scores,
)

SLOPE_LABEL = "Lean to wanted replies, nats a token"
# The slopes speak for the replies if the two correlate at least this well over the layers checked.
# Over five layers, chance reaches it one time in twenty.
LEAST_CORRELATION, LEAST_CHECKED_LAYERS = 0.8, 3


@dataclass(frozen=True, eq=False, repr=False)
class DepthCurve(Result, kind="depth-curve"):
    """Every layer's first-order effect, each at a dose that disturbs neutral text equally.

    Attributes:
        table: A row per `layer`, with that dose, `alpha`, and the `kl` expected of it.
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
    replies, correlation = reply_items(checks, measure), np.nan
    if slopes is None:
        table[list(EFFECT)] = np.nan
    else:
        by_item = curve_of(slopes)
        table[list(EFFECT)] = slope_effects(by_item.gains, by_item.groups)
        gains = replies[replies["is_eligible"]].groupby("layer")["gain"].mean()
        effects = table.set_index("layer")["effect"][gains.index]
        if len(gains) >= LEAST_CHECKED_LAYERS and min(gains.std(), effects.std()) > 0:
            correlation = float(effects.corr(gains))
    name, items = "replies", replies
    if slopes is not None and slopes["is_eligible"].all() and correlation >= LEAST_CORRELATION:
        name, items = "slopes", slopes
    curve = DepthCurve(table, kl, correlation, name, items, record)
    return curve.without_onset() if np.isnan(kl) else curve
