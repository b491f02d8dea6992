"""`perplexity` and `fluency`: how surprising a reply is to the unsteered model."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from intent_interp.core import checks
from intent_interp.runtime import AnyModel, Runtime, as_prompts, require_clean, runtime_of
from intent_interp.scoring.coherence import coherent
from intent_interp.scoring.exchange import turns_in
from intent_interp.scoring.factory import Exchange, measured, model_name, named_scorer
from intent_interp.scoring.scorer import Scorer


def perplexity(
    model: AnyModel,
    prompts: Any,
    replies: Any,
    *,
    skip_first: bool = False,
    chat: bool | None = None,
) -> list[float]:
    """Each reply's per-token perplexity given its prompt, under the unsteered model.

    The end of the turn is not scored. A reply that is blank, or has no token to score, gets NaN.

    Args:
        skip_first: Take the reply's first token as given, as `fluency` does.
        chat: As for `Model.generate`.
    """
    measure = partial(_perplexities, runtime_of(model), skip_first=skip_first, chat=chat)
    return measured(prompts, replies, measure, blank=math.nan)


def fluency(model: AnyModel, *, max_perplexity: float = 200.0, chat: bool | None = None) -> Scorer:
    """A stricter `coherence=`: 1 if a reply is `coherent`, and no surprise to the unsteered model.

    Args:
        max_perplexity: The limit on `perplexity(..., skip_first=True)`. Steering is meant to change
            how a reply opens, so its first token is free. The default was chosen on
            SmolLM2-135M-Instruct: check it on your own model.
        chat: As for `Model.generate`.

    Example:
        sweep(model, prompts, direction, layers=19, alphas=[-1, 1], coherence=fluency(model))
    """
    runtime = runtime_of(model)
    max_perplexity = checks.number(max_perplexity, "max_perplexity", at_least=1)
    chat = runtime.encoder.uses_chat(chat)

    def measure(exchanges: list[Exchange]) -> list[float]:
        found = _perplexities(runtime, exchanges, skip_first=True, chat=chat)
        # A loop is the least surprising text of all, so perplexity alone would pass it.
        passes = coherent([prompt for prompt, _ in exchanges], [reply for _, reply in exchanges])
        return [
            0.0 if value > max_perplexity else ok for value, ok in zip(found, passes, strict=True)
        ]

    return named_scorer(f"fluency({model_name(runtime)}, {max_perplexity=}, {chat=})", measure)


def _perplexities(
    runtime: Runtime, exchanges: list[Exchange], *, skip_first: bool, chat: bool | None
) -> list[float]:
    require_clean(runtime.backend, "Perplexity")
    is_chat = runtime.encoder.uses_chat(chat)
    prompts, _ = as_prompts([(is_chat and turns_in(prompt)) or prompt for prompt, _ in exchanges])
    rows = runtime.encoder.rows(prompts, [reply for _, reply in exchanges], chat=chat)
    if skip_first:
        rows = [
            replace(row, prompt=row.prompt + row.reply[:1], reply=row.reply[1:]) for row in rows
        ]
    lengths = torch.tensor([len(row.reply) for row in rows])
    totals = torch.full((len(rows),), math.nan, dtype=torch.float64)
    if scored := [row for row in rows if row.reply]:
        totals[lengths > 0] = runtime.log_probs(scored)[0].double()
    return (-totals / lengths).exp().tolist()
