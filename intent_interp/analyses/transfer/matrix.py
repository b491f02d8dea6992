"""`transfer_matrix`: a probe from each of several sets, applied to all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.probing import above_chance
from intent_interp.analyses.transfer.guesses import (
    accuracies,
    are_inverted,
    chance_of,
    cross_validated,
    guessed,
    own_reading,
)
from intent_interp.analyses.transfer.sets import counterpart, default_label, require_apart
from intent_interp.core import InputError, Result, checks, provenance
from intent_interp.runtime import differences
from intent_interp.vectors import Activations, cosine, has_label, mean_difference, source_of

TRANSFERS, INVERTED, OPEN = "transfers", "inverted", "open"


@dataclass(frozen=True, eq=False, repr=False)
class TransferMatrix(Result, kind="transfer-matrix"):
    """Each set's probe on each set. On its own set, it is cross-validated.

    Attributes:
        table: A row per `source` and `target`: `accuracy` (`low`, `high`), the `cosine` of their
            differences of means, and an `outcome`: "transfers", "inverted" or "open". Its
            `p_corrected` is two-sided, and corrected for all the cells. On a probe's own set
            it is `probe`'s, and one that cannot read that set has only open outcomes.
        predictions: A row per source, target and stimulus.
    """

    subject = "Probe transfer"

    table: pd.DataFrame
    layer: int
    predictions: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        across = self.table.query("source != target")
        counts = across["outcome"].value_counts()
        verdict = (
            f"At layer {self.layer}, {counts.get(TRANSFERS, 0)} of {len(across)} transfers are "
            f"significantly above chance, and {counts.get(INVERTED, 0)} inverted."
        )
        if blind := self.table.query("source == target and outcome == @OPEN")["source"].tolist():
            verdict += (
                f" None counts from a probe that cannot read its own set: {', '.join(blind)}."
            )
        if INVERTED not in counts:
            return verdict
        worst = across[across["outcome"] == INVERTED].nsmallest(1, "accuracy").iloc[0]
        return (
            f"{verdict} The probe of {worst['source']} reads {worst['target']} at "
            f"{worst['accuracy']:.0%}, with a cosine of {worst['cosine']:z.2f}."
        )

    def plot(self) -> Figure:
        return plots.transfer_grid(self.table, **self._heading())


def transfer_matrix(
    activations: Any, *, layer: int | None = None, toward: Any = None, seed: int = 0
) -> TransferMatrix:
    """Fit `probe`'s classifier on each of several two-label sets, and test it on the others.

    Args:
        activations: `Activations` of one model, read alike: a list, or a dict by name.
        layer: By default, where the sets' own cross-validated probes are best on average.
        toward: Where the sets name their labels differently, a list of one label from each, all
            of which mean the same.
        seed: Fixes the folds and the relabelings.
    """
    sets, seed = _named(activations), checks.integer(seed, "seed", at_least=0)
    labels = _labels(list(sets.values()), toward)
    truths = {
        name: has_label(sets[name].stimuli, own) for name, own in zip(sets, labels, strict=True)
    }
    first = next(iter(sets.values()))
    layers = [n for n in first.layers if all(n in own.layers for own in sets.values())]
    if not (layers := layers if layer is None else [first.block(layer)]):
        raise InputError("These activations share no layer.")
    own = {name: cross_validated(sets[name].of_layers(layers), truths[name], seed) for name in sets}
    best = int(
        np.mean([(own[name] == truths[name]).mean(axis=1) for name in sets], axis=0).argmax()
    )
    values = {name: each.at(layers[best]) for name, each in sets.items()}
    guesses = {(name, name): own[name][best] for name in sets}
    for one, other in combinations(sets, 2):
        side = np.repeat([0, 1], [len(truths[one]), len(truths[other])])
        both = torch.cat([values[one], values[other]])[:, None]
        [found] = guessed(both, np.concatenate([truths[one], truths[other]]), side)
        guesses[other, one], guesses[one, other] = found[side == 0], found[side == 1]
    axes = {name: mean_difference(values[name].double().numpy(), truths[name]) for name in sets}
    rows, predictions = [], []
    for target, truth in truths.items():
        units, stack = sets[target].stimuli.units, np.stack([guesses[n, target] for n in sets])
        both_ways = accuracies(np.vstack([stack, ~stack]), truth, units, seed)
        both_ways["p_corrected"] = (len(sets) * both_ways["p_corrected"]).clip(upper=1)
        is_clear = [
            above_chance(both_ways[: len(sets)], chance_of(truth), "p_corrected"),
            are_inverted(both_ways[len(sets) :], "p_corrected"),
        ]
        rows.append(
            both_ways[: len(sets)].assign(
                source=list(sets),
                target=target,
                p_corrected=both_ways["p_corrected"].to_numpy().reshape(2, -1).min(axis=0),
                cosine=[cosine(axes[name], axes[target]) for name in sets],
                outcome=np.select(is_clear, [TRANSFERS, INVERTED], OPEN),
            )
        )
        items = pd.DataFrame({"target": target, "stimulus": range(len(units)), "unit": units})
        predictions += [items.assign(source=n, correct=guesses[n, target] == truth) for n in sets]
    columns = ["source", "target", "accuracy", "low", "high", "p_corrected", "cosine", "outcome"]
    table = pd.concat(rows).sort_index(kind="stable", ignore_index=True)[columns]
    for name, each in sets.items():
        p_value, reads_own_set = own_reading(each.of_layers(layers), seed).iloc[best]
        cell = (table["source"] == name) & (table["target"] == name)
        table.loc[cell, ["p_corrected", "outcome"]] = [p_value, TRANSFERS]
        if not reads_own_set:
            table.loc[table["source"] == name, "outcome"] = OPEN
    record = provenance(source_of(first), stimuli=None, labels=labels, seed=seed)
    return TransferMatrix(table, layers[best], pd.concat(predictions, ignore_index=True), record)


def _named(given: Any) -> dict[str, Activations]:
    listed = list(given.values()) if isinstance(given, Mapping) else checks.listed(given, "sets")
    sets = [checks.instance(own, Activations, "Each set") for own in listed]
    names = [own.stimuli.name or f"set {n}" for n, own in enumerate(sets)]
    names = list(map(str, given)) if isinstance(given, Mapping) else names
    if len(sets) < 2:
        raise InputError("A transfer needs the activations of two sets or more.")
    if len(set(names)) < len(sets):
        raise InputError("The sets need different names. Give them as a dict by name.")
    for one, other in combinations(sets, 2):
        require_apart(one.stimuli, other.stimuli)
        kinds = [
            (own.site, own.values.shape[2], *map(own.provenance.get, ("at", "chat")))
            for own in (one, other)
        ]
        if cause := differences(one.provenance, other.provenance):
            raise InputError(f"These activations are not of one model: some are of {cause}.")
        if kinds[0] != kinds[1]:
            raise InputError(
                f"The site, width, at= and chat= must agree: {kinds[0]} and {kinds[1]}."
            )
    return dict(zip(names, sets, strict=True))


def _labels(sets: list[Activations], toward: Any) -> list[Any]:
    first = sets[0].stimuli
    given = checks.listed(default_label(first) if toward is None else toward, "toward")
    if len(given) == 1:
        return given + [
            counterpart(first, each.stimuli, given[0], None, "toward") for each in sets[1:]
        ]
    if len(given) != len(sets):
        raise InputError(f"Got {len(sets)} sets but {len(given)} labels in toward=.")
    return given
