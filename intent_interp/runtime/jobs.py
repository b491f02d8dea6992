"""Takes a request through its batches: past saved work, and on after running out of memory."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from intent_interp.errors import ModelError
from intent_interp.journal import key_of, open_journal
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
        on_saved: Told how many rows were found finished.
    """

    questions: Sequence[Any]
    compute: Callable[[Batch], Sequence[Tensor]]
    deliver: Callable[[int, Tensor], None]
    on_saved: Callable[[int], Any]


def run(backend: Backend, request: Request, job: Job) -> None:
    pending = dict.fromkeys(range(len(request.rows)))
    journal = open_journal()
    keys = _keys(backend, request, job) if journal else []

    def finish(indices: Sequence[int], results: Sequence[Tensor]) -> None:
        for index, result in zip(indices, results, strict=True):
            job.deliver(index, result)
            pending.pop(index, None)

    if journal:
        places = defaultdict(list)
        for index, key in enumerate(keys):
            places[key].append(index)
        for key, result in journal.saved(places):
            finish(places[key], [result] * len(places[key]))
        job.on_saved(len(keys) - len(pending))
    with running(backend):
        while pending:
            for batch in batches(backend, request, list(pending)):
                if (results := _attempt(backend, job, batch)) is None:
                    halved = replace(request.limits, batch_size=len(batch.rows) // 2)
                    request = replace(request, limits=halved)
                    break
                if journal:
                    journal.save({keys[i]: r for i, r in zip(batch.indices, results, strict=True)})
                finish(batch.indices, results)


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


def _keys(backend: Backend, request: Request, job: Job) -> list[str]:
    if backend.has_user_hooks() or active_edits(backend):
        raise ModelError(
            "A run folder cannot be used while hooks or edits are active on the model. "
            "Remove them, or leave run_folder= out."
        )
    model = backend.fingerprint()
    edits = {edit: key_of(edit) for edit in {edit for row in request.rows for edit in row.edits}}
    return [
        key_of(model, row.prompt, row.reply, [edits[edit] for edit in row.edits], question)
        for row, question in zip(request.rows, job.questions, strict=True)
    ]
