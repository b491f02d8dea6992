"""`dose_control`: does the effect hang on the exact dose?"""

from dataclasses import dataclass

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import Model, Stimuli, plots
from intent_interp.study import (
    Finding,
    Options,
    Setting,
    conditions_table,
    measure_in,
    more_prompts,
    stacked,
    study_of,
    takes_options,
)

SHARES = {"a quarter less": 0.75, "a quarter more": 1.25}


@dataclass(frozen=True, eq=False, repr=False)
class DoseControl(Finding, kind="dose-control"):
    """`table` has a row per `condition`, and `replies` the rows behind it."""

    name = "Dose control"
    claim = "Steering works at doses near the selected one."

    replies: pd.DataFrame

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"condition": "label", "score": "value"})
        panel = plots.Panel(measure_in(self.provenance).label, rows, "share")
        return plots.forest_figure([panel], **self._heading())


@takes_options()
def dose_control(model: Model, stimuli: Stimuli, *, options: Options) -> DoseControl:
    """Steer held-out prompts at a quarter less than the dose, and at a quarter more."""
    study = study_of(model, stimuli, options)
    (layer, alpha), prompts, measure = study.setting, study.held_out(), study.measure
    with study.running("dose_control", **study.place) as record:
        less, more = (study.push(Setting(layer, share * alpha)) for share in SHARES.values())
        unsteered, *steered = measure.scores(prompts, [[], less, more], "Nearby doses")
        gains = measure.effects(steered, unsteered)
        outcome = measure.ruling(
            prompts,
            (less, []),
            holds=all(gain.matters for gain in gains),
            fails=any(gain.is_negligible for gain in gains),
            evidence=f"a quarter less gains {gains[0]}, and a quarter more {gains[1]}",
            next_step=more_prompts(min(gains), len(prompts)),
            steered=pd.concat(steered),
        )
    frames = dict(zip(["unsteered", *SHARES], [unsteered, *steered], strict=True))
    table = conditions_table(frames, measure)
    return DoseControl(table, record, stacked(frames, "condition"), **outcome)
