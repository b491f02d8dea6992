"""`ablate_heads`: what each attention head, ablated alone, does to the behaviour."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.ablation import fills, head_edit
from intent_interp.core import InputError, checks, display
from intent_interp.runtime import HEAD_SITES, AnyModel, Backend, key_of, runtime_of
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    EFFECT,
    NEGLIGIBLE,
    Divergence,
    Effect,
    Finding,
    Measure,
    Options,
    PromptSet,
    first_layer,
    is_coherent,
    mean_score,
    measure_in,
    measuring,
    more_prompts,
    stacked,
    study_of,
    takes_options,
)

N_LAYERS = 4
TO_SCORE = "Give scorer=, and leave measure= out."


@dataclass(frozen=True, eq=False, repr=False)
class HeadAblation(Finding, kind="head-ablation"):
    """The effect of ablating each head.

    Attributes:
        table: A row per `layer` and `head`: its `effect` (`low`, `high`), `p_corrected` for having
            tried every head, the share `coherent`, and whether it is in the `control` layer.
            The effect is the change in score or, with nothing to score by, the KL divergence
            from the intact model's next token, which has no test.
        replies: The rows behind each effect, one per prompt.
        baseline: The intact model's rows.
    """

    name = "Head ablation"
    claim = "No single head of those tried accounts for the behaviour."

    replies: pd.DataFrame
    baseline: pd.DataFrame

    def plot(self) -> Figure:
        measure = measure_in(self.provenance)
        label, scale = f"Change in {measure.label[0].lower()}{measure.label[1:]}", "points"
        if measure is Divergence:
            label, scale = measure.label, "number"
        table = self.table.assign(significant=[own.is_significant for own in _effects(self.table)])
        return plots.head_heatmap(table, measure=label, scale=scale, **self._heading())


@takes_options(
    without=("layer", "alpha", "direction", "prompts", "method", "mode", "at", "split", "seed")
)
def ablate_heads(
    model: AnyModel,
    prompts: Any,
    *,
    layers: int | Iterable[int] | None = None,
    control_layer: int | None = None,
    site: str = "query",
    value: str = "zero",
    positions: str = "all",
    options: Options,
) -> HeadAblation:
    """Ablate every head of `layers` in turn. Heads run as rows of one batch.

    Given `openers`, it measures by those, and any scorer checks them. With nothing else to measure
    by, or with `measure="kl"`, it ranks heads by how much they change the next token.

    Args:
        prompts: Strings or conversations; or `Stimuli`, which bring their groups. With `of`, its
            stimuli, of which the held-out prompts are used.
        layers: By default four, from the layer that `of` selected, or else the middle, to the last.
        control_layer: A layer where nothing is expected. A head must outdo all of its heads.
        site: As for `ablate`, as are `value` and `positions`. A mean is taken over `prompts`.
            With `positions="reply"` all heads share one pass over a prompt, which is far faster.
    """
    runtime, name = runtime_of(model), prompts.name if isinstance(prompts, Stimuli) else None
    prompts, measure = _measuring(model, prompts, options)
    backend = runtime.backend
    if layers is None:
        layers = later_layers(backend, site, options.of and first_layer(options.of), N_LAYERS)
    tested = checks.blocks(layers, backend.n_layers)
    control = [] if control_layer is None else checks.blocks(control_layer, backend.n_layers)
    if set(control) & set(tested):
        raise InputError(f"Layer {control_layer} cannot be both tested and the control.")
    with measure.running(
        "ablate_heads",
        run_folder=options.run_folder,
        cluster=options.cluster,
        inputs={"prompts": key_of(prompts.prompts)},
        stimuli=name,
        layers=tested,
        control_layers=control,
        site=site,
        value=value,
        positions=positions,
    ) as record:
        fill = fills(
            runtime,
            measure.rows(prompts),
            sorted(tested + control),
            site,
            value,
            positions,
            measure.batch_size,
        )
        edits = {
            (layer, head): [head_edit(layer, head, own, site, positions)]
            for layer, own in fill.items()
            for head in range(len(own))
        }
        baseline, *frames = measure.scores(prompts, [[], *edits.values()], "Ablating heads")
        table = pd.DataFrame(list(edits), columns=["layer", "head"])
        table[list(EFFECT)] = measure.effects(frames, baseline)
        table["coherent"] = [frame["coherent"].mean() for frame in frames]
        table["control"] = table["layer"].isin(control)
        top = table.iloc[table["effect"].abs().fillna(0).mask(table["control"], -1).argmax()]
        claim = _claim(table, top, baseline, record)
        outcome = measure.ruling(
            prompts, (edits[top["layer"], top["head"]], []), **claim, holds_by_a_lead=False
        )
    replies = stacked(dict(zip(edits, frames, strict=True)), "layer", "head")
    return HeadAblation(table, record, replies, baseline, **outcome)


def later_layers(backend: Backend, site: str, first: int | None, count: int) -> list[int]:
    """Evenly spaced, among those with attention from `first`, or else the middle, on."""
    having = backend.layers_with(checks.choice(site, "site", HEAD_SITES))
    first = backend.n_layers // 2 if first is None else first
    later = [layer for layer in having if layer >= first] or having[-1:]
    return sorted({later[round(pick)] for pick in np.linspace(0, len(later) - 1, count)})


def _measuring(model: AnyModel, prompts: Any, options: Options) -> tuple[PromptSet, Measure]:
    if options.openers is not None and options.measure is None:
        options = options.giving(measure="logprob")
    if options.of is not None:
        study = study_of(model, prompts, options)
        return study.held_out(), study.measure
    task = prompts.task if isinstance(prompts, Stimuli) else None
    if options.measure is not None and task is not None and task.toward in prompts.classes:
        options = options.aimed_at(prompts)
    found, measure = measuring(runtime_of(model), prompts, options, otherwise=Divergence.name)
    return found.at_most(options.n_prompts, 0) if options.is_given("n_prompts") else found, measure


def _effects(table: pd.DataFrame) -> list[Effect]:
    return [Effect.in_row(row, *EFFECT) for _, row in table.iterrows()]


def _claim(
    table: pd.DataFrame, top: pd.Series, baseline: pd.DataFrame, record: dict[str, Any]
) -> dict[str, Any]:
    """Whether it holds or fails, and the evidence. `top` is the head with the largest effect."""
    tested, control = table[~table["control"]], table.loc[table["control"], "effect"].abs()
    subject = (
        f"of {len(tested)} heads in layers {record['layers']}, ablated at {record['positions']} "
        f"positions, layer {top['layer']} head {top['head']}"
    )
    if record["measure"] == Divergence.name:
        evidence = (
            f"{subject} changes the next token most, by {top['effect']:.3g} nats, which ranks "
            "heads but tests no behaviour"
        )
        return {"holds": False, "fails": False, "evidence": evidence, "next_step": TO_SCORE}
    intact, coherent = mean_score(baseline), baseline["coherent"].mean()
    mean, low, high = (display.points(top[name]) for name in EFFECT[:3])
    evidence = (
        f"{subject} has the largest effect, {mean} points ({low} to {high}, "
        f"corrected {display.p_value(top['p_corrected'])}) from {display.percent(intact)}"
    )
    if not is_coherent(top["coherent"], coherent):
        evidence += f", with only {top['coherent']:.0%} of its replies coherent"
    if control.count():
        evidence += f"; the largest in the control layer is {100 * control.max():.0f} points"
    effects, size = _effects(tested), tested["effect"].abs()
    is_large = size > max([NEGLIGIBLE, *control.dropna()])
    stands_out = is_large & np.array([effect.is_significant for effect in effects])
    # Near 0% or 100%, a few points may be most of what there is to lose or to gain.
    room = np.where(tested["effect"] < 0, intact, 1 - intact)
    takes_most = (size >= room / 2) & np.array([effect.is_hinted for effect in effects])
    # A claim about every head holds only if it holds for each, so it needs no correction.
    reach = tested[["low", "high"]].abs().to_numpy().max()
    largest = Effect.in_row(top, *EFFECT)
    if not is_coherent(top["coherent"], coherent):
        next_step = "That head's ablation breaks the replies. Try value='mean'."
    elif largest.is_significant and (control >= abs(largest.mean)).any():
        next_step = "The control layer matters as much. Choose another control_layer."
    else:
        next_step = more_prompts(largest.reversed if largest.mean < 0 else largest, len(baseline))
    return {
        "next_step": next_step,
        "holds": reach <= NEGLIGIBLE and not takes_most.any(),
        "fails": (stands_out & is_coherent(tested["coherent"], coherent)).any(),
        "evidence": evidence,
    }
