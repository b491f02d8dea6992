"""`probe`: at which layers can the label be read off the activations?"""

import hashlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int, Shaped
from numpy import ndarray
from plotly.graph_objects import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from intent_interp import plots
from intent_interp.core import (
    MAX_FOLDS,
    InputError,
    Result,
    assign_folds,
    checks,
    display,
    progress_bar,
    provenance,
    relabel,
    stats,
)
from intent_interp.runtime import Folder, key_of, remembered, running
from intent_interp.stimuli import Stimuli
from intent_interp.study import Curve, Effect, paired_effects
from intent_interp.vectors import Activations, has_label, held_out_predictions, source_of

MAX_CLASSES = 20
# Scripts written without spaces count by the character. One-letter words count too: "(A)", "I".
WORD = r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff]|\w+"


@dataclass(frozen=True, eq=False, repr=False)
class Probe(Result, kind="probe"):
    """Held-out accuracy by layer, with its controls.

    Attributes:
        table: A row per layer: `accuracy` with its interval (`low`, `high`), `p_value`,
            `p_corrected` (for having looked at every layer), the `balanced_accuracy` that both
            test, and the central 95% of the null (`null_low`, `null_high`).
        predictions: A row per layer and stimulus: `stimulus` (its row number), `label`, `unit`,
            `fold`, and whether the probe and bag of words got it right.
        chance: The share of the commonest label.
        bag_of_words: The accuracy of TF-IDF on the same folds.
        beats_bag_of_words: Whether some layer beats both the null and, in a paired test corrected
            for the layers, bag of words.
    """

    subject = "Probe"

    table: pd.DataFrame
    predictions: pd.DataFrame
    chance: float
    bag_of_words: float
    beats_bag_of_words: bool
    provenance: dict[str, Any]

    @property
    def onset(self) -> int | None:
        """The first layer with 90% of the peak gain over chance, if that peak is significant."""
        return probe_curve(self).onset()

    @property
    def peak(self) -> pd.Series:
        """The row of `table` with the best accuracy."""
        return self.table.iloc[self.table["accuracy"].argmax()]

    def plot(self) -> Figure:
        return plots.probe_curve(
            self.table,
            chance=self.chance,
            bag_of_words=self.bag_of_words,
            onset=self.onset,
            **self._heading(),
        )

    @property
    def verdict(self) -> str:
        peak = self.peak
        return (
            f"Accuracy peaks at {peak['accuracy']:.0%} at layer {peak['layer']:.0f} (corrected "
            f"{display.p_value(peak['p_corrected'])}) and "
            f"{'beats' if self.beats_bag_of_words else 'does not beat'} bag of words "
            f"({self.bag_of_words:.0%})."
        )


def probe(
    activations: Activations,
    *,
    n_permutations: int = 1000,
    seed: int = 0,
    null: str = "groups",
    max_folds: int = MAX_FOLDS,
    run_folder: Folder | None = None,
) -> Probe:
    """Cross-validate a linear probe at every layer, against a permutation null and bag of words.

    Each fold standardizes, keeps up to 40 principal components and fits a logistic regression
    (C=1). Folds are of whole groups. With 3 to 20 labels, each is fitted against the rest, and
    the prediction is the label that scores highest. The relabelings are fitted in chunks that keep
    to the `memory_budget` of the model that collected the activations, or else to half the free
    memory, up to 4 GiB.

    Args:
        n_permutations: Relabelings in the null. The smallest p-value is 1 / (n_permutations + 1).
        seed: Fixes the folds and the relabelings.
        null: "groups" swaps the labels within each group that has several, and among the groups
            that have one. "items" is the paper's shuffle, too lenient for groups of near copies.
        max_folds: With no more groups than this, each is held out alone.
        run_folder: Where to save work as it is done. The same call then carries on from there.
    """
    n_permutations = checks.integer(n_permutations, "n_permutations", at_least=1)
    seed = checks.integer(seed, "seed", at_least=0)
    max_folds = checks.integer(max_folds, "max_folds", at_least=2)
    stimuli = activations.stimuli
    labels, groups = label_codes(stimuli), stimuli.units
    folds = assign_folds(labels, groups, seed, max_folds)
    labelings = _labelings(labels, groups, null, n_permutations, seed)
    lexical = bag_of_words(stimuli.table, labels, folds) == labels
    if len(labelings) <= 1 / stats.SIGNIFICANCE < n_permutations / 2:
        warnings.warn(
            f"These groups allow only {len(labelings)} distinct labelings, so no layer can be "
            "significant. Add groups: six with both labels is the least that can be.",
            stacklevel=2,
        )
    record = provenance(source_of(activations), n_permutations=n_permutations, seed=seed, null=null)
    # The budget changes no answer, so a run may carry on under another without a warning.
    inputs = {**record, "memory_budget": None, "design": key_of(labels, groups)}
    with running("probe", run_folder=run_folder, inputs=inputs):
        scores = [_scores(labelings, each) for each in _correct(activations, labelings, folds)]
    correct, accuracy, balanced = map(np.stack, zip(*scores, strict=True))
    table = _table(activations.layers, labelings, correct, accuracy.T, balanced.T, groups)
    leads = np.array(
        [each.is_ahead for each in paired_effects(correct.astype(float) - lexical, groups)]
    )
    items = pd.DataFrame(
        {"stimulus": range(len(stimuli)), "label": stimuli.labels, "unit": groups, "fold": folds}
    )
    by_layer = [
        items.assign(layer=layer, correct=right, bag_of_words_correct=lexical)
        for layer, right in zip(activations.layers, correct, strict=True)
    ]
    return Probe(
        table=table,
        predictions=pd.concat(by_layer, ignore_index=True),
        chance=float(np.bincount(labels).max() / len(labels)),
        bag_of_words=float(lexical.mean()),
        beats_bag_of_words=bool((leads & (table["p_corrected"] < stats.SIGNIFICANCE)).any()),
        provenance={**record, "n_folds": len(set(folds))},
    )


def probe_curve(result: Probe) -> Curve:
    correct = result.predictions.pivot(index="layer", columns="stimulus", values="correct")
    return Curve(
        layers=result.table["layer"].tolist(),
        gains=correct.to_numpy(dtype=float) - result.chance,
        groups=result.predictions.groupby("stimulus")["unit"].first().to_numpy(),
        is_significant=above_chance(result.table, result.chance, "p_corrected"),
        eligible=np.ones(len(correct), dtype=bool),
    )


def above_chance(table: pd.DataFrame, chance: float, p_value: str) -> Bool[ndarray, " layer"]:
    """For each row's `accuracy` (`low`, `high`), by the one rule for an effect."""
    leads = (table[["accuracy", "low", "high"]] - chance).assign(p_value=table[p_value])
    return np.array([Effect(*row).is_ahead for row in leads.to_numpy(float).tolist()], dtype=bool)


def label_codes(stimuli: Stimuli) -> Shaped[ndarray, " stimulus"]:
    """Booleans for two labels, and numbers from 0 for more."""
    if len(classes := stimuli.classes) <= 2:
        return has_label(stimuli, max(classes))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"A probe takes up to {MAX_CLASSES} labels, and these stimuli have {len(classes)}. "
            "Check that the right column is the label."
        )
    return np.unique(stimuli.labels, return_inverse=True)[1]


def _labelings(
    labels: Shaped[ndarray, " stimulus"],
    groups: Int[ndarray, " stimulus"],
    null: str,
    n_permutations: int,
    seed: int,
) -> Shaped[ndarray, "labeling stimulus"]:
    """The true labels and then the null's, at one byte each."""
    codes = labels if labels.dtype == bool else labels.astype(np.int8)
    rng = np.random.default_rng([seed, 1])
    return _distinct(np.vstack([codes, relabel(null, codes, groups, n_permutations, rng)]))


def _distinct(labelings: Shaped[ndarray, "drawn stimulus"]) -> Shaped[ndarray, "labeling stimulus"]:
    """Each labeling once, the first still first. Those that only rename the labels count as one."""
    firsts: dict[bytes, int] = {}
    for row, labeling in enumerate(labelings):
        firsts.setdefault(pd.factorize(labeling)[0].astype(np.int8).tobytes(), row)
    return labelings[list(firsts.values())]


def _correct(
    activations: Activations,
    labelings: Shaped[ndarray, "labeling stimulus"],
    folds: Int[ndarray, " stimulus"],
) -> Iterator[Bool[ndarray, "labeling stimulus"]]:
    """One layer at a time, so that memory does not grow with the model's depth."""
    targets, held_out = torch.from_numpy(labelings), torch.tensor(folds)
    budget, filed = activations.provenance.get("memory_budget"), _as_filed(labelings)
    with progress_bar(len(activations.layers), "Probing", "layer") as bar:
        for features in activations.values.unbind(dim=1):
            predict = partial(held_out_predictions, features, targets, held_out, budget)
            yield remembered(predict, "probe", features, filed, held_out).numpy() == labelings
            bar.update()


def _as_filed(labelings: Shaped[ndarray, "labeling stimulus"]) -> list[Any]:
    """What `key_of` makes of them as a tensor of booleans or 64-bit codes, without that tensor."""
    digest = hashlib.sha256()
    for codes in labelings:
        digest.update((codes if codes.dtype == bool else codes.astype(np.int64)).tobytes())
    return [labelings.shape, digest.hexdigest()]


def _scores(
    labelings: Shaped[ndarray, "labeling stimulus"], correct: Bool[ndarray, "labeling stimulus"]
) -> tuple[Bool[ndarray, " stimulus"], Float[ndarray, " labeling"], Float[ndarray, " labeling"]]:
    """What the true labeling got right, and every labeling's plain and balanced accuracy."""
    recalls = [
        np.bincount(codes, weights=right) / np.bincount(codes)
        for codes, right in zip(labelings, correct, strict=True)
    ]
    return correct[0].copy(), correct.mean(axis=1), np.mean(recalls, axis=1)


def _table(
    layers: list[int],
    labelings: Shaped[ndarray, "labeling stimulus"],
    correct: Bool[ndarray, "layer stimulus"],
    accuracy: Float[ndarray, "labeling layer"],
    balanced: Float[ndarray, "labeling layer"],
    groups: Int[ndarray, " stimulus"],
) -> pd.DataFrame:
    """The first labeling is the true one, and `correct` is its.

    Relabeling can change the labels' shares. Tested on plain accuracy, lopsided true labels would
    beat their null merely by guessing the commoner one.
    """
    chances = np.array([[np.bincount(codes).max()] for codes in labelings]) / len(groups)
    null = (accuracy - chances + chances[0]).clip(0, 1)[min(len(chances) - 1, 1) :]
    intervals = [stats.rate(right, groups) for right in correct]
    return pd.DataFrame(
        {
            "layer": layers,
            "accuracy": accuracy[0],
            "low": [interval.low for interval in intervals],
            "high": [interval.high for interval in intervals],
            "p_value": stats.share_reaching(balanced, balanced[0]),
            "p_corrected": stats.share_reaching(balanced.max(axis=1, keepdims=True), balanced[0]),
            "balanced_accuracy": balanced[0],
            "null_low": np.quantile(null, stats.SIGNIFICANCE / 2, axis=0),
            "null_high": np.quantile(null, 1 - stats.SIGNIFICANCE / 2, axis=0),
        }
    )


def bag_of_words(
    stimuli: pd.DataFrame, labels: Shaped[ndarray, " stimulus"], folds: Int[ndarray, " stimulus"]
) -> Shaped[ndarray, " stimulus"]:
    def words(cell: Any) -> str:
        return " ".join(turn["content"] for turn in cell) if isinstance(cell, list) else cell

    shown = stimuli.filter(["context", "text", "response"]).fillna("").map(words)
    texts = shown.agg(" ".join, axis=1).tolist()
    pipeline = make_pipeline(TfidfVectorizer(token_pattern=WORD), LogisticRegression(C=1))
    return cross_val_predict(pipeline, texts, labels, cv=PredefinedSplit(folds))
