"""`OpenerShare`: which way a reply would begin, as a quick stand-in for the reply."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from intent_interp.runtime import Rivals
from intent_interp.study.claims import Doubt
from intent_interp.study.effects import NEGLIGIBLE
from intent_interp.study.measures.measure import Contrast
from intent_interp.study.measures.odds import Odds
from intent_interp.study.openers import Openers
from intent_interp.study.prompt_sets import PromptSet


@dataclass(frozen=True, kw_only=True)
class OpenerShare(Odds):
    """A score is the wanted openers' share of the probability that both sets have."""

    name = "logprob"
    label = "Wanted openers' share of probability"
    by = "by the openers' log-probability, "

    openers: Openers

    def rivals(self, prompts: PromptSet) -> list[Rivals]:
        wanted, unwanted = (
            zip(*(self.rows(prompts, word) for word in words), strict=True)
            for words in self.openers
        )
        return list(zip(wanted, unwanted, strict=True))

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
