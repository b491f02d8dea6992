"""`collect` and `probe` on the built-in set, at all layers."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict, permutation_test_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import intent_interp as ii
from benchmarks.models import Models
from benchmarks.timing import at_best_batch, combined, share_close, share_equal, timed

N_PERMUTATIONS = 1000
# What scikit-learn is timed on.
LAYER_STEP, FEW_PERMUTATIONS = 4, 2


def collect(models: Models) -> Iterator[dict[str, Any]]:
    stimuli, layers = ii.load_stimuli("recognize-evaluate"), range(models.ours.n_layers)
    # Sorted by length, so that the baseline pads as little as it can.
    order = models.encode(stimuli.texts)["attention_mask"].sum(dim=1).argsort().cpu()
    texts = [stimuli.texts[index] for index in order]

    def plain(batch_size: int, start: int) -> torch.Tensor:
        return models.last_states(models.encode(texts[start : start + batch_size]), layers)

    def middling(batch_size: int) -> torch.Tensor:
        return plain(batch_size, (len(texts) - batch_size) // 2)

    def ours() -> torch.Tensor:
        return ii.collect(models.ours, stimuli).values[order]

    before, size = timed(ours), at_best_batch(middling, (4, 8, 16, 48), len(texts)).batch_size
    starts = range(0, len(texts), size)
    theirs = timed(lambda: torch.cat([plain(size, start) for start in starts]), batch_size=size)
    yield combined([before, timed(ours)]).row("ours")
    yield theirs.row("transformers", share_close(before.output, theirs.output))


def probe(models: Models) -> Iterator[dict[str, Any]]:
    activations = ii.collect(models.ours, ii.load_stimuli("recognize-evaluate"))
    ours = timed(lambda: ii.probe(activations, n_permutations=N_PERMUTATIONS))
    predictions = ours.output.predictions
    folds = PredefinedSplit(predictions.groupby("stimulus")["fold"].first())
    labels = np.array(activations.stimuli.labels)

    def pipeline(**solver: Any) -> Pipeline:
        steps = StandardScaler(), PCA(40, svd_solver="full"), LogisticRegression(C=1, **solver)
        return make_pipeline(*steps)

    def permutation_test(layer: int) -> None:
        features = activations.at(layer).numpy()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            permutation_test_score(
                pipeline(), features, labels, cv=folds, n_permutations=FEW_PERMUTATIONS
            )

    def converged(layer: int) -> list[str]:
        """The default solver stops early. That flatters its time, but moves a few predictions."""
        exact = pipeline(solver="newton-cholesky", tol=1e-10)
        features = activations.at(layer).double().numpy()
        return cross_val_predict(exact, features, labels, cv=folds).tolist()

    layers = activations.layers[::LAYER_STEP]
    share = len(layers) / len(activations.layers) * (FEW_PERMUTATIONS + 1) / (N_PERMUTATIONS + 1)
    theirs = timed(lambda: [permutation_test(layer) for layer in layers], share)
    correct = predictions.sort_values("stimulus").groupby("layer")["correct"].agg(list).tolist()
    reference = [(labels == converged(layer)).tolist() for layer in activations.layers]
    yield ours.row("ours")
    yield theirs.row("scikit-learn", share_equal(correct, reference))
