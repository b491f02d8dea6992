"""Generation: one prefill, then one token at a time for the rows that have not finished."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from intent_interp.core import progress_bar
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Request
from intent_interp.runtime.jobs import Advance, Job, run
from intent_interp.runtime.reading import overflow
from intent_interp.runtime.streams import open_stream

# Chosen where the logits are not finite.
NO_TOKEN = -1


@dataclass(frozen=True)
class Ending:
    """A reply ends at a stop token or, if `first_line_only`, with a line that is not blank."""

    stop_tokens: frozenset[int]
    first_line_only: bool
    decode: Callable[[Sequence[int]], str]

    def ends(self, reply: list[int]) -> bool:
        has_a_line = self.first_line_only and "\n" in self.decode(reply).lstrip()
        return has_a_line or reply[-1] in self.stop_tokens

    def trimmed(self, reply: list[int]) -> list[int]:
        return reply[:-1] if reply[-1] in self.stop_tokens else reply


def generate(
    backend: Backend,
    request: Request,
    *,
    temperature: float,
    ending: Ending,
    seeds: Sequence[tuple[int, ...]],
    description: str,
) -> list[list[int]]:
    """Each row's reply, up to the token that ends it.

    A row samples from its own seed alone, so its reply does not depend on the rest of its batch.
    """
    steps = request.new_tokens
    replies: list[list[int]] = [[] for _ in request.rows]
    rule = ["reply", steps, sorted(ending.stop_tokens), ending.first_line_only, temperature]
    going = list(range(len(replies)))

    def deliver(index: int, reply: Tensor) -> None:
        replies[going[index]] = reply.tolist()

    with progress_bar(len(replies) * steps, description, "token") as bar:
        # A second round takes up the replies that grew long, whose states must all be made anew.
        while going:
            rows = [replace(request.rows[i], reply=tuple(replies[i])) for i in going]
            room = steps - min(len(row.reply) for row in rows)
            compute = partial(_replies, temperature, ending, [seeds[i] for i in going], steps)
            questions = [[*rule, seeds[i] if temperature else None] for i in going]
            job = Job(questions, compute, deliver, bar.update, room)
            run(backend, replace(request, rows=rows, new_tokens=room), job)
            going = [i for i in going if len(replies[i]) < steps and not ending.ends(replies[i])]
    return replies


def _replies(
    temperature: float,
    ending: Ending,
    seeds: Sequence[tuple[int, ...]],
    steps: int,
    backend: Backend,
    batch: Batch,
    advance: Advance,
) -> list[Int[Tensor, " _"]]:
    # In (0, 1], and from the first that each row has yet to use.
    draws = [
        np.roll(1 - np.random.default_rng(seeds[index]).random(steps), -len(row.reply))
        for index, row in zip(batch.indices, batch.rows, strict=True)
    ]
    on_device = torch.tensor(np.stack(draws), dtype=torch.float32, device=backend.device)
    with batch.running(backend):
        decoded = _decode(backend, batch, temperature, ending, on_device, advance)
    return [torch.tensor(reply) for reply in decoded]


def _decode(
    backend: Backend,
    batch: Batch,
    temperature: float,
    ending: Ending,
    draws: Float[Tensor, "row step"],
    advance_bar: Advance,
) -> list[list[int]]:
    replies, steps = [list(row.reply) for row in batch.rows], draws.shape[1]
    is_long = backend.is_long(len(batch.rows[0].tokens))

    def goes_on(row: int) -> bool:
        length = len(batch.rows[row].prompt) + len(replies[row])
        has_room = len(replies[row]) < steps and backend.is_long(length) == is_long
        return has_room and not ending.ends(replies[row])

    room = steps - min(map(len, replies))
    stream = open_stream(backend, batch)
    for step in range(room):
        chosen = _choose(stream.logits, temperature, draws[stream.rows_on_device, step])
        # The one time in a step that the host waits for the device.
        if NO_TOKEN in (tokens := chosen.tolist()):
            raise overflow(backend)
        for row, token in zip(stream.rows, tokens, strict=True):
            replies[row].append(token)
        going = [i for i, row in enumerate(stream.rows) if goes_on(row)]
        advance_bar(len(tokens) + (len(tokens) - len(going)) * (room - step - 1))
        if not going:
            break
        if len(going) < len(tokens):
            going = _with_fewest_moves(going)
            stream.keep(going)
            chosen = chosen[going]
        stream.advance(chosen)
    return replies


def _choose(
    logits: Float[Tensor, "row vocab"], temperature: float, draws: Float[Tensor, " row"]
) -> Int[Tensor, " row"]:
    best, tokens = logits.max(dim=-1, keepdim=True)
    if temperature > 0:
        cumulative = ((logits.float() - best.float()) / temperature).exp().cumsum(dim=-1)
        thresholds = rearrange(draws, "row -> row 1").to(cumulative) * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, thresholds)
    return rearrange(tokens.where(best.isfinite(), NO_TOKEN), "row 1 -> row")


def _with_fewest_moves(going: list[int]) -> list[int]:
    """An order in which the last rows fill the gaps and all others stay where they are."""
    staying = set(going)
    return [i if i in staying else going.pop() for i in range(len(staying))]
