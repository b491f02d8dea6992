"""`method_by_layer`: is it the way a direction is fitted that matters, or where it is added?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import InputError
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    SHARE,
    BothWays,
    Effect,
    Finding,
    Options,
    Setting,
    Study,
    is_coherent,
    more_prompts,
    run_both_ways,
    separations_table,
    signed_replies,
    study_of,
    takes_options,
)
from intent_interp.vectors import Direction, fit_direction, turned

RIVAL = "mean_difference"
ONE_PUSH = "the given vector was trained to act at all its layers together"


@dataclass(frozen=True, eq=False, repr=False)
class MethodByLayer(Finding, kind="method-by-layer"):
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

    def __post_init__(self) -> None:
        vars(self)["claim"] = self.claim.replace("logistic", self.provenance["method"][0])

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"method": "series", "layer": "x", "share": "value"})
        rows["usable"] = is_coherent(rows["coherent"], self.provenance.get("unsteered_coherent", 1))
        panel = plots.Panel("Separation: toward minus away", rows, "points", 0.0)
        return plots.curves_figure([panel], x="layer", **self._heading())


@takes_options(without=("layer", "alpha"))
def method_by_layer(
    model: AnyModel, stimuli: Stimuli, *, doses: Mapping[int, float] | None = None, options: Options
) -> MethodByLayer:
    """Set the direction against the difference of means at each layer, both ways at equal norm.

    If the direction is that difference, the logistic one is set against it. A learned vector is
    trained anew for each layer alone.

    Args:
        doses: `{layer: alpha}` for two layers or more. By default, the layers of `of`, each
            at the dose that disturbs the model as much as its setting does.
    """
    study = replace(study_of(model, stimuli, options), together=())
    if study.is_trained and study.is_given_its_direction:
        raise InputError(f"Layers cannot be compared, as {ONE_PUSH}. Use method='learned'.")
    if doses is None and options.of is not None:
        doses = _doses_of(options.of)
    given = doses.items() if isinstance(doses, Mapping) else ()
    alphas = dict(sorted(study.checked_setting(*dose) for dose in given))
    if len(alphas) < 2:
        raise InputError(
            f"doses must give two layers or more, as {{9: 0.25, 17: 0.25}}, not {doses}."
        )
    prompts, measure = study.held_out_mix(), study.measure
    with study.running("method_by_layer", doses=alphas, n_prompts=len(prompts)) as record:
        fit = partial(fit_direction, study.fitting_third(list(alphas)), toward=study.toward)
        own, rival = _own(study, list(alphas)), fit(method=RIVAL)
        if own.method == RIVAL:
            is_ours = study.fits_its_direction and study.options.method == RIVAL
            own = fit(method="logistic") if is_ours else replace(own, method="given")
        pushes = {layer: study.push(Setting(layer, alphas[layer]), own) for layer in alphas}
        edits = {(own.method, layer): push for layer, push in pushes.items()}
        edits |= {(RIVAL, layer): turned(push, rival.at(layer)) for layer, push in pushes.items()}
        runs = run_both_ways(measure, prompts, edits, "Methods")
        table = separations_table(runs, "method", "layer")
        table.insert(2, "alpha", table["layer"].map(alphas))
        terms, by_layer = _effects(list(runs.values()))
        widest = list(alphas)[int(np.argmax([abs(each.mean) for each in by_layer]))]
        contrast = edits[own.method, widest], edits[RIVAL, widest]
        record["unsteered_coherent"] = measure.unsteered_coherence(prompts, table["coherent"].min())
        sound = table[is_coherent(table["coherent"], record["unsteered_coherent"])]
        steers = any(Effect.in_row(row, *SHARE).matters for _, row in sound.iterrows())
        claim = _claim(own.method, steers, terms, by_layer)
        next_step = more_prompts(terms["method"], len(prompts)) if steers else "Try other doses=."
        outcome = measure.ruling(prompts, contrast, **claim, next_step=next_step)
    effects = pd.DataFrame(terms.values()).rename(columns={"mean": "effect"})
    effects.insert(0, "term", list(terms))
    record["method"] = [own.method, RIVAL]
    return MethodByLayer(table, record, effects, signed_replies(runs, "method", "layer"), **outcome)


def _doses_of(found: Any) -> dict[int, float]:
    """A learned vector has no depth curve, and each layer's is at its trained size."""
    layers = found.provenance["layers"]
    if found.curve is None or found.alpha is None:
        return dict.fromkeys(layers, found.alpha)
    return found.curve.table.set_index("layer")["alpha"][layers].to_dict()


def _own(study: Study, layers: list[int]) -> Direction:
    if not study.learns or study.is_given_its_direction:
        return study.direction_at(*layers)
    alone = [study.learn([layer]) for layer in layers]
    raw = torch.cat([each.raw for each in alone])
    return replace(alone[0], raw=raw, scale=raw.norm(dim=-1), layers=layers)


def _effects(runs: list[BothWays]) -> tuple[dict[str, Effect], list[Effect]]:
    """The factorial's terms, and the first method's lead at each layer."""
    effect_of = partial(runs[0].measure.effect_of, scores=runs[0].toward, bound=2.0)
    own, rival = np.split(np.stack([run.gaps for run in runs]), 2)
    half = len(own) // 2
    deeper = [gaps[-half:].mean(axis=0) - gaps[:half].mean(axis=0) for gaps in (own, rival)]
    terms = {
        "method": effect_of((own - rival).mean(axis=0)),
        "depth": effect_of((deeper[0] + deeper[1]) / 2),
        "interaction": effect_of((deeper[0] - deeper[1]) / 2),
    }
    return terms, [effect_of(lead) for lead in own - rival]


def _claim(
    name: str, steers: bool, terms: dict[str, Effect], by_layer: list[Effect]
) -> dict[str, Any]:
    method = terms["method"]
    # Layer by layer, or those where nothing steers would water a real lead down.
    may_lead = method.mean > 0 and method.is_hinted
    is_no_better = not may_lead and all(each.is_negligible for each in by_layer)
    return {
        "holds": steers and method.is_ahead,
        "fails": steers and (method.is_behind or is_no_better),
        "evidence": (
            f"over {len(by_layer)} layers, the {name} direction leads by {method}. "
            f"The later layers lead the earlier by {terms['depth']}, and the interaction is "
            f"{terms['interaction']}"
            + ("" if steers else ". Neither method steers significantly and coherently anywhere")
        ),
    }
