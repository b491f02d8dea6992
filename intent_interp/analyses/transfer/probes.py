"""`transfer_probe`: fit a probe on one set of stimuli and apply it to another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from plotly.graph_objects import Figure
from torch import Tensor

from intent_interp import plots
from intent_interp.analyses.probing import above_chance, bag_of_words
from intent_interp.analyses.transfer.guesses import (
    accuracies,
    are_inverted,
    chance_of,
    cross_validated,
    guessed,
    own_reading,
)
from intent_interp.analyses.transfer.sets import (
    counterpart,
    default_label,
    names_of,
    require_read_alike,
)
from intent_interp.core import assign_folds, checks, display, provenance
from intent_interp.runtime import AnyModel, key_of, running, runtime_of
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    NEGLIGIBLE,
    Finding,
    Options,
    Ruling,
    inherited,
    left_open,
    paired_effects,
    require_its_model,
    ruling,
    stacked,
    takes_options,
)
from intent_interp.vectors import (
    Activations,
    collect,
    cosine,
    cosine_floor,
    has_label,
    mean_difference,
    require_stimuli,
    source_of,
)

COSINES = {
    "between_sets": "the two sets' label directions",
    "with_set_axis": "label direction and set direction",
}


@dataclass(frozen=True, eq=False, repr=False)
class ProbeTransfer(Finding, kind="probe-transfer"):
    """A probe from each of two sets, applied to the other.

    Attributes:
        table: A row per `way` ("forward" is source to target) and `layer`: `accuracy` (`low`,
            `high`), its `p_value` and `p_corrected` for the layers, and `bag_of_words`. A probe
            that `reads_own_set` `is_inverted` if the opposite of its guesses is above chance,
            with `p_inverted`.
        layer: Where the source's own cross-validated probe is best. The verdict is read there.
        cosines: By layer, of differences of means: `between_sets` is that of the two sets' label
            directions, and `with_set_axis` that of their mean with the axis that tells the sets
            apart, such as valence. A random direction's stays under `floor` 95% of the time.
        predictions: A row per way, layer and stimulus.
    """

    name = "Probe transfer"
    claim = "A probe fitted on one set reads the other."

    layer: int
    cosines: pd.DataFrame
    predictions: pd.DataFrame

    def plot(self) -> Figure:
        ways = {"forward": "source → target", "backward": "target → source"}
        rows = self.table.assign(series=self.table["way"].map(ways), x=self.table["layer"])
        words = rows[rows["way"] == "forward"].assign(series="bag of words, source → target")
        curves = [
            rows.assign(value=rows["accuracy"], dashed=False),
            words.assign(value=words["bag_of_words"], low=np.nan, high=np.nan, dashed=True),
        ]
        floor = float(self.cosines["floor"].iloc[0])
        cosines = self.cosines.rename(columns={"layer": "x", **COSINES})
        cosines = cosines.melt("x", list(COSINES.values()), var_name="series")
        panels = [
            plots.Panel("Probe accuracy", pd.concat(curves, ignore_index=True), "share"),
            plots.Panel(
                "Cosine", cosines, "number", 0.0, (-floor, floor), "random directions, 95%"
            ),
        ]
        return plots.curves_figure(panels, x="layer", **self._heading())


@takes_options(
    only=("of", "toward", "at", "site", "seed", "chat", "batch_size", "run_folder", "cluster")
)
def transfer_probe(
    model: AnyModel,
    source: Stimuli,
    target: Stimuli,
    *,
    target_label: str | int | None = None,
    options: Options,
) -> ProbeTransfer:
    """At every layer, fit `probe`'s classifier on all of one set and test it on the other.

    For a confound such as valence, pass the stimuli at its two levels as the two sets.

    Args:
        target_label: The label of `target` that answers to `toward`, where the names differ.
    """
    runtime, options = (
        runtime_of(model),
        inherited(options.giving(scorer=None, coherence=None), source),
    )
    if options.of is not None:
        require_its_model(options.of, runtime)
    if (toward := options.toward) is None:
        toward = default_label(require_stimuli(source))
    labels, seed = (
        (toward, counterpart(source, target, toward, target_label)),
        checks.integer(options.seed, "seed", at_least=0),
    )
    require_read_alike(source, target)
    assign_folds(has_label(source, toward), source.units, seed)
    reading = {name: getattr(options, name) for name in ("at", "site", "chat", "batch_size")}
    where = {"run_folder": options.run_folder, "cluster": options.cluster, "under_edits": True}
    inputs = {"texts": key_of(source.table.to_numpy(), target.table.to_numpy())}
    with running("transfer_probe", runtime, **where, inputs=inputs):
        first, second = (collect(model, each, **reading) for each in (source, target))
    return transferred(first, second, labels, seed)


def transferred(
    source: Activations, target: Activations, labels: tuple[str | int, str | int], seed: int
) -> ProbeTransfer:
    sets = (source.stimuli, target.stimuli)
    truth = np.concatenate([has_label(own, label) for own, label in zip(sets, labels, strict=True)])
    side = np.repeat([0, 1], [len(own) for own in sets])
    values, layers = torch.cat([source.values, target.values]), source.layers
    # With the two sets as two folds, each is predicted by a fit to the other.
    guesses = guessed(values, truth, side)
    by_words = bag_of_words(pd.concat([own.table for own in sets]), truth, side) == truth
    tables, predictions = {}, {}
    for way, fitted, tested in (("forward", source, 1), ("backward", target, 0)):
        own, units = side == tested, sets[tested].units
        tables[way] = accuracies(guesses[:, own], truth[own], units, seed)
        tables[way].insert(0, "layer", layers)
        opposite = accuracies(~guesses[:, own], truth[own], units, seed)
        tables[way]["reads_own_set"] = reads = own_reading(fitted, seed)["reads_own_set"]
        tables[way]["is_inverted"] = reads & are_inverted(opposite, "p_value")
        tables[way]["p_inverted"] = opposite["p_value"]
        tables[way]["bag_of_words"] = by_words[own].mean()
        items = {
            "stimulus": range(len(units)),
            "unit": units,
            "bag_of_words_correct": by_words[own],
        }
        for layer, correct in zip(layers, (guesses == truth)[:, own], strict=True):
            predictions[way, layer] = pd.DataFrame(items).assign(correct=correct)
    correct = cross_validated(source, truth[side == 0], seed) == truth[side == 0]
    best, cosines = int(correct.mean(axis=1).argmax()), _cosines(layers, values, truth, side)
    chance, forward = chance_of(truth[side == 1]), tables["forward"]
    transfers = forward["reads_own_set"] & above_chance(forward, chance, "p_corrected")
    outcome = _ruling(
        forward.iloc[best],
        forward[transfers],
        tables["backward"].iloc[best],
        cosines.iloc[best],
        predictions["forward", layers[best]],
        chance,
    )
    name = " → ".join(names_of(*sets))
    record = provenance(source_of(source), stimuli=name, labels=labels, seed=seed)
    table, rows = stacked(tables, "way"), stacked(predictions, "way", "layer")
    return ProbeTransfer(table, record, layers[best], cosines, rows, **outcome)


def _ruling(
    forward: pd.Series,
    transferring: pd.DataFrame,
    backward: pd.Series,
    cosines: pd.Series,
    items: pd.DataFrame,
    chance: float,
) -> Ruling:
    significant = transferring["layer"].tolist()
    gains = items["correct"] * 1.0 - items["bag_of_words_correct"]
    [over_words] = paired_effects(gains.to_numpy()[None], items["unit"].to_numpy())
    [is_significant] = above_chance(forward.to_frame().T, chance, "p_value")
    accuracy = plots.with_interval(*forward[["accuracy", "low", "high"]])
    where = f"at layer {forward['layer']:.0f}, the source's best, its probe"
    others = f". Layers {significant} do transfer" if significant and not is_significant else ""
    next_step = "Add groups to the target."
    if others:
        best = significant[transferring["accuracy"].argmax()]
        next_step = f"Test fit_probe(layer={best}) on new stimuli of the target's kind."
    elif is_significant and over_words.mean <= 0:
        next_step = "Bag of words reads the target as well. Use one that is put in other words."
    if not forward["reads_own_set"]:
        evidence = f"{where} cannot read its own set, so its {accuracy} on the target shows nothing"
        return left_open(evidence + others, "Add stimuli to the source, until a probe can read it.")
    if forward["is_inverted"]:
        return ruling(
            holds=False,
            fails=not significant,
            next_step=next_step,
            evidence=(
                f"{where} reads the target inverted, at {accuracy}, "
                f"{display.p_value(forward['p_inverted'])}. It does tell the target's labels "
                "apart, but the wrong way round. The two sets' label directions "
                f"have a cosine of {cosines['between_sets']:z.2f}{others}"
            ),
        )
    return ruling(
        holds=is_significant and over_words.is_ahead,
        fails=not (is_significant or significant) and forward["high"] <= chance + NEGLIGIBLE,
        next_step=next_step,
        evidence=(
            f"{where} reads the target at {accuracy}, "
            f"{display.p_value(forward['p_value'])}, and leads bag of words by {over_words}. The "
            f"other way gives {backward['accuracy']:.0%}. The label direction's cosine with the "
            f"axis between the sets is {cosines['with_set_axis']:z.2f}{others}"
        ),
    )


def _cosines(
    layers: list[int],
    values: Float[Tensor, "stimulus layer d"],
    truth: Bool[ndarray, " stimulus"],
    side: Int[ndarray, " stimulus"],
) -> pd.DataFrame:
    """Of means: a classifier turns away from any other axis, and so always looks orthogonal."""
    rows = []
    for layer, features in zip(layers, values.double().transpose(0, 1).numpy(), strict=True):
        first, second = (mean_difference(features[side == n], truth[side == n]) for n in (0, 1))
        # Label by label, so that a difference in the labels' shares does not tilt it.
        set_axis = sum(mean_difference(features[own], side[own] == 0) for own in (truth, ~truth))
        rows.append((layer, cosine(first, second), cosine(first + second, set_axis)))
    return pd.DataFrame(rows, columns=["layer", *COSINES]).assign(
        floor=cosine_floor(values.shape[2])
    )
