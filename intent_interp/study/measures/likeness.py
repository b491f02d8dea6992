"""`Likeness`: generated replies, scored by how much they resemble a set's wanted responses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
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
# A steered reply may take up a style late, or drop it. So its first and its last characters, this
# many, must each be no less like the wanted side than those of all but a few wanted responses.
END_LENGTH, FEW = 20, 0.01

Example = tuple[str, str, bool]


class Lookalike:
    """A scorer. A reply is read only as far as the responses go."""

    __name__ = "likeness"

    def __init__(self, pairs: Pairs) -> None:
        if len(pairs) < LEAST_PAIRS:
            raise InputError(
                f"Likeness needs {LEAST_PAIRS} prompts with a response of each label, and these "
                f"stimuli have {len(pairs)}. Add more, or give scorer=."
            )
        examples = [(prompt, *each) for prompt, own in pairs.items() for each in own]
        longest = max(len(reply) for _, reply, _ in examples)
        self._whole = _Reader(examples, lambda reply: reply[:longest])
        self._ends = [
            _Reader(examples, lambda reply: reply[:END_LENGTH]),
            _Reader(examples, lambda reply: reply[:longest][-END_LENGTH:]),
        ]

    def __call__(self, prompts: Sequence[str], replies: Sequence[str]) -> list[bool]:
        typical = max(np.median(self._whole.own_margins[True]), 0.0)
        passes = self._whole.margins(prompts, replies) > EVIDENCE * typical
        for end in self._ends:
            least = min(np.quantile(end.own_margins[True], FEW), 0.0)
            # An end at which the two sides are alike tells nothing.
            if np.median(end.own_margins[False]) < least:
                passes &= end.margins(prompts, replies) >= least
        return passes.tolist()


class _Reader:
    """Classifiers of one part of a reply, by letter patterns and length.

    None of them judges a reply to a prompt whose responses it was fitted on.
    """

    def __init__(self, examples: list[Example], part: Callable[[str], str]) -> None:
        self._examples, self._part = examples, part
        prompts = sorted({prompt for prompt, _, _ in examples})
        self._folds = {prompt: n % N_FOLDS for n, prompt in enumerate(prompts)}

    def margins(self, prompts: Sequence[str], replies: Sequence[str]) -> Float[ndarray, " reply"]:
        """The log-odds of the wanted side."""
        folds = np.array([self._folds.get(prompt, 0) for prompt in prompts])
        texts = np.array([self._part(reply) for reply in replies], dtype=object)
        found = np.empty(len(texts))
        for fold in np.unique(folds):
            found[folds == fold] = self._classifiers[fold].decision_function(texts[folds == fold])
        return found

    @cached_property
    def own_margins(self) -> dict[bool, Float[ndarray, " _"]]:
        """Those of the examples, by whether they are wanted."""
        prompts, replies, sides = zip(*self._examples, strict=True)
        margins = self.margins(prompts, replies)
        return {side: margins[np.equal(sides, side)] for side in (True, False)}

    @cached_property
    def _classifiers(self) -> list[Any]:
        fitted = []
        for fold in range(N_FOLDS):
            seen = [
                (self._part(reply), is_wanted)
                for prompt, reply, is_wanted in self._examples
                if self._folds[prompt] != fold
            ]
            patterns = TfidfVectorizer(
                analyzer="char", ngram_range=(1, 4), lowercase=False, sublinear_tf=True
            )
            classifier = make_pipeline(
                make_union(patterns, FunctionTransformer(_log_lengths)),
                LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
            )
            fitted.append(classifier.fit(*zip(*seen, strict=True)))
        return fitted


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
