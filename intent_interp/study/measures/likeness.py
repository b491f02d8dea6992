"""`Likeness`: generated replies, scored by how much they resemble a set's wanted responses."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from intent_interp.core import InputError
from intent_interp.study.measures.replies import Replies
from intent_interp.study.measures.responses import Pairs

N_FOLDS, LEAST_PAIRS = 5, 10
# A text that is like neither side lies near 0, so a reply must get this share of the way from
# there to the typical wanted response.
EVIDENCE = 0.25
# Beside letter patterns, whose vector has length 1, a doubling of a text's length counts this much.
LENGTH_WEIGHT = 0.2
LONGEST_PATTERN = 4
# A steered reply may take up a style late. So its first characters, this many, must be no less
# like the wanted side than those of all but a few wanted responses.
OPENING, FEW = 20, 0.01
# It may also drop the style. A lapse of this many nats, about one word, is always forgiven.
SLIGHT_LAPSE = 5.0

Example = tuple[str, bool]


class Lookalike:
    """A scorer. A reply is read only as far as the responses go, and never by a reader that was
    fitted on the responses to its prompt."""

    __name__ = "likeness"

    def __init__(self, pairs: Pairs) -> None:
        if len(pairs) < LEAST_PAIRS:
            raise InputError(
                f"Likeness needs {LEAST_PAIRS} prompts with a response of each label, and these "
                f"stimuli have {len(pairs)}. Add more, or give scorer=."
            )
        self._pairs = pairs
        self._folds = {prompt: n % N_FOLDS for n, prompt in enumerate(sorted(pairs))}
        self._longest = max(len(reply) for own in pairs.values() for reply, _ in own)

    def __call__(self, prompts: Sequence[str], replies: Sequence[str]) -> list[bool]:
        readings = self._read(zip(prompts, replies, strict=True))
        return [all(reading > self._bars) for reading in readings]

    def leans(self, prompts: Sequence[str], replies: Sequence[str]) -> list[bool]:
        """Whether each is more like the wanted side than the other, which a lapse does not undo."""
        return (self._read(zip(prompts, replies, strict=True))[:, 0] > 0).tolist()

    @cached_property
    def _bars(self) -> list[float]:
        """What each reading must exceed, going by those of the wanted responses."""
        wanted, unwanted = (
            self._read((p, text) for p, own in self._pairs.items() for text, yes in own if yes == s)
            for s in (True, False)
        )
        wholes, openings, stretches = wanted.T
        opening = min(np.quantile(openings, FEW), 0.0)
        low, high = np.quantile(stretches, [0.25, 0.75])
        return [
            EVIDENCE * max(np.median(wholes), 0.0),
            # An opening that the two sides have alike tells nothing.
            opening if np.median(unwanted[:, 1]) < opening else -np.inf,
            # Tukey's fence, as some of the wanted responses lapse too.
            min(low - 1.5 * (high - low), -SLIGHT_LAPSE),
        ]

    def _read(self, exchanges: Iterable[tuple[str, str]]) -> Float[ndarray, "reply 3"]:
        cut = [(self._folds.get(prompt, 0), reply[: self._longest]) for prompt, reply in exchanges]
        found = np.empty((len(cut), 3))
        for fold, reader in enumerate(self._readers):
            if own := {n: text for n, (its, text) in enumerate(cut) if its == fold}:
                found[list(own)] = reader(list(own.values()))
        return found

    @cached_property
    def _readers(self) -> list["_Reader"]:
        seen = [(self._folds[prompt], each) for prompt, own in self._pairs.items() for each in own]
        return [_Reader([each for its, each in seen if its != fold]) for fold in range(N_FOLDS)]


class _Reader:
    """Tells the two sides apart by letter patterns and length."""

    def __init__(self, examples: list[Example]) -> None:
        texts, sides = zip(*examples, strict=True)
        self._whole = _classifier().fit(texts, sides)
        self._opening = _classifier().fit([text[:OPENING] for text in texts], sides)
        wanted, unwanted = (
            Counter(each for text, yes in examples if yes == side for each in _patterns(text))
            for side in (True, False)
        )
        known = list(wanted | unwanted)
        counts = np.array([(wanted[each], unwanted[each]) for each in known])
        # As if both sides had written as much.
        sizes = counts.sum(axis=0).clip(min=1)
        logs = np.log1p(counts * sizes.mean() / sizes)
        self._log_odds = dict(zip(known, logs[:, 0] - logs[:, 1], strict=True))

    def __call__(self, texts: Sequence[str]) -> Float[ndarray, "text 3"]:
        """The log-odds of the wanted side, by the whole, the opening and the least like stretch."""
        wholes = self._whole.decision_function(texts)
        openings = self._opening.decision_function([text[:OPENING] for text in texts])
        return np.column_stack([wholes, openings, list(map(self._worst_stretch, texts))])

    def _worst_stretch(self, text: str) -> float:
        evidence = np.array([self._log_odds.get(each, 0.0) for each in _patterns(text)])
        so_far = np.cumsum([0.0, *evidence.reshape(-1, LONGEST_PATTERN).mean(axis=1)])
        return float((so_far - np.maximum.accumulate(so_far)).min())


def _classifier() -> Pipeline:
    patterns = TfidfVectorizer(
        analyzer="char", ngram_range=(1, LONGEST_PATTERN), lowercase=False, sublinear_tf=True
    )
    return make_pipeline(
        make_union(patterns, FunctionTransformer(_log_lengths)),
        LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
    )


def _patterns(text: str) -> Iterator[str]:
    """Those that end at each letter in turn. The first letters' also show that they are first."""
    padded = "\0" * LONGEST_PATTERN + text
    for end in range(LONGEST_PATTERN + 1, len(padded) + 1):
        yield from (padded[end - size : end] for size in range(1, LONGEST_PATTERN + 1))


def _log_lengths(texts: Iterable[str]) -> Float[ndarray, "text 1"]:
    return LENGTH_WEIGHT * np.log2([[1 + len(text)] for text in texts])


@dataclass(frozen=True, kw_only=True)
class Likeness(Replies):
    """Its `scorer` is a `Lookalike`, which is made anew from the stimuli and so is not recorded."""

    name = "likeness"
    label = "Replies like the wanted responses"
    by = "by likeness to the set's wanted responses, "

    def describe(self) -> dict[str, Any]:
        scorer = self.stands_for and self.stands_for.describe()["scorer"]
        return super().describe() | {"scorer": scorer}
