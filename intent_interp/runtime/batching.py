"""Sorts rows so that neighbours share prefixes, and cuts them into batches that fit in memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import psutil
import torch

from intent_interp import checks
from intent_interp.errors import InputError
from intent_interp.runtime.active import active_edits
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.edit_plan import EditPlan
from intent_interp.runtime.edits import Row
from intent_interp.runtime.packing import Key, Packing, keys_of, lane_width, pack, shared_lengths

# Past this, a larger batch is no faster on a CPU.
CPU_BUDGET = 4 * 2**30
# A pass that keeps no cache is at full speed on a CPU by this many tokens.
CPU_PASS_TOKENS = 1536


@dataclass(frozen=True)
class Limits:
    """A batch holds `batch_size` rows if that is given, else what fits in `memory_budget` bytes."""

    batch_size: int | None = None
    memory_budget: int | None = None


@dataclass(frozen=True)
class Batch:
    """`indices` are the rows' places in the request. `plan` is aimed at `packing`."""

    indices: list[int]
    rows: list[Row]
    packing: Packing
    plan: EditPlan
    holds_back_last_token: bool


def free_memory(device: torch.device) -> int:
    """Bytes. An Apple GPU shares the machine's memory."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    return psutil.virtual_memory().available


def check_rows(backend: Backend, rows: Sequence[Row], new_tokens: int = 0) -> None:
    for edit in {edit for row in rows for edit in row.edits}:
        backend.check(edit)
    longest = max(len(row.tokens) for row in rows)
    if longest + new_tokens > backend.n_ctx:
        reply = f", plus {new_tokens} to generate," if new_tokens else ""
        raise InputError(
            f"A prompt of {longest} tokens{reply} is longer than the context of {backend.name}, "
            f"which is {backend.n_ctx} tokens. Shorten it."
        )


def batches(
    backend: Backend,
    rows: Sequence[Row],
    limits: Limits,
    *,
    new_tokens: int = 0,
    reads_logits: bool = False,
) -> Iterator[Batch]:
    """Batches of `rows`, each row under the active edits and then its own."""
    check_rows(backend, rows, new_tokens)
    active = active_edits(backend)
    rows = [replace(row, edits=active + row.edits) for row in rows]
    sequences = keys_of(rows)
    # A user's hook may index by position, so it must see whole prompts, one to a lane.
    shares = not backend.has_user_hooks()
    tree = shares and backend.packs_trees(max(map(len, sequences)))
    # Conditions that differ from the last prompt token on are exact repeats before it.
    holds_back = shares and not tree and new_tokens > 0 and min(map(len, sequences)) > 1
    if holds_back:
        sequences = [keys[:-1] for keys in sequences]
    order = sorted(range(len(rows)), key=lambda i: (0 if tree else len(sequences[i]), sequences[i]))
    sizer = _Sizer(backend, limits, tree, new_tokens, reads_logits)
    for cut in sizer.cuts([sequences[i] for i in order], [len(rows[i].reply) for i in order]):
        indices = order[cut]
        members = [rows[i] for i in indices]
        packing = pack([sequences[i] for i in indices], tree=tree, device=backend.device)
        plan = EditPlan(backend, members, max(len(row.tokens) for row in members) + new_tokens)
        plan.aim(packing.owners, packing.positions)
        yield Batch(indices, members, packing, plan, holds_back)


class _Sizer:
    """Estimates a batch's peak memory from the model's sizes, erring on the large side."""

    def __init__(
        self, backend: Backend, limits: Limits, tree: bool, new_tokens: int, reads_logits: bool
    ) -> None:
        self._tree, self._new_tokens, self._reads_logits = tree, new_tokens, reads_logits
        config, item = backend.hooked.cfg, backend.dtype.itemsize
        kv_heads = getattr(config, "n_key_value_heads", None) or config.n_heads
        cache = 2 * config.n_layers * kv_heads * config.d_head * item
        self._cache_per_token = cache if new_tokens else 0
        self._block_per_token = (3 * (config.d_mlp or 4 * config.d_model) + 8 * config.d_model) * 4
        self._attention_per_pair = 3 * config.n_heads * 4
        self._logits_per_token = 4 * config.d_vocab * 4
        self._max_rows, self._max_tokens, self._budget = math.inf, math.inf, math.inf
        on_cpu = backend.device.type == "cpu"
        if limits.batch_size is not None:
            self._max_rows = checks.integer(limits.batch_size, "batch_size", at_least=1)
        else:
            self._max_tokens = CPU_PASS_TOKENS if on_cpu and not new_tokens else math.inf
            default = min(free_memory(backend.device) / 2, CPU_BUDGET if on_cpu else math.inf)
            self._budget = limits.memory_budget or default

    def cuts(self, sequences: list[list[Key]], reply_lengths: list[int]) -> list[slice]:
        shared = shared_lengths(sequences, tree=self._tree)
        sizes = list(zip(map(len, sequences), shared, reply_lengths, strict=True))
        cuts = self._fill(sizes, self._max_rows)
        if self._max_rows < math.inf:
            return cuts
        # A small last batch would cost almost as much time as a full one.
        evened = self._fill(sizes, math.ceil(len(sizes) / len(cuts)))
        return evened if len(evened) == len(cuts) else cuts

    def _fill(self, sizes: list[tuple[int, int, int]], max_rows: float) -> list[slice]:
        starts = [0]
        longest = tokens = logits = 0
        for index, (length, shared, reply_length) in enumerate(sizes):
            n_rows = index - starts[-1] + 1
            longest, tokens = max(longest, length), tokens + length - shared
            logits += 1 + reply_length
            fits = n_rows <= max_rows and tokens <= self._max_tokens
            if n_rows > 1 and not (
                fits and self._bytes(n_rows, longest, tokens, logits) <= self._budget
            ):
                starts.append(index)
                longest, tokens, logits = length, length, 1 + reply_length
        return [slice(*ends) for ends in zip(starts, [*starts[1:], len(sizes)], strict=True)]

    def _bytes(self, n_rows: int, longest: int, tokens: int, logits: int) -> int:
        width = lane_width(longest) if self._tree else longest
        per_token = self._block_per_token + self._attention_per_pair * width + self._cache_per_token
        decoding = n_rows * (longest + self._new_tokens) * self._cache_per_token
        return max(tokens * per_token, decoding) + (
            logits * self._logits_per_token if self._reads_logits else 0
        )
