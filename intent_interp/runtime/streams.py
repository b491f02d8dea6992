"""The cache and mask of a batch's unfinished rows, as they are decoded one token at a time."""

from abc import ABC, abstractmethod

import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch
from intent_interp.runtime.packing import PADDING, Packing


class Stream(ABC):
    """`rows` are the unfinished rows' places in the batch; `logits` are for their next token."""

    logits: Float[Tensor, "row vocab"]

    def __init__(self, backend: Backend, batch: Batch) -> None:
        self._backend, self._plan, self._device = backend, batch.plan, backend.device
        self.rows = list(range(len(batch.rows)))
        self._cache = batch.new_cache(backend)
        if batch.holds_back_last_token:
            backend.prefill(batch.packing, self._cache, stop_at_layer=backend.n_layers)
        else:
            with backend.unembedding_only(batch.packing.last_slots()):
                self.logits = backend.prefill(batch.packing, self._cache)[0]

    @abstractmethod
    def advance(self, tokens: list[int]) -> None:
        """Run one more token of each unfinished row."""

    def keep(self, kept: list[int]) -> None:
        self.rows = [self.rows[i] for i in kept]
        self._mask: Tensor = self._mask[kept]

    def _tensor(self, values: list[int]) -> Int[Tensor, " row"]:
        return torch.tensor(values, device=self._device)


class RowStream(Stream):
    """Each row has a cache of its own. Best for long replies."""

    def __init__(self, backend: Backend, batch: Batch, room: int) -> None:
        super().__init__(backend, batch)
        packing = batch.packing
        self._cache = backend.unpack(self._cache, packing, room)
        self._mask = pad(packing.padded_paths() != PADDING, (packing.n_cached, 0), value=True)
        if batch.holds_back_last_token:
            self.advance([row.tokens[-1] for row in batch.rows])

    def advance(self, tokens: list[int]) -> None:
        rows, column = rearrange(
            [self._tensor(self.rows), self._tensor(tokens)], "n row -> n row 1"
        )
        self._plan.aim(rows, self._mask.sum(dim=1, keepdim=True))
        self._mask = pad(self._mask, (0, 1), value=True)
        self.logits = self._backend.step(column, self._mask, self._cache)[:, 0]

    def keep(self, kept: list[int]) -> None:
        super().keep(kept)
        self._backend.keep_rows(self._cache, torch.tensor(kept))


class TreeStream(Stream):
    """All rows grow as branches of one lane, so a long cached prefix is never copied per row."""

    def __init__(self, backend: Backend, batch: Batch) -> None:
        super().__init__(backend, batch)
        self._mask = batch.packing.visible[0, batch.packing.last_slots()]  # type: ignore[index]

    def advance(self, tokens: list[int]) -> None:
        positions, n_cached = self._mask.sum(dim=1), self._mask.shape[1]
        itself = torch.eye(len(tokens), dtype=torch.bool, device=self._device)
        self._mask = torch.cat([self._mask, itself], dim=1)
        leaves = Packing(
            tokens=self._tensor(tokens)[None],
            positions=positions[None],
            owners=self._tensor(self.rows)[None],
            visible=self._mask[None],
            paths=[],
            n_cached=n_cached,
        )
        self._plan.aim(leaves.owners, leaves.positions)
        self.logits = self._backend.prefill(leaves, self._cache)[0]


def open_stream(backend: Backend, batch: Batch, room: int) -> Stream:
    if batch.prefix is not None and batch.packing.visible is not None:
        return TreeStream(backend, batch)
    return RowStream(backend, batch, room)
