"""`logprob_margin`: which of two kinds of reply a model leans toward, with no generation."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from einops import rearrange
from jaxtyping import Float
from numpy import ndarray
from scipy.special import expit

from intent_interp.analyses.openers import Openers, as_openers
from intent_interp.analyses.trials import Trials
from intent_interp.runtime import AnyModel, Condition, as_prompts, runtime_of
from intent_interp.runtime.batching import check_rows
from intent_interp.runtime.prompts import prompt_text


def logprob_margin(
    model: AnyModel,
    prompts: Any,
    wanted: str | Iterable[str],
    unwanted: str | Iterable[str],
    *,
    chat: bool | None = None,
    batch_size: int | None = None,
) -> Float[ndarray, " prompt"]:
    """For each prompt, log(mean probability of `wanted`) − log(that of `unwanted`), in nats.

    Each continuation is scored as the start of the reply, under any active edits. Longer ones are
    less likely, so match the two sets in length, or compare margins between conditions.

    Example:
        logprob_margin(model, prompts, ["Congratulations!"], ["One suggestion:"])
    """
    prompts, _ = as_prompts(prompts)
    openers = as_openers((wanted, unwanted))
    generation = {"batch_size": batch_size}
    trials = Trials(
        runtime_of(model), prompts, range(len(prompts)), None, None, 1, chat, generation
    )
    [odds] = _log_odds(trials, openers, [()])
    return odds - math.log(len(openers.wanted) / len(openers.unwanted))


@dataclass(frozen=True, kw_only=True)
class Leanings(Trials):
    """Trials that generate nothing. A score is the wanted openers' share of the probability."""

    openers: Openers

    def check(self) -> None:
        check_rows(self.runtime.backend, self.rows())

    def run(self, conditions: Sequence[Condition], description: str) -> list[pd.DataFrame]:
        odds = _log_odds(self, self.openers, conditions)
        prompts = pd.DataFrame({"prompt": map(prompt_text, self.prompts), "unit": self.groups})
        return [prompts.assign(coherent=True, score=expit(each), log_odds=each) for each in odds]

    def describe(self) -> dict[str, Any]:
        chat = self.runtime.encoder.uses_chat(self.chat)
        measure = {"measure": "logprob", "openers": self.openers}
        return {**self.runtime.describe(), **measure, "chat": chat, **self.generation}


def _log_odds(
    trials: Trials, openers: Openers, conditions: Sequence[Condition]
) -> Float[ndarray, "condition prompt"]:
    wanted, unwanted = openers
    rows = [row for text in wanted + unwanted for row in trials.rows(text)]
    batch_size = trials.generation.get("batch_size")
    scores = trials.runtime.log_probs(rows, conditions, batch_size=batch_size).double()
    scores = rearrange(scores, "each (text prompt) -> each prompt text", prompt=len(trials.prompts))
    for_wanted, for_unwanted = scores.split([len(wanted), len(unwanted)], dim=-1)
    return (for_wanted.logsumexp(dim=-1) - for_unwanted.logsumexp(dim=-1)).numpy()
