"""The cache and mask of a batch's unfinished rows, as they are decoded one token at a time."""

from abc import ABC, abstractmethod

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch
from intent_interp.runtime.packing import PADDING, Packing
from intent_interp.runtime.twins import Lineages


class Stream(ABC):
    """`rows` are the unfinished rows' places in the batch; `logits` are for their next token.

    A step sends nothing to the device and reads nothing from it, unless rows have finished.
    """

    logits: Float[Tensor, "row vocab"]

    def __init__(self, backend: Backend, batch: Batch) -> None:
        self._backend, self._plan, self._twins = backend, batch.plan, batch.twins
        self.rows = list(range(len(batch.rows)))
        self.rows_on_device = torch.arange(len(batch.rows), device=backend.device)
        self._cache = batch.new_cache(backend)
        if batch.holds_back_last_token:
            backend.prefill(batch.packing, self._cache, stop_at_layer=backend.n_layers)
        else:
            with backend.unembedding_only(batch.packing.last_slots()):
                self.logits = backend.prefill(batch.packing, self._cache)[0]
        self._twins.aim(())

    @abstractmethod
    def advance(self, tokens: Int[Tensor, " row"]) -> None:
        """Run one more token of each unfinished row."""

    def keep(self, kept: list[int]) -> None:
        self.rows = [self.rows[i] for i in kept]
        self.rows_on_device = self.rows_on_device[kept]
        self._mask: Tensor = self._mask[kept]


class RowStream(Stream):
    """Each row's reply has a cache of its own. Best for long replies."""

    def __init__(self, backend: Backend, batch: Batch) -> None:
        super().__init__(backend, batch)
        packing = batch.packing
        self._cache = backend.unpack(self._cache, packing)
        self._mask = pad(packing.padded_paths() != PADDING, (packing.n_cached, 0), value=True)
        self._lineages = Lineages(batch.rows, backend.n_layers)
        if batch.holds_back_last_token:
            self.advance(torch.tensor([row.tokens[-1] for row in batch.rows]))

    def advance(self, tokens: Int[Tensor, " row"]) -> None:
        tokens = tokens.to(self._mask.device)
        if tokens.is_cpu:  # On a GPU, a step of fewer rows is no faster.
            self._twins.aim(self._lineages.grown(self.rows, tokens.tolist()))
        self._plan.aim(self.rows_on_device[:, None], self._mask.sum(dim=1, keepdim=True))
        self._mask = pad(self._mask, (0, 1), value=True)
        self.logits = self._backend.step(tokens[:, None], self._mask, self._cache)[:, 0]

    def keep(self, kept: list[int]) -> None:
        super().keep(kept)
        self._backend.keep_rows(self._cache, torch.tensor(kept))


class TreeStream(Stream):
    """All rows grow as branches of one lane, so a long cached prefix is never copied per row."""

    def __init__(self, backend: Backend, batch: Batch) -> None:
        super().__init__(backend, batch)
        self._mask = batch.packing.visible[0, batch.packing.last_slots()]  # type: ignore[index]

    def advance(self, tokens: Int[Tensor, " row"]) -> None:
        positions, n_cached = self._mask.sum(dim=1), self._mask.shape[1]
        itself = torch.eye(len(tokens), dtype=torch.bool, device=self._mask.device)
        self._mask = torch.cat([self._mask, itself], dim=1)
        leaves = Packing(
            tokens=tokens.to(self._mask.device)[None],
            positions=positions[None],
            owners=self.rows_on_device[None],
            visible=self._mask[None],
            paths=[],
            n_cached=n_cached,
        )
        self._plan.aim(leaves.owners, leaves.positions)
        self.logits = self._backend.prefill(leaves, self._cache)[0]


def open_stream(backend: Backend, batch: Batch) -> Stream:
    is_tree = batch.prefix is not None and batch.packing.visible is not None
    return TreeStream(backend, batch) if is_tree else RowStream(backend, batch)
