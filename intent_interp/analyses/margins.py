"""`logprob_margin`: which of two kinds of reply a model leans toward, with no generation."""

import math
from collections.abc import Iterable
from typing import Any

from jaxtyping import Float
from numpy import ndarray

from intent_interp.runtime import AnyModel, as_prompts, runtime_of
from intent_interp.study import OpenerShare, PromptSet, as_openers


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
    measure = OpenerShare(
        runtime=runtime_of(model), chat=chat, batch_size=batch_size, openers=openers
    )
    [scores] = measure.scores(PromptSet.of(prompts), [()], "Scoring")
    return scores["log_odds"].to_numpy() - math.log(len(openers.wanted) / len(openers.unwanted))
