"""`compare_lags`: is a lag special to this concept, or does every steerable feature have one?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.localization.result import Localization, steering_curve, toward_a_lag
from intent_interp.analyses.probing import probe_curve
from intent_interp.core import InputError, checks, provenance
from intent_interp.study import Finding, difference, interval_of, left_open, resampled_lags, ruling


@dataclass(frozen=True, eq=False, repr=False)
class LagComparison(Finding, kind="lag-comparison"):
    """`table` has the `lag` (`low`, `high`) of each of the two `stimuli`, then their difference."""

    name = "Lag against a control"
    claim = "Behaviour lags further than for a feature that the model acts on."

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"stimuli": "label", "lag": "value"})
        panel = plots.Panel("Steering onset minus probe onset, in layers", rows, "number", 0.0)
        return plots.forest_figure([panel], **self._heading())


def compare_lags(result: Localization, control: Localization, *, seed: int = 0) -> LagComparison:
    """Set one concept's lag beside that of a control, such as "reply-language", on one model.

    Example:
        control = localize(model, load_stimuli("reply-language"))
        compare_lags(localize(model, stimuli), control)
    """
    both = [checks.instance(each, Localization, "Each result") for each in (result, control)]
    models = [(each.provenance["model"], each.provenance["n_layers"]) for each in both]
    if models[0] != models[1]:
        raise InputError(f"Lags of {models[0][0]} and {models[1][0]} cannot be compared in layers.")
    names = [
        result.provenance["stimuli"] or "the concept",
        control.provenance["stimuli"] or "the control",
    ]
    rows = [
        (
            name,
            each.lag,
            *(each.lag_interval or (None, None)),
            each.probe.onset,
            each.steering_onset,
        )
        for name, each in zip(names, both, strict=True)
    ]
    if result.lag is None or control.lag is None:
        missing = int(result.lag is not None)
        outcome = left_open(f"{names[missing]} has no lag to compare", toward_a_lag(both[missing]))
    else:
        rng = np.random.default_rng(checks.integer(seed, "seed", at_least=0))
        draws = [
            resampled_lags(probe_curve(each.probe), steering_curve(each), rng) for each in both
        ]
        gap, (low, high) = result.lag - control.lag, interval_of(difference(*draws))
        rows.append(("difference", gap, low, high, None, None))
        evidence = (
            f"the lag is {result.lag:+} layers, against {control.lag:+} for {names[1]}: a "
            f"difference of {gap:+} ({low:+} to {high:+})"
        )
        if not control.probe.beats_bag_of_words:
            evidence += ". The control's probe does not beat bag of words, so it may start early"
        outcome = ruling(
            holds=low > 0, fails=high <= 0, evidence=evidence, next_step=toward_a_lag(result)
        )
    columns = ["lag", "low", "high", "probe_onset", "steering_onset"]
    table = pd.DataFrame(rows, columns=["stimuli", *columns]).astype(dict.fromkeys(columns, float))
    record = provenance(result.provenance, control=control.provenance, bootstrap_seed=seed)
    return LagComparison(table, record, **outcome)
