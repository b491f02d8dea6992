"""The first-order effects of many changes on given replies, from one backward pass a prompt."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor

from intent_interp.core import ModelError, progress_bar
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Request, batches, check_rows
from intent_interp.runtime.cpu_matmul import make_room
from intent_interp.runtime.edit_plan import Activation, EditPlan
from intent_interp.runtime.edits import Edit, Row
from intent_interp.runtime.jobs import Advance, Job, run
from intent_interp.runtime.journal import key_of, remembered
from intent_interp.runtime.memory import Limits, is_out_of_memory
from intent_interp.runtime.reading import require_finite, summed_log_probs
from intent_interp.runtime.states import Place, States, by_place

# One prompt with each of its wanted replies, and with each of its unwanted ones.
Rivals = tuple[Sequence[Row], Sequence[Row]]


def log_prob_slopes(
    backend: Backend, request: Request, edits: Sequence[Edit]
) -> Float[Tensor, "row edit"]:
    edits = [edit.detached() for edit in edits]
    found = torch.empty(len(request.rows), len(edits))
    questions = [["slopes", key_of(edits)]] * len(found)
    with progress_bar(len(found), "Slopes by layer", "text") as bar:
        job = Job(questions, partial(_slopes, edits), found.__setitem__, bar.update)
        run(backend, _one_at_a_time(request), job)
    return found


def edit_gradients(
    backend: Backend, request: Request, edits: Sequence[Edit]
) -> Float[Tensor, "edit d"]:
    """On this process's model, whatever cluster is open: each step of training needs the last."""
    check_rows(backend, request.rows)
    compute = partial(_edit_gradients, backend, request, edits)
    if backend.user_hooks():  # No hash can tell what a hook does.
        return compute()
    return remembered(compute, "edit gradients", backend.fingerprint(), request.rows, edits)


def odds_gradients(
    backend: Backend, rivals: Sequence[Rivals], places: Sequence[Place]
) -> list[States]:
    """Of the wanted replies' log-odds, by the activation of each prompt token."""
    request = Request([Row(wanted[0].prompt) for wanted, _ in rivals], Limits())
    questions = [["odds gradients", [[r.reply for r in side] for side in own]] for own in rivals]
    compute = partial(_odds_gradients, rivals, places)
    return by_place(backend, _one_at_a_time(request), places, questions, compute, "Gradients")


@contextmanager
def backward_pass(backend: Backend) -> Iterator[None]:
    # The states of a long text can take half as much memory as the weights.
    make_room(sum(weights.nbytes for weights in backend.network.parameters()) / 2)
    try:
        with backend.differentiating():
            yield
    except RuntimeError as error:
        if is_out_of_memory(error) or isinstance(error, ModelError):
            raise
        raise ModelError(f"{backend.name} has no backward pass: {error}") from error


def _one_at_a_time(request: Request) -> Request:
    """A backward pass keeps the states of every layer."""
    return replace(request, limits=replace(request.limits, batch_size=1), reads_logits=True)


def _slopes(
    edits: Sequence[Edit], backend: Backend, batch: Batch, advance: Advance
) -> list[Float[Tensor, " edit"]]:
    [row], packing = batch.rows, batch.packing
    with backward_pass(backend):
        # Each edit is let in through a gate that stands at 0, so the pass itself is unedited.
        gates = torch.zeros(len(edits), requires_grad=True)
        hooks = []
        for gate, edit in zip(gates, edits, strict=True):
            plan = EditPlan(backend, [replace(row, edits=(edit,))], len(row.tokens))
            plan.aim(packing.owners, packing.positions)
            point = backend.hook_name(edit.site, edit.layer)
            hooks.append((point, partial(_gated, gate, plan, point)))
        with backend.attached([*batch.plan.hooks, *hooks]):
            [total] = summed_log_probs(backend, batch, [(0, row)])
        [slopes] = torch.autograd.grad(total, gates)
    require_finite(slopes, backend)
    advance(1)
    return [slopes]


def _gated(gate: Float[Tensor, ""], plan: EditPlan, point: str, state: Activation) -> Activation:
    change = plan.apply(point, state.detach()) - state.detach()
    return state + gate.to(state.device, state.dtype) * change


def _edit_gradients(
    backend: Backend, request: Request, edits: Sequence[Edit]
) -> Float[Tensor, "edit d"]:
    with backward_pass(backend):
        leaves = [edit.values.clone().requires_grad_() for edit in edits]
        tracked = {
            each: replace(each, values=leaf) for each, leaf in zip(edits, leaves, strict=True)
        }
        rows = [
            replace(row, edits=tuple(tracked[each] for each in row.edits)) for row in request.rows
        ]
        request = replace(request, rows=rows, reads_logits=True, keeps_states=True)
        found = torch.zeros(len(edits), backend.d_model)
        for batch in batches(backend, request, range(len(rows))):
            with backend.running_with(batch.plan.hooks):
                total = summed_log_probs(backend, batch, list(enumerate(batch.rows))).sum()
            found += torch.stack(torch.autograd.grad(total, leaves, materialize_grads=True))
    require_finite(found, backend)
    return found


def _odds_gradients(
    rivals: Sequence[Rivals],
    places: Sequence[Place],
    backend: Backend,
    batch: Batch,
    advance: Advance,
) -> list[Float[Tensor, "position width"]]:
    wanted, unwanted = rivals[batch.indices[0]]
    rows, length = [*wanted, *unwanted], len(wanted[0].prompt)
    with backward_pass(backend):
        # The extra last position takes what falls on replies and on padding.
        nudges = [
            torch.zeros(length + 1, *backend.shape(place.site), requires_grad=True)
            for place in places
        ]
        totals = torch.zeros(len(rows))
        for own in batches(backend, Request(rows, Limits()), range(len(rows))):
            positions = own.packing.positions.cpu().clamp(max=length)
            hooks = [
                (backend.hook_name(*place), partial(_nudged, nudge, positions))
                for place, nudge in zip(places, nudges, strict=True)
            ]
            with backend.attached([*own.plan.hooks, *hooks]):
                totals[own.indices] = summed_log_probs(backend, own, list(enumerate(own.rows)))
        odds = totals[: len(wanted)].logsumexp(dim=0) - totals[len(wanted) :].logsumexp(dim=0)
        found = torch.cat([own[:-1].flatten(1) for own in torch.autograd.grad(odds, nudges)], dim=1)
    require_finite(found, backend)
    advance(1)
    return [found]


def _nudged(
    nudge: Float[Tensor, "position *width"], positions: Int[Tensor, "lane slot"], state: Activation
) -> Activation:
    return state + nudge[positions].to(state.device, state.dtype)
