"""Single forward passes that keep something: activations, log-probabilities or a cache."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from intent_interp.errors import ModelError
from intent_interp.progress import progress_bar
from intent_interp.runtime.active import active_edits, running
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Prefix, Request, batches
from intent_interp.runtime.edits import Row


def read_activations(
    backend: Backend, request: Request, spans: Sequence[range], site: str, layers: Sequence[int]
) -> Float[Tensor, "row layer d_model"]:
    """The mean activation over each row's span of tokens, in float32, after any edits."""
    points = [backend.hook_name(site, layer) for layer in layers]
    request = replace(request, first_read=min(span.start for span in spans))
    # NaN, so that a hook point that never fires cannot pass for a reading.
    means = torch.full((len(spans), len(layers), backend.d_model), torch.nan)
    with running(backend), progress_bar(len(spans), "Reading activations", "text") as bar:
        for batch in batches(backend, request):
            bags = _bags([batch.packing.slots(n, spans[i]) for n, i in enumerate(batch.indices)])
            readers = [
                (point, partial(_store_means, means[:, column], batch.indices, *bags))
                for column, point in enumerate(points)
            ]
            with backend.running_with([*batch.plan.hooks, *readers]):
                _run(backend, batch, stop_at_layer=max(layers) + 1)
            bar.update(len(batch.rows))
    require_finite(means, backend)
    return means


def log_probs(backend: Backend, request: Request) -> Float[Tensor, " row"]:
    """The log-probability of each row's whole reply, given its prompt."""
    # A reply's last token is never run, so replies that differ only there are one row.
    served: dict[Row, list[int]] = {}
    for index, row in enumerate(request.rows):
        served.setdefault(replace(row, reply=row.reply[:-1]), []).append(index)
    inputs, totals = list(served), torch.empty(len(request.rows))
    first_read = min(len(row.prompt) for row in inputs) - 1
    shortened = replace(request, rows=inputs, first_read=first_read, reads_logits=True)
    with running(backend), progress_bar(len(totals), "Scoring continuations", "text") as bar:
        for batch in batches(backend, shortened):
            asked = [(n, i) for n, each in enumerate(batch.indices) for i in served[inputs[each]]]
            indices = [i for _, i in asked]
            totals[indices] = _reply_log_probs(
                backend, batch, [(n, request.rows[i]) for n, i in asked]
            )
            bar.update(len(asked))
    require_finite(totals, backend)
    return totals


def cache_prefix(backend: Backend, request: Request) -> Prefix | None:
    """The cache of the request's one row, unless a hook or edit is in it that may soon be gone."""
    if backend.has_user_hooks() or active_edits(backend):
        return None
    with running(backend):
        [batch] = batches(backend, replace(request, allows_trees=False))
        cache = batch.new_cache(backend)
        with backend.running_with(batch.plan.hooks):
            backend.prefill(batch.packing, cache, stop_at_layer=backend.n_layers)
    return Prefix(batch.rows[0], cache)


def require_finite(values: Float[Tensor, "..."], backend: Backend) -> None:
    if not values.isfinite().all():
        raise ModelError(
            f"{backend.name} produced NaN or infinity in {backend.dtype}. Lower the steering "
            "strength, or load the model with dtype='bfloat16' or 'float32'."
        )


def _run(
    backend: Backend, batch: Batch, stop_at_layer: int | None = None
) -> Float[Tensor, "_ _ _"]:
    cache = batch.new_cache(backend) if batch.prefix else None
    return backend.prefill(batch.packing, cache, stop_at_layer)


def _reply_log_probs(
    backend: Backend, batch: Batch, asked: list[tuple[int, Row]]
) -> Float[Tensor, " row"]:
    """`asked` pairs each whole row with the sequence of the batch that predicts its reply."""
    slots, starts = _bags(
        [
            batch.packing.slots(n, range(len(row.prompt) - 1, len(row.tokens) - 1))
            for n, row in asked
        ]
    )
    distinct, places = slots.unique(return_inverse=True)
    with backend.running_with(batch.plan.hooks), backend.unembedding_only(distinct):
        logits = _run(backend, batch)[0]
    targets = torch.tensor([token for _, row in asked for token in row.reply])
    picked = logits.float().log_softmax(dim=-1)[places, targets].cpu()
    return embedding_bag(torch.arange(len(slots)), picked[:, None], starts, mode="sum")[:, 0]


def _bags(slots: list[list[int]]) -> tuple[Int[Tensor, " token"], Int[Tensor, " row"]]:
    """Lists of slots joined end to end, and where each list starts."""
    starts = [0, *accumulate(map(len, slots[:-1]))]
    return torch.tensor([slot for bag in slots for slot in bag]), torch.tensor(starts)


def _store_means(
    destination: Float[Tensor, "all_rows d_model"],
    indices: list[int],
    slots: Int[Tensor, " token"],
    starts: Int[Tensor, " row"],
    activation: Float[Tensor, "lane slot d_model"],
) -> None:
    states = activation.flatten(0, 1)[slots].to("cpu", torch.float32)
    destination[indices] = embedding_bag(torch.arange(len(slots)), states, starts, mode="mean")
