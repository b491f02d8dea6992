"""Takes a request through its batches: past saved work, here or on a cluster's workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from intent_interp.core import ModelError
from intent_interp.runtime.active import active_edits, own_passes
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Request, batches, cache_prefix, check_rows
from intent_interp.runtime.cluster import Cluster, open_cluster
from intent_interp.runtime.cpu_matmul import make_room
from intent_interp.runtime.edits import Row
from intent_interp.runtime.journal import RunFolder, key_of, open_journal
from intent_interp.runtime.memory import CPU_REPLY_ROWS, is_out_of_memory
from intent_interp.runtime.replicas import Replica

Advance = Callable[[int], Any]
Compute = Callable[[Backend, Batch, Advance], Sequence[Tensor]]
# By the row's place in the request.
Results = dict[int, Tensor]


@dataclass(frozen=True)
class Job:
    """What to compute for each row of a request.

    Attributes:
        questions: For each row, plain data that together with the row decides its result.
        compute: Gives a CPU tensor for each row of a batch. It may be sent to a worker, so it must
            hold no model.
        deliver: Takes a row's place in the request, and its result.
        advance: Moves the progress bar, on which a row takes `steps`.
    """

    questions: Sequence[Any]
    compute: Compute
    deliver: Callable[[int, Tensor], None]
    advance: Advance
    steps: int = 1


def run(backend: Backend, request: Request, job: Job) -> None:
    journal, cluster = open_journal(), open_cluster()
    if journal and backend.user_hooks():
        # No hash can tell what a hook does.
        if isinstance(journal, RunFolder):
            raise ModelError(
                "A run folder cannot be used while you have hooks on the model. Remove them, or "
                "leave run_folder= out."
            )
        journal = None
    keys = _keys(backend, request, job) if journal else range(len(request.rows))
    # Repeats get one result, so that a resumed run equals the first to the last bit.
    pending: dict[Any, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        pending[key].append(index)

    def finish(work: Iterable[tuple[Any, Tensor]]) -> None:
        for key, result in work:
            for index in pending.pop(key):
                job.deliver(index, result)

    if journal:
        finish(journal.saved(list(pending)))
        job.advance((len(keys) - len(pending)) * job.steps)
    wanted = [first for first, *_ in pending.values()]
    if not wanted:
        return
    check_rows(backend, request.rows, request.new_tokens)
    if cluster:
        finished = _on_workers(cluster, backend, request, wanted, job)
    else:
        finished = _here(backend, request, wanted, job.compute, job.advance)
    setting = backend.inference() if cluster else own_passes(backend, request.limits.memory_budget)
    with setting:
        for results in finished:
            work: dict[Any, Tensor] = {keys[index]: each for index, each in results.items()}
            if journal:
                journal.save(work)
            finish(work.items())


def _here(
    backend: Backend, request: Request, wanted: list[int], compute: Compute, advance: Advance
) -> Iterator[Results]:
    """Batch by batch, in smaller ones after running out of memory."""
    left = dict.fromkeys(wanted)
    while left:
        for batch in batches(backend, request, list(left)):
            if (results := _attempt(backend, compute, batch, advance)) is None:
                halved = replace(request.limits, max_rows=len(batch.rows) // 2)
                request = replace(request, limits=halved)
                break
            for index in batch.indices:
                del left[index]
            yield dict(zip(batch.indices, results, strict=True))


def _on_workers(
    cluster: Cluster, backend: Backend, request: Request, wanted: list[int], job: Job
) -> Iterator[Results]:
    active, prefix = active_edits(backend), request.prefix.row if request.prefix else None
    rows = [replace(row, edits=active + row.edits) for row in request.rows]
    # A prompt's conditions stay together where they can, as they share its prefill.
    order = sorted(wanted, key=lambda index: rows[index].prompt)
    n_shards = cluster.workers * math.ceil(len(order) / (cluster.workers * CPU_REPLY_ROWS))
    shards = [each.tolist() for each in np.array_split(order, min(n_shards, len(order)))]
    replica = Replica.of(backend, cluster.placement)
    task = partial(_shard, replica, replace(request, rows=rows, prefix=None), prefix, job.compute)
    for _, results in cluster._map(task, shards):
        job.advance(len(results) * job.steps)
        yield results


def _shard(
    replica: Replica, request: Request, prefix: Row | None, compute: Compute, wanted: list[int]
) -> Results:
    backend = replica.backend()
    if prefix is not None:
        request = replace(request, prefix=cache_prefix(backend, Request([prefix], request.limits)))
    with own_passes(backend, request.limits.memory_budget):
        finished = list(_here(backend, request, wanted, compute, lambda _: None))
    # A view would carry its whole batch with it.
    return {index: each.clone() for results in finished for index, each in results.items()}


def _attempt(
    backend: Backend, compute: Compute, batch: Batch, advance: Advance
) -> Sequence[Tensor] | None:
    """`None` if memory ran out. Returning drops the traceback, and the tensors that it holds."""
    try:
        return compute(backend, batch, advance)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        make_room()
        if len(batch.rows) > 1:
            return None
        raise ModelError(
            f"{backend.name} ran out of memory on one prompt of {len(batch.rows[0].tokens)} "
            "tokens. Shorten it, free some memory, or load the model in half precision."
        ) from error


def _keys(backend: Backend, request: Request, job: Job) -> list[str]:
    setting = backend.fingerprint(), key_of(active_edits(backend))
    edits = {edit: key_of(edit) for edit in {edit for row in request.rows for edit in row.edits}}
    return [
        key_of(*setting, row.prompt, row.reply, [edits[edit] for edit in row.edits], question)
        for row, question in zip(request.rows, job.questions, strict=True)
    ]
