"""`Likeness`: generated replies, scored by how much they resemble a set's wanted responses."""

from collections.abc import Iterable, Sequence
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


class Lookalike:
    """A scorer, made of classifiers of letter patterns and length.

    None of them judges a reply to a prompt whose responses it was fitted on.
    """

    __name__ = "likeness"

    def __init__(self, pairs: Pairs) -> None:
        if len(pairs) < LEAST_PAIRS:
            raise InputError(
                f"Likeness needs {LEAST_PAIRS} prompts with a response of each label, and these "
                f"stimuli have {len(pairs)}. Add more, or give scorer=."
            )
        self._folds = {prompt: n % N_FOLDS for n, prompt in enumerate(sorted(pairs))}
        self._examples = [(prompt, *each) for prompt, own in pairs.items() for each in own]
        self._longest = max(len(reply) for _, reply, _ in self._examples)

    def __call__(self, prompts: Sequence[str], replies: Sequence[str]) -> list[bool]:
        return (self.margins(prompts, replies) > self._threshold).tolist()

    def margins(self, prompts: Sequence[str], replies: Sequence[str]) -> Float[ndarray, " reply"]:
        """The log-odds of the wanted side. A reply is read only as far as the examples go."""
        folds = np.array([self._folds.get(prompt, 0) for prompt in prompts])
        texts = np.array([reply[: self._longest] for reply in replies], dtype=object)
        found = np.empty(len(texts))
        for fold in np.unique(folds):
            found[folds == fold] = self._classifiers[fold].decision_function(texts[folds == fold])
        return found

    @cached_property
    def _classifiers(self) -> list[Any]:
        fitted = []
        for fold in range(N_FOLDS):
            seen = [each[1:] for each in self._examples if self._folds[each[0]] != fold]
            patterns = TfidfVectorizer(
                analyzer="char", ngram_range=(1, 4), lowercase=False, sublinear_tf=True
            )
            classifier = make_pipeline(
                make_union(patterns, FunctionTransformer(_log_lengths)),
                LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
            )
            fitted.append(classifier.fit(*zip(*seen, strict=True)))
        return fitted

    @cached_property
    def _threshold(self) -> float:
        prompts, replies, _ = zip(*(each for each in self._examples if each[2]), strict=True)
        return EVIDENCE * max(float(np.median(self.margins(prompts, replies))), 0.0)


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
