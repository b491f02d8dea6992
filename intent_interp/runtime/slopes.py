"""The first-order effects of many edits on a reply's log-probability, from one backward pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import ModelError, progress_bar
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Request
from intent_interp.runtime.cpu_matmul import make_room
from intent_interp.runtime.edit_plan import Activation, EditPlan
from intent_interp.runtime.edits import Edit
from intent_interp.runtime.jobs import Advance, Job, run
from intent_interp.runtime.journal import key_of
from intent_interp.runtime.memory import is_out_of_memory
from intent_interp.runtime.reading import require_finite


def log_prob_slopes(
    backend: Backend, request: Request, edits: Sequence[Edit]
) -> Float[Tensor, "row edit"]:
    # One row at a time, as a backward pass keeps the states of every layer.
    request = replace(request, limits=replace(request.limits, batch_size=1), reads_logits=True)
    edits = [edit.detached() for edit in edits]
    found = torch.empty(len(request.rows), len(edits))
    questions = [["slopes", key_of(edits)]] * len(found)
    with progress_bar(len(found), "Slopes by layer", "text") as bar:
        job = Job(questions, partial(_slopes, edits), found.__setitem__, bar.update)
        run(backend, request, job)
    return found


def _slopes(
    edits: Sequence[Edit], backend: Backend, batch: Batch, advance: Advance
) -> list[Float[Tensor, " edit"]]:
    [row], packing = batch.rows, batch.packing
    # Those of a long reply can take half as much memory as the weights.
    make_room(sum(weights.nbytes for weights in backend.network.parameters()) / 2)
    with backend.differentiating():
        # Each edit is let in through a gate that stands at 0, so the pass itself is unedited.
        gates = torch.zeros(len(edits), requires_grad=True)
        hooks = []
        for gate, edit in zip(gates, edits, strict=True):
            plan = EditPlan(backend, [replace(row, edits=(edit,))], len(row.tokens))
            plan.aim(packing.owners, packing.positions)
            point = backend.hook_name(edit.site, edit.layer)
            hooks.append((point, partial(_gated, gate, plan, point)))
        slots = torch.tensor(packing.slots(0, range(len(row.prompt) - 1, len(row.tokens) - 1)))
        try:
            with backend.attached([*batch.plan.hooks, *hooks]), backend.unembedding_only(slots):
                logits = backend.prefill(packing)[0]
            total = logits.float().log_softmax(dim=-1)[range(len(slots)), list(row.reply)].sum()
            [slopes] = torch.autograd.grad(total, gates)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise ModelError(f"{backend.name} has no backward pass: {error}") from error
    require_finite(slopes, backend)
    advance(1)
    return [slopes]


def _gated(gate: Float[Tensor, ""], plan: EditPlan, point: str, state: Activation) -> Activation:
    change = plan.apply(point, state.detach()) - state.detach()
    return state + gate.to(state.device, state.dtype) * change
