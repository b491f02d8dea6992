"""Takes a request through its batches: past saved work, and on after running out of memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from intent_interp.errors import ModelError
from intent_interp.journal import Journal, key_of, open_journal
from intent_interp.runtime.active import active_edits, running
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Request, batches
from intent_interp.runtime.memory import is_out_of_memory


@dataclass(frozen=True)
class Job:
    """What to compute for each row of a request.

    Attributes:
        questions: For each row, plain data that together with the row decides its result.
        compute: Gives a CPU tensor for each row of a batch.
        deliver: Takes a row's place in the request, and its result.
        on_saved: Told how many rows need no work.
    """

    questions: Sequence[Any]
    compute: Callable[[Batch], Sequence[Tensor]]
    deliver: Callable[[int, Tensor], None]
    on_saved: Callable[[int], Any]


def run(backend: Backend, request: Request, job: Job) -> None:
    journal = open_journal()
    keys = _keys(backend, request, job, journal) if journal else range(len(request.rows))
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
        job.on_saved(len(keys) - len(pending))
    with running(backend):
        while pending:
            for batch in batches(backend, request, [first for first, *_ in pending.values()]):
                if (results := _attempt(backend, job, batch)) is None:
                    halved = replace(request.limits, max_rows=len(batch.rows) // 2)
                    request = replace(request, limits=halved)
                    break
                work: dict[Any, Tensor] = {
                    keys[index]: each for index, each in zip(batch.indices, results, strict=True)
                }
                if journal:
                    journal.save(work)
                finish(work.items())


def _attempt(backend: Backend, job: Job, batch: Batch) -> Sequence[Tensor] | None:
    """`None` if memory ran out. Returning drops the traceback, and the tensors that it holds."""
    try:
        return job.compute(batch)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        if len(batch.rows) > 1:
            return None
        raise ModelError(
            f"{backend.name} ran out of memory on one prompt of {len(batch.rows[0].tokens)} "
            "tokens. Shorten it, free some memory, or load the model in half precision."
        ) from error


def _keys(backend: Backend, request: Request, job: Job, journal: Journal) -> list[str]:
    if backend.has_user_hooks() or active_edits(backend):
        raise ModelError(
            "A run folder cannot be used while hooks or edits are active on the model. "
            "Remove them, or leave run_folder= out."
        )
    if backend.hooked not in journal.fingerprints:
        journal.fingerprints[backend.hooked] = backend.fingerprint()
    model = journal.fingerprints[backend.hooked]
    edits = {edit: key_of(edit) for edit in {edit for row in request.rows for edit in row.edits}}
    return [
        key_of(model, row.prompt, row.reply, [edits[edit] for edit in row.edits], question)
        for row, question in zip(request.rows, job.questions, strict=True)
    ]
