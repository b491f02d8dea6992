"""Can the label be told from length or wording alone, in units that were held out?

The classifier is a nearest centroid with weighted features, because it is cheap enough to refit on
every shuffle. The shuffles keep a unit's rows of one label together, so a phrasing that is used
many times counts once.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.stats
from jaxtyping import Float, Int
from numpy import ndarray
from sklearn.feature_extraction.text import CountVectorizer

MIN_UNITS = 12  # with fewer, even a perfect leak could be chance
MIN_UNITS_PER_LABEL = 5
MAX_LABELS = 20
MAX_ROWS = 4_000

_N_FOLDS = 5
_N_SHUFFLES = 499
_ENOUGH_AS_GOOD = 20  # shuffles that do as well, after which the p-value is clearly large
_MAX_WORDS = 5_000
_LEAST_USES = 4
# Scripts without spaces go by character. A mark such as "!" gives a label away as a word does.
_WORD = (
    r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+|\S"
)


@dataclass(frozen=True)
class Leak:
    """The view that tells the labels apart best, and its held-out balanced accuracy."""

    view: str
    accuracy: float
    p_value: float


class Design:
    """The rows that are tested, in cells: a cell is one unit's rows of one label."""

    def __init__(self, labels: Int[ndarray, " stimulus"], units: Int[ndarray, " stimulus"]) -> None:
        rng = np.random.default_rng(0)
        rows = _sample(pd.DataFrame({"label": labels, "unit": units}), rng)
        self.rows = rows.index.to_numpy()
        self.classes, own = np.unique(rows["label"].to_numpy(), return_inverse=True)
        unit = pd.factorize(rows["unit"])[0]
        cells, self._cell = np.unique(np.stack([unit, own], axis=1), axis=0, return_inverse=True)
        self._cell = self._cell.ravel()
        self._units, self._labels = cells.T
        self.n_units = len(set(unit))
        self._folds = rng.permutation(self.n_units)[self._units] % _N_FOLDS
        # Labels trade places within a unit that has several, and between the units that have one.
        self._strata = np.where(np.bincount(self._units)[self._units] > 1, self._units, -1)
        shares = 1 / np.bincount(self._cell)[self._cell]
        self._averaging = scipy.sparse.csr_array((shares, (self._cell, np.arange(len(shares)))))

    @property
    def testable(self) -> bool:
        return len(self.classes) > 1 and self.n_units >= MIN_UNITS

    def leak(self, views: Mapping[str, Any]) -> Leak:
        """Test views, each a row × feature matrix. The p-value allows for choosing the best."""
        folded = {name: self._folded(scipy.sparse.csr_array(view)) for name, view in views.items()}
        found = {name: self._accuracy(folds, self._labels) for name, folds in folded.items()}
        best = max(found, key=found.__getitem__)
        rng, order, as_good = np.random.default_rng(1), np.argsort(self._strata, kind="stable"), 0
        labels = self._labels.copy()
        for done in range(1, _N_SHUFFLES + 1):
            labels[order] = self._labels[np.lexsort((rng.random(len(order)), self._strata))]
            as_good += any(self._accuracy(f, labels) >= found[best] - 1e-9 for f in folded.values())
            if as_good == _ENOUGH_AS_GOOD:  # Besag and Clifford's sequential p-value
                return Leak(best, found[best], as_good / done)
        return Leak(best, found[best], (as_good + 1) / (_N_SHUFFLES + 1))

    def telling(self, presence: Any, words: Sequence[str]) -> dict[int, list[str]]:
        """For each label, up to five words that are more common under it than chance explains."""
        cells = self._averaging @ scipy.sparse.csr_array(presence)
        variance = np.maximum(cells.power(2).mean(axis=0) - cells.mean(axis=0) ** 2, 1e-12)
        threshold = scipy.stats.norm.isf(0.05 / (len(words) * len(self.classes)))
        telling = {}
        for number, label in enumerate(self.classes):
            own = self._labels == number
            contrast = np.where(own, 1 / own.sum(), -1 / (~own).sum())
            z = (cells.T @ contrast) / np.sqrt(variance * (contrast**2).sum())
            # Under a rare label, a word that occurs once would look significant.
            z[(cells > 0).T @ own.astype(int) < _LEAST_USES] = 0
            best = np.argsort(-z.round(9), kind="stable")[:5]
            telling[int(label)] = [words[word] for word in best if z[word] > threshold]
        return telling

    def _folded(self, features: Any) -> list[tuple[Any, ...]]:
        """For each fold, all that does not depend on the labels."""
        cells, squares = self._averaging @ features, self._averaging @ features.power(2)
        folds = []
        for fold in range(_N_FOLDS):
            train = np.flatnonzero(self._folds != fold)
            test = np.flatnonzero(self._folds[self._cell] == fold)
            variance = squares[train].mean(axis=0) - cells[train].mean(axis=0) ** 2
            # The floor keeps a word that was seen once from outweighing the rest.
            folds.append((train, cells[train].T, variance + 0.01, test, features[test]))
        return folds

    def _accuracy(self, folds: list[tuple[Any, ...]], labels: Int[ndarray, " cell"]) -> float:
        """Every label counts equally, and within it every unit."""
        members, hits = np.eye(len(self.classes))[labels], np.zeros(len(self._cell))
        for train, cells, variance, test, features in folds:
            centroids = cells @ members[train] / np.maximum(members[train].sum(axis=0), 1)
            weighted = centroids * (centroids.var(axis=1) / variance**2)[:, None]
            scores = features @ weighted - (weighted * centroids).sum(axis=0) / 2
            tied = scores >= scores.max(axis=1, keepdims=True) - 1e-9
            hits[test] = tied[np.arange(len(test)), labels[self._cell[test]]] / tied.sum(axis=1)
        return float(((self._averaging @ hits) @ members / members.sum(axis=0)).mean())


def ranks(lengths: Sequence[float]) -> Float[ndarray, "stimulus 1"]:
    """Lengths as a feature that one very long text cannot skew."""
    return (scipy.stats.rankdata(lengths) / len(lengths))[:, None]


def word_presence(texts: Sequence[str]) -> tuple[Any, list[str]]:
    """A text × word matrix of 0 and 1, and its words."""
    counter = CountVectorizer(token_pattern=_WORD, binary=True, max_features=_MAX_WORDS)
    return counter.fit_transform(texts).astype(float), counter.get_feature_names_out().tolist()


def _sample(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The rows of the labels that can be tested. A large set is thinned, label by label."""
    spread = Counter(rows.drop_duplicates()["label"])
    kept = [label for label, n in spread.most_common(MAX_LABELS) if n >= MIN_UNITS_PER_LABEL]
    rows = rows[rows["label"].isin(kept)] if kept else rows.head(1)
    if len(rows) <= MAX_ROWS:
        return rows
    rows = rows.sample(frac=1, random_state=rng)
    cells = rows.drop_duplicates()
    # In one order for every label, so that the two sides of a pair are drawn together.
    cells = cells.iloc[np.argsort(rng.permutation(rows["unit"].max() + 1)[cells["unit"]])]
    drawn = cells.groupby("label").head(MAX_ROWS // len(kept))["unit"]
    rows = rows[rows["unit"].isin(drawn)]
    per_cell = max(MAX_ROWS // len(rows.drop_duplicates()), 1)
    return rows.groupby(["unit", "label"]).head(per_cell).sort_index()
