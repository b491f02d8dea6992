"""Cuts sorted rows into batches that fit in memory."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch

from intent_interp.core import checks
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.devices import free_memory
from intent_interp.runtime.packing import lane_width

# Past this many bytes, a larger batch is no faster on a CPU.
CPU_BUDGET = 4 * 2**30
# Nor is it past this many replies, and a stopped run loses the batch in hand.
CPU_REPLY_ROWS = 192
# Tokens of room that a row's cache gains at a time.
CACHE_GROWTH = 16


@dataclass(frozen=True)
class Limits:
    """A batch holds `batch_size` rows if that is given, else what fits in `memory_budget` bytes.

    Either way, it holds no more than `max_rows`.
    """

    batch_size: int | None = None
    memory_budget: int | None = None
    max_rows: int = sys.maxsize


class Size(NamedTuple):
    """A row's tokens to run, how many of them the row before it shares, and its logits to read."""

    length: int
    shared: int
    n_logits: int


class Load(NamedTuple):
    """A batch as it fills. `n_tokens` counts each shared token once, and no padding."""

    n_rows: int = 0
    longest: int = 0
    n_tokens: int = 0
    n_logits: int = 0
    n_lanes: int = 0
    last_lane: int = 0

    def adding(self, size: Size, capacity: float) -> "Load":
        """A row joins the last lane if it fits, as in `pack`."""
        new = size.length - (size.shared if self.n_rows else 0)
        joins = self.n_rows > 0 and (new == 0 or self.last_lane + new <= capacity)
        return Load(
            n_rows=self.n_rows + 1,
            longest=max(self.longest, size.length),
            n_tokens=self.n_tokens + new,
            n_logits=self.n_logits + size.n_logits,
            n_lanes=self.n_lanes + (not joins),
            last_lane=self.last_lane + new if joins else size.length,
        )


@dataclass(frozen=True)
class Footprint:
    """Estimates a batch's peak memory from the model's sizes, erring on the large side."""

    backend: Backend
    tree: bool
    n_cached: int
    new_tokens: int
    keeps_states: bool = False

    def capacity(self, longest: int) -> float:
        """The slots that rows may fill in one lane."""
        return 0 if not self.tree else math.inf if self.n_cached else lane_width(longest)

    def bytes(self, load: Load) -> int:
        config, n_rows, longest = self.backend.hooked.cfg, load.n_rows, load.longest
        # Every lane is padded to the widest.
        widest = lane_width(longest) if self.tree else longest
        width = load.last_lane if load.n_lanes == 1 else widest
        n_tokens, n_keys = load.n_lanes * width, self.n_cached + width
        kv_heads = getattr(config, "n_key_value_heads", None) or config.n_heads
        cache = 2 * config.n_layers * kv_heads * config.d_head * self._itemsize
        block = 3 * (config.d_mlp or 4 * config.d_model) + 8 * config.d_model
        working = 4 * n_tokens * (block + 3 * config.n_heads * n_keys)
        working *= 2 * config.n_layers if self.keeps_states else 1
        logits = 4 * load.n_logits * 4 * config.d_vocab
        if self.tree and self.n_cached:
            return working + logits + cache * (self.n_cached + n_tokens + n_rows * self.new_tokens)
        room = self.new_tokens and self.new_tokens + CACHE_GROWTH
        rows = cache * n_rows * (self.n_cached + longest + room)
        if self.n_cached:
            return working + logits + rows
        return logits + (max(working + cache * n_tokens, rows) if self.new_tokens else working)

    @cached_property
    def _itemsize(self) -> int:
        return self.backend.dtype.itemsize


def default_budget(device: torch.device) -> int:
    half = free_memory(device) // 2
    return min(half, CPU_BUDGET) if device.type == "cpu" else half


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has a class for it. The CPU and MPS allocators say so in a `RuntimeError`."""
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in str(error) for sign in signs
    )


def cuts(
    sizes: Sequence[Size], footprint: Footprint, limits: Limits, max_tokens: float
) -> list[slice]:
    if limits.batch_size is not None:
        n_rows = min(checks.integer(limits.batch_size, "batch_size", at_least=1), limits.max_rows)
        return [slice(start, start + n_rows) for start in range(0, len(sizes), n_rows)]
    device = footprint.backend.device
    budget = limits.memory_budget or min(map(default_budget, footprint.backend.devices))
    max_rows = CPU_REPLY_ROWS if device.type == "cpu" and footprint.new_tokens else len(sizes)
    full = _fill(sizes, footprint, budget, max_tokens, min(max_rows, limits.max_rows))
    # A small last batch would cost almost as much time as a full one.
    even = _fill(sizes, footprint, budget, max_tokens, math.ceil(len(sizes) / len(full)))
    return even if len(even) == len(full) else full


def _fill(
    sizes: Sequence[Size], footprint: Footprint, budget: float, max_tokens: float, max_rows: int
) -> list[slice]:
    starts, load = [0], Load()
    for index, size in enumerate(sizes):
        load = load.adding(size, footprint.capacity(max(load.longest, size.length)))
        is_over = footprint.bytes(load) > budget
        # A repeat of the row before costs no pass, however long it is.
        is_full = size.length > size.shared and (load.n_tokens > max_tokens or is_over)
        is_full |= size.n_logits > 0 and is_over
        if load.n_rows > 1 and (load.n_rows > max_rows or is_full):
            starts.append(index)
            load = Load().adding(size, 0)
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(sizes)], strict=True)]
