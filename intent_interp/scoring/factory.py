"""What the functions that build scorers share: input checks, blank replies and names."""

import json
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from intent_interp.core import InputError, digest
from intent_interp.runtime import Runtime
from intent_interp.scoring.scorer import Scorer, score_each

# A prompt and its reply.
Exchange = tuple[str, str]
Measure = Callable[[list[Exchange]], list[float]]


def named_scorer(name: str, measure: Measure) -> Scorer:
    """A scorer that gives blank replies 0, and `measure`s the rest. Results record its `name`."""

    def scorer(prompts: Any, replies: Any) -> list[float]:
        return measured(prompts, replies, measure, blank=0.0)

    scorer.__name__ = scorer.__qualname__ = name
    return scorer


def measured(prompts: Any, replies: Any, measure: Measure, *, blank: float) -> list[float]:
    """`measure` sees each distinct exchange once, since it may be slow or charge by the call."""
    prompts, replies = (
        each if isinstance(each, str) else list(each) for each in (prompts, replies)
    )
    for index, prompt in enumerate(prompts):
        if not isinstance(prompt, str):
            raise InputError(f"Prompt {index} is {prompt!r:.80}, not a string. Pass its text.")
    has_text = score_each(prompts, replies, lambda reply: bool(reply.strip()))
    exchanges = list(zip(prompts, replies, strict=True))
    distinct = list(dict.fromkeys(compress(exchanges, has_text)))
    found = dict(zip(distinct, measure(distinct), strict=True)) if distinct else {}
    return [found.get(exchange, blank) for exchange in exchanges]


def summary(values: Sequence[str]) -> str:
    """A count and a hash, which tell lists apart in a scorer's name."""
    return f"{len(values)} #{digest(json.dumps(sorted(values)).encode())}"


def model_name(runtime: Runtime) -> str:
    revision = runtime.backend.revision
    return runtime.backend.name + (f"@{revision[:12]}" if revision else "")
