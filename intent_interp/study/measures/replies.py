"""`Replies`: the behaviour itself, as generated replies and a scorer's marks for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy import ndarray

from intent_interp.core import InputError, checks, display
from intent_interp.runtime import Condition, check_rows, locally
from intent_interp.scoring import Scorer
from intent_interp.study.measures.measure import Measure
from intent_interp.study.prompt_sets import PromptSet

_SENTENCE_END = re.compile(r"[.!?…]+[\"'”’)]*(?:\s+|$)|[。！？\n]+")  # noqa: RUF001


@dataclass(frozen=True, kw_only=True)
class Replies(Measure):
    """With no scorer, replies are only judged for coherence."""

    name = "behaviour"
    label = "Replies with the wanted behaviour"

    scorer: Scorer | None
    coherence: Scorer | None
    max_new_tokens: int
    drops_incoherent: bool = False
    temperature: float = 0.0
    seed: int = 0

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        replies = self.runtime.replies(
            self.rows(prompts),
            conditions,
            max_new_tokens=self.max_new_tokens,
            temperature=self.temperature,
            seed=self.seed,
            batch_size=self.batch_size,
            description=description,
        )
        return [self.judged(prompts, texts) for texts in replies]

    def check(self, prompts: PromptSet) -> None:
        steps = checks.integer(self.max_new_tokens, "max_new_tokens", at_least=1)
        check_rows(self.runtime.backend, self.rows(prompts), steps)
        self.judged(prompts.take([0]), ["Yes."])

    def n_tokens(self, prompts: PromptSet) -> float:
        return self.max_new_tokens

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
        return frame.assign(unit=list(prompts.groups))


def without_first_sentence(reply: str) -> str:
    return "".join(_SENTENCE_END.split(reply.lstrip(), maxsplit=1)[1:]).lstrip()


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
