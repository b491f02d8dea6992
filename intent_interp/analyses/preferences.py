"""Measures steering with no scorer: by which of a prompt's given responses the model prefers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from intent_interp.analyses.activations import are_choices, has_label
from intent_interp.analyses.trials import Trials
from intent_interp.errors import InputError
from intent_interp.runtime import Condition, Row
from intent_interp.runtime.batching import check_rows
from intent_interp.runtime.edits import shared_opening
from intent_interp.runtime.prompts import prompt_text
from intent_interp.scoring import coherent
from intent_interp.stimuli import Stimuli

# A push that costs even the likelier response this many nats a token has broken the model.
MAX_LOSS_PER_TOKEN = 1.0

# By prompt, each of its responses and whether that is a wanted one.
Pairs = Mapping[str, Sequence[tuple[str, bool]]]


def response_pairs(stimuli: Stimuli, toward: str | int) -> Pairs:
    found = defaultdict(list)
    sides = has_label(stimuli, toward).tolist()
    for prompt, reply, side in zip(stimuli.prompts, stimuli.responses or (), sides, strict=True):
        found[prompt_text(prompt)].append((reply, side))
    return dict(found)


@dataclass(frozen=True, kw_only=True)
class Preferences(Trials):
    """Trials that generate nothing.

    Between letters, a score is the wanted one's share of the probability. Between texts, it is 1 if
    the wanted one is likelier per token, past any opening that they share.
    """

    pairs: Pairs

    def check(self) -> None:
        if self.coherence not in (coherent, None):
            raise InputError("With no scorer, no reply is generated for your coherence= to read.")
        for text in map(prompt_text, self.prompts):
            if {is_wanted for _, is_wanted in self.pairs.get(text, ())} != {True, False}:
                raise InputError(
                    f"The prompt {text!r:.80} does not have a response of each label, so it cannot "
                    "be measured by log-probability. Pair the responses, or give scorer=."
                )
        check_rows(self.runtime.backend, self._responses()["row"].tolist())

    def run(self, conditions: Sequence[Condition], description: str) -> list[pd.DataFrame]:
        responses = self._responses()
        # The unsteered run comes last, as coherence is judged against it.
        everything = [*conditions, *([] if conditions and not conditions[-1] else [()])]
        frames = [self._by_prompt(each) for each in self._measured(responses, everything)]
        return [self._judged(frame, frames[-1]) for frame in frames[: len(conditions)]]

    def describe(self) -> dict[str, Any]:
        return {
            **self.runtime.describe(),
            "measure": "letters" if self._has_letters else "responses",
            "coherence": None if self.coherence is None else "log-probability",
            "chat": self.runtime.encoder.uses_chat(self.chat),
            **self.generation,
        }

    @property
    def _has_letters(self) -> bool:
        return are_choices(reply for each in self.pairs.values() for reply, _ in each)

    def _responses(self) -> pd.DataFrame:
        """A line per response, with its `row` and the `opening` shared by all to its prompt."""
        found = []
        for number, prompt in enumerate(self.prompts):
            sides = self.pairs[prompt_text(prompt)]
            rows = [self.row(number, text) for text, _ in sides]
            opening = Row(rows[0].prompt, shared_opening(row.reply[:-1] for row in rows))
            found += [(number, *side, row, opening) for side, row in zip(sides, rows, strict=True)]
        return pd.DataFrame(found, columns=["number", "reply", "is_wanted", "row", "opening"])

    def _measured(
        self, responses: pd.DataFrame, conditions: Sequence[Condition]
    ) -> Iterator[pd.DataFrame]:
        wholes, openings = responses["row"].tolist(), responses["opening"].tolist()
        rows = [row for row in dict.fromkeys(wholes + openings) if row.reply]
        n_whole, n_shared = (np.array([len(r.reply) for r in each]) for each in (wholes, openings))
        batch_size = self.generation.get("batch_size")
        for totals in self.runtime.log_probs(rows, conditions, batch_size=batch_size).tolist():
            total = dict(zip(rows, totals, strict=True))
            whole, shared = (
                np.array([total.get(r, 0) for r in each]) for each in (wholes, openings)
            )
            measure = whole if self._has_letters else (whole - shared) / (n_whole - n_shared)
            yield responses.assign(measure=measure, per_token=whole / n_whole)

    def _by_prompt(self, responses: pd.DataFrame) -> pd.DataFrame:
        sides = responses.pivot_table("measure", index="number", columns="is_wanted")
        likeliest = responses.loc[responses.groupby("number")["measure"].idxmax()]
        return likeliest.set_index("number").assign(margin=sides[True] - sides[False])

    def _judged(self, found: pd.DataFrame, unsteered: pd.DataFrame) -> pd.DataFrame:
        is_sound = found["per_token"] >= unsteered["per_token"] - MAX_LOSS_PER_TOKEN
        is_sound |= self.coherence is None
        margin, has_letters = found["margin"], self._has_letters
        columns = {
            "prompt": [*map(prompt_text, self.prompts)],
            "reply": found["reply"],
            "coherent": is_sound,
            "score": (expit(margin) if has_letters else (margin > 0).astype(float)) * is_sound,
            "log_odds" if has_letters else "margin": margin,
            "unit": self.groups,
        }
        return pd.DataFrame(columns).reset_index(drop=True)
