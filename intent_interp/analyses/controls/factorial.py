"""`method_by_layer`: is it the way a direction is fitted that matters, or where it is added?"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots, stats
from intent_interp.analyses.controls.separation import (
    run_both_ways,
    separations_table,
    signed_replies,
)
from intent_interp.analyses.findings import Finding, by_measure, ruling
from intent_interp.analyses.fitting import fit_direction
from intent_interp.analyses.leads import Lead, lead_of
from intent_interp.analyses.settings import MIN_COHERENT
from intent_interp.analyses.steering import steering_edit
from intent_interp.analyses.study import Options, study_of
from intent_interp.cluster import takes_cluster
from intent_interp.errors import InputError
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.storage import Savable

COMPARED = ("logistic", "mean_difference")


@dataclass(frozen=True, eq=False, repr=False)
class MethodByLayer(Finding, Savable, kind="method-by-layer"):
    """Each method's separation at each layer.

    Attributes:
        table: A row per `method` and `layer`: `alpha`, the `separation` S, the same as a `share` of
            the prompts (`low`, `high`, `p_value`), and the share `coherent`.
        effects: The factorial's three terms: `effect` (`low`, `high`, `p_value`). Depth sets the
            later half of the layers against the earlier, and the interaction is half the
            difference between the two methods' effects of depth.
        replies: The rows behind them, by `sign`.
    """

    name = "Method by layer"
    claim = "The logistic direction steers better than the difference of means."

    effects: pd.DataFrame
    replies: pd.DataFrame

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"method": "series", "layer": "x", "share": "value"})
        rows["usable"] = rows["coherent"] >= MIN_COHERENT
        panel = plots.Panel("Separation: toward minus away", rows, "points", 0.0)
        return plots.curves_figure([panel], x="layer", **self._heading())


@takes_cluster
def method_by_layer(
    model: AnyModel, stimuli: Stimuli, *, doses: Mapping[int, float], **options: Any
) -> MethodByLayer:
    """Cross the two ways to fit a direction with the layers, steering both ways at equal norm.

    Args:
        doses: `{layer: alpha}` for two layers or more. One alpha throughout favours neither
            method, as doses searched for with one of them would.
        options: The keywords that all controls share, such as `measure="logprob"`.
    """
    study = study_of("method_by_layer", model, stimuli, Options.of(options))
    given = doses.items() if isinstance(doses, Mapping) else ()
    alphas = dict(sorted(study.setting(*dose) for dose in given))
    if len(alphas) < 2:
        raise InputError(
            f"doses must give two layers or more, as {{9: 0.25, 17: 0.25}}, not {doses}."
        )
    trials = study.held_out_mix()
    with study.running(doses=alphas, n_prompts=len(trials.prompts)) as record:
        activations = study.fitting_third(list(alphas))
        fits = {
            name: fit_direction(activations, toward=study.toward, method=name) for name in COMPARED
        }
        edits = {
            (name, layer): steering_edit(study.runtime, fits[name], layer, alphas[layer])
            for name, layer in product(COMPARED, alphas)
        }
        runs = run_both_ways(trials, edits, "Methods")
    table, replies = (each(runs, "method", "layer") for each in (separations_table, signed_replies))
    table.insert(2, "alpha", table["layer"].map(alphas))
    items, gaps = next(iter(runs.values())).toward, np.stack([run.gaps for run in runs.values()])
    (logistic, means), half = np.split(gaps, 2), len(alphas) // 2
    deeper = [own[-half:].mean(axis=0) - own[:half].mean(axis=0) for own in (logistic, means)]
    terms = {
        "method": lead_of((logistic - means).mean(axis=0), items, bound=2.0),
        "depth": lead_of((deeper[0] + deeper[1]) / 2, items, bound=2.0),
        "interaction": lead_of((deeper[0] - deeper[1]) / 2, items, bound=2.0),
    }
    effects = pd.DataFrame(terms.values()).rename(columns={"mean": "effect"})
    effects.insert(0, "term", list(terms))
    by_layer = [lead_of(gap, items, bound=2.0) for gap in logistic - means]
    outcome = _ruling(table, terms, by_layer, record)
    return MethodByLayer(*outcome, table, {**record, "method": list(COMPARED)}, effects, replies)


def _ruling(
    table: pd.DataFrame, terms: dict[str, Lead], by_layer: list[Lead], record: dict[str, Any]
) -> tuple[str, str]:
    method, sound = terms["method"], table[table["coherent"] >= MIN_COHERENT]
    steers = ((sound["separation"] > 0) & (sound["p_value"] < stats.SIGNIFICANCE)).any()
    # Layer by layer, or those where nothing steers would water a real lead down.
    is_no_better = not method.is_ahead and all(each.is_negligible for each in by_layer)
    return ruling(
        holds=steers and method.is_ahead,
        fails=steers and (method.is_behind or is_no_better),
        evidence=(
            f"{by_measure(record)}over {len(by_layer)} layers, the logistic direction leads by "
            f"{method}. The later layers lead the earlier by {terms['depth']}, and the "
            f"interaction is {terms['interaction']}"
            + ("" if steers else ". Neither method steers significantly and coherently anywhere")
        ),
    )
