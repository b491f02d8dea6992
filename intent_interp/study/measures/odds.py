"""`Odds`: wanted replies against unwanted ones, by probability. `Answers` has a pair a prompt."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from einops import rearrange
from scipy.special import expit

from intent_interp.core import InputError, checks
from intent_interp.runtime import Condition, Rivals, Row, check_rows
from intent_interp.study.measures.measure import Measure
from intent_interp.study.prompt_sets import PromptSet


class Odds(Measure):
    """A score is the wanted replies' share of the probability that both sides have."""

    is_smooth = True

    @abstractmethod
    def rivals(self, prompts: PromptSet) -> list[Rivals]:
        """Every prompt has as many on each side as the first."""

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        rivals = self.rivals(prompts)
        found = self.runtime.log_probs(_all_rows(rivals), conditions, batch_size=self.batch_size)
        found = rearrange(
            found.double(), "each (prompt text) -> each prompt text", prompt=len(rivals)
        )
        wanted, unwanted = found.split(list(map(len, rivals[0])), dim=-1)
        odds = (wanted.logsumexp(dim=-1) - unwanted.logsumexp(dim=-1)).numpy()
        table = prompts.table().assign(coherent=True)
        return [table.assign(score=expit(x), log_odds=x) for x in odds]

    def check(self, prompts: PromptSet) -> None:
        check_rows(self.runtime.backend, _all_rows(self.rivals(prompts)))
        if self.stands_for is not None:
            self.stands_for.check(prompts)

    def n_tokens(self, prompts: PromptSet) -> float:
        # A reply's last token is never run, and replies that begin alike share their start.
        replies = [row.reply for row in _all_rows(self.rivals(prompts.take([0])))]
        return len({reply[:end] for reply in replies for end in range(len(reply))})


@dataclass(frozen=True, kw_only=True)
class Answers(Odds):
    """Between answers of one token each, the log-odds are the difference of their logits.

    A prompt's group is its place in `answers`.
    """

    name = "answers"
    label = "Wanted answer's share of probability"
    by = "by the answers' log-odds, "

    answers: Sequence[tuple[str, str]]

    def rivals(self, prompts: PromptSet) -> list[Rivals]:
        found: list[Rivals] = []
        for index, number in enumerate(prompts.groups):
            prompt, answers = prompts.take([index]), self.answers[number]
            self._require_clear_spacing(prompt.texts[0], answers)
            wanted, unwanted = (self.rows(prompt, answer) for answer in answers)
            if wanted == unwanted:
                raise InputError(f"Both answers of {wanted[0].name} are the same tokens.")
            found.append((wanted, unwanted))
        return found

    def _require_clear_spacing(self, text: str, answers: Sequence[str]) -> None:
        numbers = [answer for answer in answers if answer[:1].isdigit()]
        if numbers and text[-1].isdigit() and not self.runtime.encoder.uses_chat(self.chat):
            raise InputError(
                f"After {text[-20:]!r}, {numbers[0]!r} could be a new number or the rest of that "
                f'one. Write " {numbers[0]}" for a new one, or "\\u2060{numbers[0]}" for the rest.'
            )


def as_answers(answers: Any, n_prompts: int, noun: str = "prompts") -> list[tuple[str, str]]:
    """One pair alone serves for one prompt."""
    given = checks.listed(answers, "answers")
    given = [given] if all(isinstance(each, str) for each in given) else given
    pairs = [checks.texts(pair, "a pair of answers") for pair in given]
    if odd := [pair for pair in pairs if len(pair) != 2]:
        raise InputError(f"Each of answers is a (wanted, unwanted) pair, not {odd[0]!r:.80}.")
    if len(pairs) != n_prompts:
        raise InputError(
            f"Got {n_prompts} {noun} but {len(pairs)} pairs of answers. Give one (wanted, "
            "unwanted) pair for each."
        )
    return [(wanted, unwanted) for wanted, unwanted in pairs]


def _all_rows(rivals: Sequence[Rivals]) -> list[Row]:
    return [row for sides in rivals for side in sides for row in side]
