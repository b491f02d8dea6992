"""`OpenerShare`: which way a reply would begin, as a quick stand-in for the reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from einops import rearrange
from scipy.special import expit

from intent_interp.runtime import Condition, Row, check_rows
from intent_interp.study.claims import Doubt
from intent_interp.study.effects import NEGLIGIBLE
from intent_interp.study.measures.measure import Contrast, Measure
from intent_interp.study.openers import Openers
from intent_interp.study.prompt_sets import PromptSet


@dataclass(frozen=True, kw_only=True)
class OpenerShare(Measure):
    """A score is the wanted openers' share of the probability that both sets have."""

    name = "logprob"
    label = "Wanted openers' share of probability"
    by = "by the openers' log-probability, "
    is_smooth = True

    openers: Openers

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        found = self.runtime.log_probs(
            self._all_rows(prompts), conditions, batch_size=self.batch_size
        )
        found = rearrange(
            found.double(), "each (text prompt) -> each prompt text", prompt=len(prompts)
        )
        wanted, unwanted = found.split([len(words) for words in self.openers], dim=-1)
        odds = (wanted.logsumexp(dim=-1) - unwanted.logsumexp(dim=-1)).numpy()
        return [prompts.table().assign(coherent=True, score=expit(x), log_odds=x) for x in odds]

    def check(self, prompts: PromptSet) -> None:
        check_rows(self.runtime.backend, self._all_rows(prompts))
        if self.stands_for is not None:
            self.stands_for.check(prompts)

    def n_tokens(self, prompts: PromptSet) -> float:
        # An opener's last token is never run, and openers that begin alike share their start.
        replies = [row.reply for row in self._all_rows(prompts.take([0]))]
        return len({reply[:end] for reply in replies for end in range(len(reply))})

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"openers": self.openers}

    def doubt(self, prompts: PromptSet, contrast: Contrast, *, must_lead: bool) -> Doubt | None:
        if self.stands_for is None:
            return Doubt(
                "nothing shows that these openers track the behaviour", "Give scorer= to check them"
            )
        return super().doubt(prompts, contrast, must_lead=must_lead)

    def _is_level_with(self, own: list[pd.DataFrame], real: list[pd.DataFrame]) -> bool:
        pairs = zip(own, real, strict=True)
        return all(abs(a["score"].mean() - b["score"].mean()) <= NEGLIGIBLE for a, b in pairs)

    def _all_rows(self, prompts: PromptSet) -> list[Row]:
        words = [*self.openers.wanted, *self.openers.unwanted]
        return [row for word in words for row in self.rows(prompts, word)]
