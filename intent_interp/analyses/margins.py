"""`logprob_margin`: which of two kinds of reply a model leans toward, with no generation."""

import math
from collections.abc import Iterable
from typing import Any

from einops import rearrange
from jaxtyping import Float
from numpy import ndarray

from intent_interp import checks
from intent_interp.errors import InputError
from intent_interp.runtime import AnyModel, as_prompts, runtime_of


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
    runtime = runtime_of(model)
    prompts, _ = as_prompts(prompts)
    first, second = checks.listed(wanted, "wanted"), checks.listed(unwanted, "unwanted")
    if not all(isinstance(text, str) and text.strip() for text in first + second):
        raise InputError("Every continuation must be a string that is not empty.")
    rows = [runtime.encoder.row(p, text, chat=chat) for p in prompts for text in first + second]
    scores = runtime.log_probs(rows, batch_size=batch_size).double()
    scores = rearrange(scores, "1 (prompt text) -> prompt text", prompt=len(prompts))
    for_wanted, for_unwanted = scores.split([len(first), len(second)], dim=1)
    margins = for_wanted.logsumexp(dim=1) - for_unwanted.logsumexp(dim=1)
    return margins.numpy() - math.log(len(first) / len(second))
