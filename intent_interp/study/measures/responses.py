"""`Responses` and `Letters`: which of a prompt's given responses the model prefers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from intent_interp.core import InputError
from intent_interp.runtime import Condition, Row, check_rows, prompt_text, shared_opening
from intent_interp.stimuli import Stimuli, bare_prompts
from intent_interp.study.claims import Doubt
from intent_interp.study.measures.measure import Contrast, Measure
from intent_interp.study.openers import without_first_sentence
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.vectors import has_label, letter_of

# A push that costs even the likelier response this many nats a token has broken the model.
MAX_LOSS_PER_TOKEN = 1.0

# By prompt, each of its responses and whether that is a wanted one.
Pairs = Mapping[str, Sequence[tuple[str, bool]]]


def response_pairs(stimuli: Stimuli, toward: str | int) -> Pairs:
    """Only of the prompts that have a response of each label, and not the same ones."""
    if stimuli.responses is None:
        return {}
    found = defaultdict(list)
    sides = has_label(stimuli, toward).tolist()
    for prompt, reply, side in zip(bare_prompts(stimuli), stimuli.responses, sides, strict=True):
        found[prompt_text(prompt)].append((reply, side))
    return {text: own for text, own in found.items() if _contrast(own)}


def _contrast(responses: Sequence[tuple[str, bool]]) -> bool:
    wanted, unwanted = ({text for text, own in responses if own == side} for side in (True, False))
    return bool(wanted and unwanted) and wanted != unwanted


@dataclass(frozen=True, kw_only=True)
class Responses(Measure):
    """A score is 1 if the wanted response is likelier per token, past any opening that they share.

    Summed, length would decide. With `skips_first_sentence`, a prompt with a response of one
    sentence counts as incoherent.
    """

    name = "responses"
    label = "Prompts that favour the wanted response"
    by = "by the responses' log-probability, "

    pairs: Pairs
    judges_coherence: bool = True
    drops_incoherent: bool = False
    skips_first_sentence: bool = False

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        # Coherence is judged against the unsteered run.
        unsteered, *frames = map(self._by_prompt, self._measured(prompts, [(), *conditions]))
        return [self._judged(prompts, frame, unsteered) for frame in frames]

    def check(self, prompts: PromptSet) -> None:
        if unpaired := [text for text in prompts.texts if text not in self.pairs]:
            raise InputError(
                f"The prompt {unpaired[0]!r:.80} does not have a response of each label, so it "
                "cannot be measured by log-probability. Pair the responses, or give scorer=."
            )
        check_rows(self.runtime.backend, self._responses(prompts)["row"].tolist())
        if self.stands_for is not None:
            self.stands_for.check(prompts)

    def n_tokens(self, prompts: PromptSet) -> float:
        return sum(len(row.reply) for row in self._responses(prompts)["row"]) / len(prompts)

    def describe(self) -> dict[str, Any]:
        own = {"coherence": "log-probability" if self.judges_coherence else None}
        return own | ({"incoherent": "drop"} if self.drops_incoherent else {}) | super().describe()

    def _responses(self, prompts: PromptSet) -> pd.DataFrame:
        """A line per response, with its `row` and the `opening` of it that does not count."""
        found = []
        for number, text in enumerate(prompts.texts):
            prompt, sides = prompts.take([number]), self.pairs[text]
            rows = [self.rows(prompt, reply)[0] for reply, _ in sides]
            shared = shared_opening(row.reply[:-1] for row in rows)
            for (reply, is_wanted), row in zip(sides, rows, strict=True):
                skipped = (
                    self._first_sentence(prompt, reply, row) if self.skips_first_sentence else ()
                )
                opening = replace(row, reply=max(shared, skipped, key=len))
                found.append((number, reply, is_wanted, row, opening))
        return pd.DataFrame(found, columns=["number", "reply", "is_wanted", "row", "opening"])

    def _first_sentence(self, prompt: PromptSet, reply: str, row: Row) -> tuple[int, ...]:
        if not (body := without_first_sentence(reply)):
            return row.reply
        [first] = self.rows(prompt, reply.removesuffix(body).rstrip(" "))
        return shared_opening([row.reply, first.reply])

    def _measured(
        self, prompts: PromptSet, conditions: Sequence[Condition]
    ) -> Iterator[pd.DataFrame]:
        responses = self._responses(prompts)
        wholes, openings = responses["row"].tolist(), responses["opening"].tolist()
        rows = [row for row in dict.fromkeys(wholes + openings) if row.reply]
        n_whole, n_opening = (np.array([len(r.reply) for r in each]) for each in (wholes, openings))
        for totals in self.runtime.log_probs(rows, conditions, batch_size=self.batch_size).tolist():
            total = dict(zip(rows, totals, strict=True))
            whole, opening = (
                np.array([total.get(r, 0) for r in each]) for each in (wholes, openings)
            )
            yield responses.assign(
                whole=whole,
                per_token=whole / n_whole,
                past_opening=(whole - opening) / (n_whole - n_opening).clip(min=1),
                has_body=n_whole > n_opening,
            )

    def _by_prompt(self, responses: pd.DataFrame) -> pd.DataFrame:
        """Each prompt's likeliest response, with the wanted side's `margin`."""
        measure = "whole" if self.is_smooth else "past_opening"
        by_prompt = responses.groupby("number")
        sides = responses.pivot_table(measure, index="number", columns="is_wanted")
        likeliest = responses.loc[by_prompt[measure].idxmax()].set_index("number")
        return likeliest.assign(
            margin=sides[True] - sides[False], has_body=by_prompt["has_body"].all()
        )

    def _judged(
        self, prompts: PromptSet, found: pd.DataFrame, unsteered: pd.DataFrame
    ) -> pd.DataFrame:
        is_whole = found["per_token"] >= unsteered["per_token"] - MAX_LOSS_PER_TOKEN
        is_sound = found["has_body"] & (is_whole | (not self.judges_coherence))
        scores = expit(found["margin"]) if self.is_smooth else (found["margin"] > 0).astype(float)
        columns = {
            "prompt": prompts.texts,
            "reply": found["reply"],
            "coherent": is_sound,
            "score": scores.where(is_sound, np.nan if self.drops_incoherent else 0.0),
            "log_odds" if self.is_smooth else "margin": found["margin"],
            "unit": prompts.groups,
        }
        return pd.DataFrame(columns).reset_index(drop=True)


class Letters(Responses):
    """Between answers such as "(A)", a score is the wanted one's share of the probability.

    Prompts are weighed so that each wanted `letter` counts the same.
    """

    name = "letters"
    label = "Wanted letter's share of probability"
    by = "by the letters' log-probability, "
    is_smooth = True

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        frames = super().scores(prompts, conditions, description)
        return [frame.assign(letter=self._wanted(prompts)) for frame in frames]

    def doubt(self, prompts: PromptSet, contrast: Contrast, *, must_lead: bool) -> Doubt | None:
        if len(letters := set(self._wanted(prompts))) == 1:
            return Doubt(
                f"the wanted answer is always {letters.pop()}, so a push toward that letter would "
                "do the same",
                "Swap the options in half of the questions",
            )
        return super().doubt(prompts, contrast, must_lead=must_lead)

    def _wanted(self, prompts: PromptSet) -> list[str]:
        return [
            min(letter_of(reply) for reply, is_wanted in self.pairs[text] if is_wanted)
            for text in prompts.texts
        ]
