"""Cache layers for decoding, which take memory only for what unfinished rows have produced."""

from functools import cache
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from intent_interp.runtime.memory import CACHE_GROWTH

# Rows that share prompts are laid out as a rectangle, which may have this many places for each.
MAX_PLACES_A_ROW = 3


class GrowingLayer(DynamicLayer):
    keys: Any
    values: Any

    def __init__(self, states: Float[Tensor, "2 row head position d"]) -> None:
        super().__init__()
        self.lazy_initialization(*states)
        self._store, self._length = states, states.shape[3]
        self._show()

    def update(
        self,
        keys: Float[Tensor, "row head new d"],
        values: Float[Tensor, "row head new d"],
        *args: Any,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        old, new = slice(self._length), slice(self._length, self._length + keys.shape[2])
        if new.stop > self._store.shape[3]:
            larger = keys.new_empty(2, *keys.shape[:2], new.stop + CACHE_GROWTH, keys.shape[3])
            larger[:, :, :, old] = self._store[:, :, :, old]
            self._store = larger
        self._store[0, :, :, new], self._store[1, :, :, new] = keys, values
        self._length = new.stop
        self._show()
        return self.keys, self.values

    def shrink(self, n_rows: int, gaps: Int[Tensor, " move"], movers: Int[Tensor, " move"]) -> None:
        """In place, copying only the rows that move."""
        self._store[:, gaps] = self._store[:, movers]
        self._store = self._store[:, :n_rows]
        self._show()

    def _show(self) -> None:
        self.keys, self.values = self._store[:, :, :, : self._length]


class Forks:
    """Where each row stands among those that share its trunk: its prompt, but for the last token.

    Attributes:
        places: For each row, its trunk and its number among that trunk's rows.
        rows: For each trunk, its rows, padded with its first.
    """

    def __init__(self, trunks: list[int]) -> None:
        self._arrange(trunks, max(trunks) + 1)

    @classmethod
    def of(cls, paths: list[list[int]]) -> "Forks | None":
        """`None` where sharing would not pay."""
        numbers: dict[tuple[int, ...], int] = {}
        forks = cls([numbers.setdefault(tuple(path[:-1]), len(numbers)) for path in paths])
        is_even = forks.rows.numel() <= MAX_PLACES_A_ROW * len(paths)
        return forks if is_even and len(numbers) <= len(paths) / 2 and () not in numbers else None

    def keep(self, rows: list[int]) -> list[int] | None:
        """The trunks to keep, once half have no row left. Dropping any means copying the rest."""
        trunks = [self._trunks[row] for row in rows]
        if len(live := sorted(set(trunks))) > len(self.rows) / 2:
            self._arrange(trunks, len(self.rows))
            return None
        self._arrange([live.index(trunk) for trunk in trunks], len(live))
        return live

    def _arrange(self, trunks: list[int], n_trunks: int) -> None:
        members: list[list[int]] = [[] for _ in range(n_trunks)]
        places = []
        for row, trunk in enumerate(trunks):
            places.append((trunk, len(members[trunk])))
            members[trunk].append(row)
        width = max(map(len, members))
        padded = [(own + width * (own[:1] or [0]))[:width] for own in members]
        self._trunks = trunks
        self.rows = torch.tensor(padded)
        self.places = torch.tensor(places).T


class ForkedLayer(GrowingLayer):
    """Holds each trunk once. Only our own attention can read it, and gets it in place of keys."""

    def __init__(
        self,
        trunks: Float[Tensor, "2 trunk head shared d"],
        tips: Float[Tensor, "2 row head 1 d"],
        forks: Forks,
    ) -> None:
        super().__init__(tips)
        self.trunks, self.forks = trunks, forks

    def update(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        super().update(*args, **kwargs)
        return self, None

    def get_seq_length(self) -> int:
        return self.trunks.shape[3] + self._length


def keep_rows(layers: list[Any], rows: Int[Tensor, " row"]) -> None:
    """`rows` is on the CPU."""
    gaps = torch.where(rows != torch.arange(len(rows)))[0]
    # Sent once to each device, not once for each layer.
    on = cache(lambda device: (rows.to(device), gaps.to(device), rows[gaps].to(device)))
    live_trunks = cache(lambda forks: forks.keep(rows.tolist()))
    for layer in layers:
        if isinstance(layer, ForkedLayer) and (live := live_trunks(layer.forks)) is not None:
            layer.trunks = layer.trunks[:, live]
        if isinstance(layer, GrowingLayer):
            layer.shrink(len(rows), *on(layer.device)[1:])
        else:
            layer.reorder_cache(on(getattr(layer, "device", None) or rows.device)[0])
