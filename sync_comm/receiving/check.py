"""Tests the two things that every result takes for granted, on the receiver at hand."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from intent_interp.runtime import using
from sync_comm.message import Message
from sync_comm.receiving.channel import Delivery, named_in
from sync_comm.receiving.dictionary import DUMMY_NAMES
from sync_comm.receiving.routes import Routes, Write

TOLERANCE = 0.05
# In half precision, how many of the dtype's steps at 1 a log-probability may move.
N_ROUNDING_STEPS = 64


@dataclass(frozen=True)
class Check:
    """True if both comparisons gave the same answers, and log-probabilities within `tolerance`.

    Attributes:
        cache_gap: The largest change in a name's log-probability between a written message read
            through forked caches and read in one pass.
        identity_gap: The same between no message and each slot overwritten with its own state.
        tolerance: 0.05, or what rounding allows: 0.06 in float16, and 0.5 in bfloat16.
    """

    passed: bool
    same_answers: bool
    cache_gap: float
    identity_gap: float
    tolerance: float

    def __bool__(self) -> bool:
        return self.passed


def run_check(routes: Routes, write: Write) -> Check:
    channel = routes.channel
    writable = [word for word in routes.inventory if word != channel.layout.filler]
    words = writable[0], writable[-1]
    facts = {name: [word] for name, word in zip(DUMMY_NAMES, words, strict=True)}
    messages = [Message.from_words(facts, routes.inventory)]
    questions = [f"Which object is {word}?" for word in words]
    [written], [none] = routes.write(messages, write), routes.none(messages, write)
    [identity] = routes.identity(messages, write)

    def observe(delivery: Delivery, *, cached: bool = True) -> tuple[list[str | None], Tensor]:
        rows = [channel.row(delivery, question) for question in questions]
        prefix = channel.cached(rows, channel.prefix) if cached else None
        replies = channel.replies(rows, prefix, max_new_tokens=16)
        answers = [named_in(reply, delivery.names) for reply in replies]
        return answers, channel.name_log_probs(delivery, questions, prefix)

    with using(None):  # A run folder would serve one saved answer as cached and as uncached.
        pairs = [
            (observe(written), observe(written, cached=False)),
            (observe(identity), observe(none)),
        ]
    same_answers = all(first[0] == second[0] for first, second in pairs)
    gaps = [float((first[1] - second[1]).abs().max()) for first, second in pairs]
    tolerance = max(TOLERANCE, N_ROUNDING_STEPS * torch.finfo(channel.runtime.backend.dtype).eps)
    return Check(same_answers and max(gaps) <= tolerance, same_answers, gaps[0], gaps[1], tolerance)


def recorded_check(routes: Routes, write: Write) -> dict[str, Any]:
    """The check that comes before any result, for that result's provenance."""
    if not (check := run_check(routes, write)):
        warnings.warn(
            f"This receiver fails its own check, so rounding may decide some answers: {check}. "
            "If the model is in half precision, load it in float32.",
            stacklevel=3,
        )
    return asdict(check)
