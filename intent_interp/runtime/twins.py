"""Computes tokens once for as long as their states are equal.

Two tokens are twins in a block if they follow the same tokens under the same edits, counting only
the edits that have acted by that block. A sweep's conditions are so twins in all the layers under
their edits, until their replies part. Attention still runs for each, but the weight products, which
are most of the work, run once.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy import ndarray
from torch import Tensor

from intent_interp.runtime.backend import Backend
from intent_interp.runtime.edits import Row
from intent_interp.runtime.packing import PADDING, Key, Packing
from intent_interp.runtime.shadowing import shadowed

# With a smaller share of twins, copying costs more than it saves.
LEAST_SAVED = 0.05

# In rising order of blocks. From each block on, tokens with the same label are twins.
Labels = Iterable[tuple[int, Int[ndarray, "lane slot"]]]


class _Groups(NamedTuple):
    """The first slot of each group of twins, and each slot's group."""

    firsts: Int[Tensor, " group"]
    places: Int[Tensor, "lane slot"]


class Twins:
    def __init__(self, backend: Backend, *, shares: bool) -> None:
        self._parts = backend.tokenwise_parts() if shares else []
        self._device = backend.device
        self.aim(())

    def aim(self, labels: Labels) -> None:
        """Say which tokens of the coming forward pass are twins."""
        self._by_block: list[_Groups | None] = [None] * len(self._parts)
        for block, own in labels if self._parts else ():
            groups = self._groups(own)
            self._by_block[block:] = [groups] * (len(self._parts) - block)
            if groups is None:  # Twins only ever part.
                break

    @contextmanager
    def computed_once(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            for block, parts in enumerate(self._parts):
                for part in parts:
                    once = partial(self._once, block, part.forward)
                    cleanup.enter_context(shadowed(part, "forward", once))
            yield

    def _groups(self, labels: Int[ndarray, "lane slot"]) -> _Groups | None:
        _, firsts, places = np.unique(labels.ravel(), return_index=True, return_inverse=True)
        if len(firsts) > (1 - LEAST_SAVED) * labels.size:
            return None
        found = firsts, places.reshape(labels.shape)
        return _Groups(*(torch.tensor(each, device=self._device) for each in found))

    def _once(
        self, block: int, forward: Callable[..., Any], input: Float[Tensor, "..."], **options: Any
    ) -> Any:
        # Any other shape is that of a part within a part, or of the tokens sent to one expert.
        if (groups := self._by_block[block]) is None or input.shape[:-1] != groups.places.shape:
            return forward(input, **options)
        distinct = input.flatten(0, 1).index_select(0, groups.firsts.to(input.device))
        [output] = forward(distinct[None], **options)
        return torch.embedding(output, groups.places.to(output.device))


def packed_labels(packing: Packing, sequences: Sequence[list[Key]]) -> Labels:
    nodes: dict[int, tuple[int, Key]] = {}
    for path, keys in zip(packing.paths, sequences, strict=True):
        nodes.update(zip(path, zip([PADDING, *path], keys, strict=False), strict=True))
    marks = {mark for _, key in nodes.values() for mark in key.marks}
    for block in sorted({0, *(mark.first_block for mark in marks)}):
        # The extra last place stands for what comes before a first token.
        labels, seen = [PADDING] * (packing.tokens.numel() + 1), dict[Hashable, int]()
        for slot, (parent, key) in nodes.items():
            acting = (mark for mark in key.marks if mark.first_block <= block)
            labels[slot] = seen.setdefault((labels[parent], key.token, *acting), slot)
        yield block, np.reshape(labels[:-1], packing.tokens.shape)


class Lineages:
    """The labels of rows that each grow by a token at a time."""

    def __init__(self, rows: Sequence[Row], n_layers: int) -> None:
        firsts = {edit: edit.first_block(n_layers) for row in rows for edit in row.edits}
        self._edits = {
            block: _numbered(tuple(e for e in row.edits if firsts[e] <= block) for row in rows)
            for block in sorted({0, *firsts.values()})
        }
        self._texts = _numbered((row.prompt, row.reply) for row in rows)

    def grown(self, rows: list[int], tokens: list[int]) -> Labels:
        """`rows` are places among those first given."""
        texts = self._texts[rows] = _numbered(zip(self._texts[rows], tokens, strict=True))
        return ((n, (own[rows] * len(rows) + texts)[:, None]) for n, own in self._edits.items())


def _numbered(values: Iterable[Hashable]) -> Int[ndarray, " value"]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])
