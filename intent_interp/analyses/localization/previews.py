"""`preview`: a probe and a depth curve in a minute or two, before any long run."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.localization.doses import dose_units, equal_doses
from intent_interp.analyses.localization.layer_gains import slope_effects
from intent_interp.analyses.localization.search import FIRST_DOSES, HIGHEST_DOSE
from intent_interp.analyses.probing import Probe, probe
from intent_interp.core import InputError, Result
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    EFFECT,
    UNSTEERED,
    Effect,
    Measure,
    OpenerShare,
    Options,
    Setting,
    measure_in,
    replies_table,
    scores_by_setting,
    stays_coherent,
    study_of,
    takes_options,
    weights,
)

N_PERMUTATIONS, N_FOLDS = 99, 6
ODDS_LABEL, NULL = "Gain in the wanted side's log-odds", "permutation null, 95%"


@dataclass(frozen=True, eq=False, repr=False)
class Preview(Result, kind="preview"):
    """A first look, on the third of the groups that `localize` fits and chooses on.

    Attributes:
        probe: Cross-validated within that third.
        table: Two rows per `layer`, at plus and minus an `alpha` that disturbs neutral text equally
            at all. `effect` (`low`, `high`, `p_corrected`) is the gain in log-odds for openers and
            letters, and otherwise in score. A row is `usable` if the model stays coherent.
        replies: The rows behind it, as in `Sweep.replies`.
    """

    subject = "Preview"

    probe: Probe
    table: pd.DataFrame
    replies: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        pushes, found = self.table.query("alpha > 0 and usable and low > 0"), "no layer gains"
        if len(pushes):
            found = f"layer {pushes['layer'].iloc[pushes['effect'].argmax()]} gains most"
        steering = (measure_in(self.provenance).by + found).capitalize()
        return f"A first look, and no test of steering. {self.probe.verdict} {steering}."

    def plot(self) -> Figure:
        read = self.probe.table.rename(columns={"layer": "x", "accuracy": "value"})
        null = float(read["null_low"].mean()), float(read["null_high"].mean())
        signs = [f"+α, toward {self.provenance['toward']}", "−α, away"]
        rows = self.table.rename(columns={"layer": "x", "effect": "value"})
        rows = rows.assign(series=np.where(rows["alpha"] > 0, *signs), dashed=rows["alpha"] < 0)
        kind = measure_in(self.provenance)
        axis, scale = (ODDS_LABEL, "number") if kind.is_smooth else ("Gain in score", "points")
        panels = [
            plots.Panel("Probe accuracy", read.assign(series="probe"), "share", None, null, NULL),
            plots.Panel(axis, rows, scale, reference=0.0),
        ]
        return plots.curves_figure(
            panels, x="layer", colours={signs[0]: 0, signs[1]: 1}, **self._heading()
        )


@takes_options(without=("of", "layer"), n_prompts=16)
def preview(
    model: AnyModel, stimuli: Stimuli, *, alpha: float | None = None, options: Options
) -> Preview:
    """Probe and steer every layer, without touching the groups that `localize` holds out.

    Steering is measured by the openers, if there are any, as a built-in set has. That takes one
    token a prompt. With only a scorer, replies are generated at every layer, which is slower.

    Args:
        alpha: The dose at the middle layer, which the others are matched to. By default, a quarter
            of the activations' length.
    """
    if (options := options.aimed_at(stimuli)).openers is not None:
        options = options.with_defaults(measure=OpenerShare.name)
    study = study_of(model, stimuli, options)
    if study.is_trained:
        raise InputError("A preview compares layers, and almost any can be trained to steer.")
    measure, seed, first = study.measure, study.seed, int(study.options.site == "resid_pre")
    prompts = study.split.selection.at_most(study.options.n_prompts, seed)
    with study.running("preview", alpha=alpha) as record:
        third = study.fitting_third(range(first, study.runtime.backend.n_layers))
        probed = probe(third, n_permutations=N_PERMUTATIONS, max_folds=N_FOLDS, seed=seed)
        direction = study.direction or study.fit(third)
        units = dose_units(study, direction, third)
        middle = list(units)[len(units) // 2]
        like = study.checked_setting(
            middle, FIRST_DOSES[0] * units[middle] if alpha is None else alpha
        )
        doses, _ = equal_doses(study, direction, units, like, HIGHEST_DOSE)
        pushes = [Setting(layer, sign * dose) for layer, dose in doses.items() for sign in (1, -1)]
        scores = scores_by_setting(
            measure,
            lambda each: study.push(each, direction),
            prompts,
            [UNSTEERED, *pushes],
            "Steering every layer",
        )
    effects = _effects(measure, [scores[each] for each in pushes], scores[UNSTEERED])
    table = pd.DataFrame(pushes)
    table[list(EFFECT)] = effects
    table["usable"] = [stays_coherent(each, scores) for each in pushes]
    return Preview(probed, table, replies_table(scores), record)


def _effects(measure: Measure, frames: list[pd.DataFrame], baseline: pd.DataFrame) -> list[Effect]:
    if not measure.is_smooth:
        return measure.effects(frames, baseline)
    # A share of probability near 0 or 1 would hide the curve.
    gains = np.stack([frame["log_odds"] - baseline["log_odds"] for frame in frames])
    return slope_effects(gains * weights(baseline), baseline["unit"].to_numpy())
