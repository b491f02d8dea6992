"""Measures steering with no scorer: by which of a prompt's given responses the model prefers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from intent_interp.analyses.activations import are_choices, has_label, require_stimuli
from intent_interp.analyses.trials import Trials
from intent_interp.errors import InputError
from intent_interp.runtime import Condition, Row
from intent_interp.runtime.batching import check_rows
from intent_interp.runtime.encoding import prompt_text
from intent_interp.stimuli import Stimuli

# A push that costs even the likelier response this many nats a token has broken the model.
MAX_LOSS_PER_TOKEN = 1.0

# By prompt, each of its responses and whether that is a wanted one.
Pairs = Mapping[str, Sequence[tuple[str, bool]]]


def is_paired_only(stimuli: Stimuli, scorer: object) -> bool:
    """Whether given responses are all that there is to measure behaviour by."""
    has_responses = require_stimuli(stimuli).responses is not None
    return scorer is None and stimuli.task is None and has_responses


def response_pairs(stimuli: Stimuli, toward: str | int) -> Pairs:
    found = defaultdict(list)
    sides = has_label(stimuli, toward).tolist()
    for prompt, reply, side in zip(stimuli.prompts, stimuli.responses or (), sides, strict=True):
        found[prompt_text(prompt)].append((reply, side))
    return dict(found)


@dataclass(frozen=True, kw_only=True)
class Preferences(Trials):
    """Trials that generate nothing. A score is the wanted response's share of the probability.

    Unless the responses are letters, probabilities are per token, or length would decide.
    """

    pairs: Pairs

    def check(self) -> None:
        for text in map(prompt_text, self.prompts):
            if {is_wanted for _, is_wanted in self.pairs.get(text, ())} != {True, False}:
                raise InputError(
                    f"The prompt {text!r:.80} does not have a response of each label, so it cannot "
                    "be measured by log-probability. Pair the responses, or give scorer=."
                )
        check_rows(self.runtime.backend, self._responses()[1])

    def run(self, conditions: Sequence[Condition], description: str) -> list[pd.DataFrame]:
        responses, rows = self._responses()
        everything = [*conditions, *([] if conditions and not conditions[-1] else [()])]
        batch_size = self.generation.get("batch_size")
        totals = self.runtime.log_probs(rows, everything, batch_size=batch_size).double().numpy()
        per_token = totals / np.array([len(row.reply) for row in rows])
        measures = totals if self._has_letters else per_token
        frames = [
            self._by_prompt(responses.assign(measure=measure, per_token=each))
            for measure, each in zip(measures, per_token, strict=True)
        ]
        return [self._judged(frame, frames[-1]) for frame in frames[: len(conditions)]]

    def describe(self) -> dict[str, Any]:
        chat = self.runtime.encoder.uses_chat(self.chat)
        measure = {"measure": "pairs", "per_token": not self._has_letters}
        return {**self.runtime.describe(), **measure, "chat": chat, **self.generation}

    @property
    def _has_letters(self) -> bool:
        return are_choices(reply for each in self.pairs.values() for reply, _ in each)

    def _responses(self) -> tuple[pd.DataFrame, list[Row]]:
        found = [
            (number, reply, is_wanted)
            for number, prompt in enumerate(self.prompts)
            for reply, is_wanted in self.pairs[prompt_text(prompt)]
        ]
        encode = self.runtime.encoder.row
        rows = [encode(self.prompts[number], reply, chat=self.chat) for number, reply, _ in found]
        return pd.DataFrame(found, columns=["number", "reply", "is_wanted"]), rows

    def _by_prompt(self, responses: pd.DataFrame) -> pd.DataFrame:
        sides = responses.pivot_table("measure", index="number", columns="is_wanted")
        likeliest = responses.loc[responses.groupby("number")["measure"].idxmax()]
        return likeliest.set_index("number").assign(log_odds=sides[True] - sides[False])

    def _judged(self, found: pd.DataFrame, unsteered: pd.DataFrame) -> pd.DataFrame:
        is_sound = found["per_token"] >= unsteered["per_token"] - MAX_LOSS_PER_TOKEN
        is_sound |= self.coherence is None
        columns = {
            "prompt": [*map(prompt_text, self.prompts)],
            "reply": found["reply"],
            "coherent": is_sound,
            "score": expit(found["log_odds"]) * is_sound,
            "log_odds": found["log_odds"],
            "unit": self.groups,
        }
        return pd.DataFrame(columns).reset_index(drop=True)
