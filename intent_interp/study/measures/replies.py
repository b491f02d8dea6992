"""`Replies`: the behaviour itself, as generated replies and a scorer's marks for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy import ndarray

from intent_interp.core import InputError, checks, display
from intent_interp.runtime import Condition, check_rows, locally
from intent_interp.scoring import Scorer, faults_of
from intent_interp.study.claims import is_coherent
from intent_interp.study.measures.lengths import (
    LENGTHS,
    MAX_DRIFT,
    cut_note,
    lengths_up_to,
    settled_length,
)
from intent_interp.study.measures.measure import Measure
from intent_interp.study.prompt_sets import PromptSet


@dataclass(frozen=True, kw_only=True)
class Replies(Measure):
    """With no scorer, replies are only judged for coherence.

    Attributes:
        max_new_tokens: If `None`, replies are long enough for the score of `sample` to settle under
            each of `settles_under`, within `shortest` and `cap`.
        was_settled: Whether an earlier run found a given `max_new_tokens` to be long enough.
    """

    name = "behaviour"
    label = "Replies with the wanted behaviour"

    scorer: Scorer | None
    coherence: Scorer | None
    max_new_tokens: int | None
    sample: PromptSet
    cap: int = LENGTHS[-1]
    shortest: int = LENGTHS[0]
    settles_under: Sequence[Condition] = field(default=((),), compare=False)
    was_settled: bool = False
    drops_incoherent: bool = False
    temperature: float = 0.0
    seed: int = 0

    @cached_property
    def samples(self) -> list[dict[int, pd.DataFrame]]:
        """For each of `settles_under`, the sample's scores by length. None if it has no say."""
        if self.max_new_tokens is not None or self.scorer is None:
            return []
        at_cap = replace(self, max_new_tokens=self.cap, temperature=0.0)
        frames = at_cap.scores(self.sample, self.settles_under, "Finding the reply length")
        return [at_cap.by_length(self.sample, frame) for frame in frames]

    @cached_property
    def length(self) -> int:
        if self.max_new_tokens is not None:
            return self.max_new_tokens
        # A thought is no part of the reply's text, and takes up an unknown part of the room.
        if self.runtime.encoder.may_think(self.rows(self.sample.take([0]))[0], self.chat):
            return self.cap
        return min(max([self.shortest, *map(settled_length, self.samples)]), self.cap)

    @property
    def is_settled(self) -> bool:
        """Whether clearly longer replies were seen to score the same, or they all ended."""
        if self.was_settled or not self.samples:
            return self.was_settled
        has_ended = all(_have_ended(own[self.cap]) for own in self.samples)
        return has_ended or self.length <= LENGTHS[-2] / LENGTHS[-1] * self.cap

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        replies = self.runtime.generate(
            self.rows(prompts),
            conditions,
            max_new_tokens=self.length,
            temperature=self.temperature,
            seed=self.seed,
            batch_size=self.batch_size,
            description=description,
        )
        return [
            self.judged(prompts, [text for text, _ in own]).assign(is_cut=[cut for _, cut in own])
            for own in replies
        ]

    def by_length(
        self, prompts: PromptSet, scores: pd.DataFrame, lengths: Sequence[int] = ()
    ) -> dict[int, pd.DataFrame]:
        """The `scores` of the same replies, had they been cut at each length."""
        encoder, found = self.runtime.encoder, {}
        tokens = [encoder.tokenizer.encode(r, add_special_tokens=False) for r in scores["reply"]]
        for length in lengths or lengths_up_to(self.length):
            cut = [n for n, own in enumerate(tokens) if length < min(len(own), self.length)]
            found[length] = scores
            if cut:
                starts = [encoder.decode(tokens[n][:length]) for n in cut]
                new = self.judged(prompts.take(cut), starts).set_axis(cut).assign(is_cut=True)
                found[length] = pd.concat([scores.drop(index=cut), new]).sort_index()
        return found

    @property
    def faults(self) -> list[str]:
        return list(faults_of(self.scorer))

    def settled(self) -> dict[str, Any]:
        return {"max_new_tokens": self.length, "is_settled": self.is_settled}

    def settled_under(self, push: Condition, record: dict[str, Any]) -> "Replies":
        measure = replace(self, settles_under=[(), push])
        record |= measure.settled()
        return measure

    def breaks_later(self, condition: Condition) -> bool:
        if not self.samples:
            return False
        unsteered, steered = replace(self, settles_under=[(), condition]).samples
        return not is_coherent(*(own[self.cap]["coherent"].mean() for own in (steered, unsteered)))

    def cut_short(self, scores: pd.DataFrame) -> str | None:
        return None if self.is_settled else cut_note(scores["is_cut"].mean(), self.length)

    def check(self, prompts: PromptSet) -> None:
        steps = LENGTHS[0] if self.max_new_tokens is None else self.max_new_tokens
        steps = checks.integer(steps, "max_new_tokens", at_least=1)
        check_rows(self.runtime.backend, self.rows(prompts), steps)
        self.judged(prompts.take([0]), ["Yes."])

    def n_tokens(self, prompts: PromptSet) -> float:
        return self.max_new_tokens or self.cap / 2

    def describe(self) -> dict[str, Any]:
        judges = {"scorer": self.scorer, "coherence": self.coherence}
        return {
            **super().describe(),
            **{role: None if it is None else display.name_of(it) for role, it in judges.items()},
            "max_new_tokens": self.max_new_tokens,
            **({"incoherent": "drop"} if self.drops_incoherent else {}),
        }

    def judged(self, prompts: PromptSet, replies: list[str]) -> pd.DataFrame:
        """A row per prompt, given a reply to each."""
        frame = pd.DataFrame({"prompt": prompts.texts, "reply": replies, "coherent": True})
        given = prompts.texts, replies, [prompts.names[text] for text in prompts.texts]
        if self.coherence is not None:
            frame["coherent"] = checked_scores(self.coherence, "coherence", *given) >= 0.5
        if self.scorer is not None:
            # An incoherent reply is a failure: left out, it would let a ruined model score 100%.
            broken = np.nan if self.drops_incoherent else 0.0
            scores = checked_scores(self.scorer, "scorer", *given)
            frame["score"] = np.where(frame["coherent"], scores, broken)
            for name, fault in faults_of(self.scorer).items():
                frame[name] = frame["coherent"] & (checked_scores(fault, name, *given) >= 0.5)
        return frame.assign(unit=list(prompts.groups))


def _have_ended(scores: pd.DataFrame) -> bool:
    return bool(scores["is_cut"].mean() <= MAX_DRIFT)


def checked_scores(
    scorer: object, name: str, prompts: list[str], replies: list[str], rows: Sequence[str]
) -> Float[ndarray, " reply"]:
    """`rows` is what an error calls each prompt."""
    rule = f"{name} must be a function (prompts, replies) that gives one number in [0, 1] per reply"
    if not callable(scorer):
        raise InputError(f"{rule}, not {scorer!r}.")
    with locally():  # A judge would displace the workers' model.
        given = scorer(list(prompts), list(replies))
    scores = checks.listed(given, f"What {name} returned")
    if len(scores) != len(replies):
        raise InputError(f"{rule}. For {len(replies)} replies it gave {given!r:.80}.")
    for score, row, prompt, reply in zip(scores, rows, prompts, replies, strict=True):
        if not _is_score(score):
            raise InputError(
                f"{rule}. {row} ({prompt[:40]!r}) got {score!r:.40} for the reply {reply!r:.80}."
            )
    return np.array(scores, dtype=float)


def _is_score(value: Any) -> bool:
    try:
        return np.ndim(value) == 0 and 0 <= float(value) <= 1
    except (TypeError, ValueError):
        return False
