"""Decides what a request's rows can share, and hands them out as packed batches."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any

from intent_interp.core import InputError
from intent_interp.runtime.active import active_edits, own_passes
from intent_interp.runtime.backend import Backend, Hook
from intent_interp.runtime.edit_plan import EditPlan
from intent_interp.runtime.edits import Row
from intent_interp.runtime.memory import Footprint, Limits, Size, cuts
from intent_interp.runtime.packing import (
    BRANCH_ROOM,
    LANE_WIDTH,
    Key,
    Packing,
    keys_of,
    pack,
    shared_lengths,
)
from intent_interp.runtime.twins import Twins, packed_labels

# A pass that keeps no cache is at full speed on a CPU by this many tokens.
CPU_PASS_TOKENS = 1536


@dataclass(frozen=True)
class Prefix:
    """The cache of a row's tokens, kept between calls.

    It saves time and never changes an answer: it is ignored unless every row of a request opens
    with the same tokens under the same edits.
    """

    row: Row
    cache: Any


@dataclass(frozen=True)
class Request:
    """Rows, and what will be done with them. `first_read` is the earliest position read.

    A pass that `keeps_states` holds those of every block, for a backward pass.
    """

    rows: Sequence[Row]
    limits: Limits
    prefix: Prefix | None = None
    first_read: float = math.inf
    new_tokens: int = 0
    reads_logits: bool = False
    allows_trees: bool = True
    keeps_states: bool = False


@dataclass(frozen=True)
class Batch:
    """`indices` are the rows' places in the request. `plan` and `twins` are aimed at `packing`."""

    indices: list[int]
    rows: list[Row]
    packing: Packing
    plan: EditPlan
    twins: Twins
    prefix: Prefix | None
    holds_back_last_token: bool

    @contextmanager
    def running(self, backend: Backend, *readers: tuple[str, Hook]) -> Iterator[None]:
        with self.twins.computed_once(), backend.running_with([*self.plan.hooks, *readers]):
            yield

    def new_cache(self, backend: Backend) -> Any:
        return backend.new_cache(self.packing, self.prefix.cache if self.prefix else None)


def check_rows(backend: Backend, rows: Sequence[Row], new_tokens: int = 0) -> None:
    for edit in {edit for row in rows for edit in row.edits}:
        backend.check(edit)
    if too_long := {row.name: row for row in rows if len(row.tokens) + new_tokens > backend.n_ctx}:
        first, *others = too_long.values()
        reply = f", plus {new_tokens} to generate," if new_tokens else ","
        raise InputError(
            f"{first.name}, at {len(first.tokens)} tokens{reply} is longer than the context of "
            f"{backend.name}, which is {backend.n_ctx} tokens. Shorten it"
            + (f" and the {len(others)} more like it." if others else ".")
        )


def batches(backend: Backend, request: Request, wanted: Sequence[int]) -> Iterator[Batch]:
    """Batches of the `wanted` rows, each row under the active edits and then its own."""
    # Longrope picks its frequencies for a whole pass, by the longest sequence in it.
    for is_long in (False, True):
        alike = [i for i in wanted if backend.is_long(len(request.rows[i].tokens)) == is_long]
        fits = request.prefix and backend.is_long(len(request.prefix.row.tokens)) == is_long
        if alike:
            yield from _batches(backend, request if fits else replace(request, prefix=None), alike)


def _batches(backend: Backend, request: Request, wanted: Sequence[int]) -> Iterator[Batch]:
    new_tokens, active = request.new_tokens, active_edits(backend)
    rows = [replace(request.rows[i], edits=active + request.rows[i].edits) for i in wanted]
    request = replace(request, rows=rows)
    # A user's hook may index by position, so it must see whole prompts, one to a lane.
    shares = not backend.user_hooks()
    prefix, sequences = _after_prefix(request, request.prefix if shares else None, backend.n_layers)
    n_cached = len(prefix.row.tokens) if prefix else 0
    # After a prefix, replies are decoded in the tree too, so they must fit a window as well.
    reach = max(len(row.tokens) for row in rows) + (new_tokens if prefix else 0)
    tree = shares and request.allows_trees and backend.packs_trees(reach)
    # Conditions that differ from the last prompt token on are exact repeats before it.
    holds_back = shares and not tree and new_tokens > 0 and min(map(len, sequences)) > 1
    holds_back &= not backend.is_long(len(rows[0].tokens))
    if holds_back:
        sequences = [keys[:-1] for keys in sequences]
    footprint = Footprint(backend, tree, n_cached, new_tokens, request.keeps_states)
    for run in _runs(rows, sequences, footprint):
        for indices in _cut(run, sequences, request, footprint):
            members, keys = [rows[i] for i in indices], [sequences[i] for i in indices]
            packing = pack(keys, tree=tree, device=backend.device, n_cached=n_cached)
            plan = EditPlan(backend, members, max(len(row.tokens) for row in members) + new_tokens)
            plan.aim(packing.owners, packing.positions)
            twins = Twins(backend, shares=shares and len(members) > 1)
            twins.aim(packed_labels(packing, keys))
            places = [wanted[i] for i in indices]
            yield Batch(places, members, packing, plan, twins, prefix, holds_back)


def cache_prefix(backend: Backend, request: Request) -> Prefix | None:
    """The cache of the request's one row, unless a hook or edit is in it that may soon be gone."""
    if backend.user_hooks() or active_edits(backend):
        return None
    check_rows(backend, request.rows)
    with own_passes(backend, request.limits.memory_budget):
        [batch] = batches(backend, replace(request, allows_trees=False), [0])
        cache = batch.new_cache(backend)
        with batch.running(backend):
            backend.prefill(batch.packing, cache, stop_at_layer=backend.n_layers)
    return Prefix(batch.rows[0], cache)


def _after_prefix(
    request: Request, prefix: Prefix | None, n_layers: int
) -> tuple[Prefix | None, list[list[Key]]]:
    """The prefix, if it serves every row, and the keys that are left to run."""
    if prefix is None:
        return None, keys_of(request.rows, n_layers)
    cached, *sequences = keys_of([prefix.row, *request.rows], n_layers)
    end = len(cached)
    opens_all = all(len(keys) > end and keys[:end] == cached for keys in sequences)
    if opens_all and end <= request.first_read:
        return prefix, [keys[end:] for keys in sequences]
    return None, sequences


def _runs(rows: list[Row], sequences: list[list[Key]], footprint: Footprint) -> list[list[int]]:
    """Rows that may be batched together, sorted so that neighbours share the most."""
    # Rows under one edit share their opening, and rows of one prompt the layers under their edits.
    # A few prompts at a time under each edit in turn get both.
    prompts = sorted({row.prompt for row in rows})
    shared = shared_lengths(prompts, tree=True)
    unshared = [len(prompt) - n for prompt, n in zip(prompts[1:], shared[1:], strict=True)]
    tiles = dict(zip(prompts, (n // BRANCH_ROOM for n in accumulate([0, *unshared])), strict=True))
    order = sorted(range(len(rows)), key=lambda i: (tiles[rows[i].prompt], sequences[i]))
    if footprint.tree:
        return [order]
    order.sort(key=lambda i: len(sequences[i]))
    if not footprint.n_cached:
        return [order]
    # Padding after a prefix would corrupt a sliding window or a recurrent state.
    return [list(run) for _, run in groupby(order, key=lambda i: len(sequences[i]))]


def _cut(
    run: list[int], sequences: list[list[Key]], request: Request, footprint: Footprint
) -> list[list[int]]:
    shared = shared_lengths([sequences[i] for i in run], tree=footprint.tree)
    sizes = [
        Size(len(sequences[i]), reused, request.reads_logits * (1 + len(request.rows[i].reply)))
        for i, reused in zip(run, shared, strict=True)
    ]
    max_tokens = math.inf
    if footprint.tree and footprint.n_cached:
        max_tokens = LANE_WIDTH
    elif footprint.backend.device.type == "cpu" and not request.new_tokens:
        max_tokens = CPU_PASS_TOKENS
    return [run[cut] for cut in cuts(sizes, footprint, request.limits, max_tokens)]
