"""Cuts sorted rows into batches that fit in memory."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psutil
import torch

from intent_interp import checks
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.packing import lane_width

# Past this many bytes, a larger batch is no faster on a CPU.
CPU_BUDGET = 4 * 2**30
# Nor is it past this many replies, and a stopped run loses the batch in hand.
CPU_REPLY_ROWS = 192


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


@dataclass(frozen=True)
class Footprint:
    """Estimates a batch's peak memory from the model's sizes, erring on the large side."""

    backend: Backend
    tree: bool
    n_cached: int
    new_tokens: int

    def bytes(self, n_rows: int, longest: int, n_tokens: int, n_logits: int) -> int:
        config = self.backend.hooked.cfg
        kv_heads = getattr(config, "n_key_value_heads", None) or config.n_heads
        cache = 2 * config.n_layers * kv_heads * config.d_head * self.backend.itemsize
        n_keys = self.n_cached + (lane_width(longest) if self.tree else longest)
        block = 3 * (config.d_mlp or 4 * config.d_model) + 8 * config.d_model
        working = 4 * n_tokens * (block + 3 * config.n_heads * n_keys)
        logits = 4 * n_logits * 4 * config.d_vocab
        if self.tree and self.n_cached:
            return working + logits + cache * (self.n_cached + n_tokens + n_rows * self.new_tokens)
        rows = cache * n_rows * (self.n_cached + longest + self.new_tokens)
        if self.n_cached:
            return working + logits + rows
        return logits + (max(working + cache * n_tokens, rows) if self.new_tokens else working)


def free_memory(device: torch.device) -> int:
    """Bytes. An Apple GPU shares the machine's memory."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    return psutil.virtual_memory().available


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
    default = min(free_memory(device) / 2, CPU_BUDGET if device.type == "cpu" else math.inf)
    budget = limits.memory_budget or default
    max_rows = CPU_REPLY_ROWS if device.type == "cpu" and footprint.new_tokens else len(sizes)
    full = _fill(sizes, footprint, budget, max_tokens, min(max_rows, limits.max_rows))
    # A small last batch would cost almost as much time as a full one.
    even = _fill(sizes, footprint, budget, max_tokens, math.ceil(len(sizes) / len(full)))
    return even if len(even) == len(full) else full


def _fill(
    sizes: Sequence[Size], footprint: Footprint, budget: float, max_tokens: float, max_rows: int
) -> list[slice]:
    starts = [0]
    longest = n_tokens = n_logits = 0
    for index, size in enumerate(sizes):
        n_rows, longest = index - starts[-1] + 1, max(longest, size.length)
        n_tokens, n_logits = n_tokens + size.length - size.shared, n_logits + size.n_logits
        needed = footprint.bytes(n_rows, longest, n_tokens, n_logits)
        # A repeat of the row before costs no pass, however long it is.
        is_full = size.length > size.shared and (n_tokens > max_tokens or needed > budget)
        is_full |= size.n_logits > 0 and needed > budget
        if n_rows > 1 and (n_rows > max_rows or is_full):
            starts.append(index)
            longest, n_tokens, n_logits = size.length, size.length, size.n_logits
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(sizes)], strict=True)]
