"""Generation: one prefill, then one token at a time for the rows that have not finished."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from intent_interp.progress import progress_bar
from intent_interp.runtime.active import running
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Limits, batches
from intent_interp.runtime.edits import Row
from intent_interp.runtime.packing import PADDING
from intent_interp.runtime.reading import require_finite


@dataclass(frozen=True)
class Decoding:
    """How tokens are chosen, and when a reply ends."""

    max_new_tokens: int
    temperature: float
    stop_tokens: frozenset[int]


def generate(
    backend: Backend,
    rows: Sequence[Row],
    decoding: Decoding,
    limits: Limits,
    *,
    seeds: Sequence[tuple[int, ...]],
    description: str,
) -> list[list[int]]:
    """Each row's reply, without its stop token.

    A row samples from its own seed alone, so its reply does not depend on the rest of its batch.
    """
    steps = decoding.max_new_tokens
    replies: list[list[int]] = [[] for _ in rows]
    with running(backend), progress_bar(len(rows) * steps, description, "token") as bar:
        for batch in batches(backend, rows, limits, new_tokens=steps, reads_logits=True):
            draws = np.stack([np.random.default_rng(seeds[i]).random(steps) for i in batch.indices])
            with backend.attached(batch.plan.hooks):
                decoded = _decode(backend, batch, decoding, torch.tensor(draws), bar.update)
            for index, reply in zip(batch.indices, decoded, strict=True):
                replies[index] = reply
    return replies


def _decode(
    backend: Backend,
    batch: Batch,
    decoding: Decoding,
    draws: Float[Tensor, "row step"],
    advance_bar: Callable[[int], Any],
) -> list[list[int]]:
    replies: list[list[int]] = [[] for _ in batch.rows]
    stream = _Stream(backend, batch, decoding.max_new_tokens)
    logits = stream.first_logits
    for step, steps_left in enumerate(reversed(range(decoding.max_new_tokens))):
        require_finite(logits.amax(dim=-1), backend)
        tokens = _choose(logits, decoding.temperature, draws[stream.rows, step]).tolist()
        going = [i for i, token in enumerate(tokens) if token not in decoding.stop_tokens]
        for i in going:
            replies[stream.rows[i]].append(tokens[i])
        advance_bar(len(tokens) + (len(tokens) - len(going)) * steps_left)
        if not going or not steps_left:
            break
        if len(going) < len(tokens):
            going = _with_fewest_moves(going)
            stream.keep(going)
        logits = stream.advance([tokens[i] for i in going])
    return replies


def _choose(
    logits: Float[Tensor, "row vocab"], temperature: float, draws: Float[Tensor, " row"]
) -> Int[Tensor, " row"]:
    if temperature == 0:
        return logits.argmax(dim=-1)
    below_best = logits.float() - logits.amax(dim=-1, keepdim=True).float()
    cumulative = (below_best / temperature).exp().cumsum(dim=-1)
    thresholds = rearrange(1 - draws, "row -> row 1").to(cumulative) * cumulative[:, -1:]
    return rearrange(torch.searchsorted(cumulative, thresholds), "row 1 -> row")


def _with_fewest_moves(going: list[int]) -> list[int]:
    """An order in which the last rows fill the gaps and all others stay where they are."""
    staying = set(going)
    return [i if i in staying else going.pop() for i in range(len(staying))]


class _Stream:
    """The cache and mask of a batch's unfinished rows. `rows` are their places in the batch."""

    def __init__(self, backend: Backend, batch: Batch, room: int) -> None:
        self._backend, self._plan, self._device = backend, batch.plan, backend.device
        self.rows = list(range(len(batch.rows)))
        packing = batch.packing
        cache = backend.new_cache(packing)
        if batch.holds_back_last_token:
            backend.prefill(packing, cache, stop_at_layer=backend.n_layers)
        else:
            with backend.unembedding_only(packing.last_slots()):
                self.first_logits = backend.prefill(packing, cache)[0]
        self._cache = backend.unpack(cache, packing, room)
        self._mask = packing.padded_paths() != PADDING
        if batch.holds_back_last_token:
            self.first_logits = self.advance([row.tokens[-1] for row in batch.rows])

    def advance(self, tokens: list[int]) -> Float[Tensor, "row vocab"]:
        self._plan.aim(self._column(self.rows), self._mask.sum(dim=1, keepdim=True))
        self._mask = pad(self._mask, (0, 1), value=True)
        return self._backend.step(self._column(tokens), self._mask, self._cache)[:, 0]

    def keep(self, kept: list[int]) -> None:
        self.rows = [self.rows[i] for i in kept]
        self._mask = self._mask[kept]
        self._backend.keep_rows(self._cache, torch.tensor(kept, device=self._device))

    def _column(self, values: list[int]) -> Int[Tensor, "row 1"]:
        return rearrange(torch.tensor(values, device=self._device), "row -> row 1")
