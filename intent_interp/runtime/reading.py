"""Single forward passes that keep something: activations or log-probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import ModelError, progress_bar
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Request
from intent_interp.runtime.edits import Row
from intent_interp.runtime.jobs import Advance, Job, run


def read_activations(
    backend: Backend, request: Request, spans: Sequence[range], site: str, layers: Sequence[int]
) -> Float[Tensor, "row layer *width"]:
    """The mean activation over each row's span of tokens, in float32, after any edits."""
    request = replace(request, first_read=min(span.start for span in spans))
    means = torch.empty(len(spans), len(layers), *backend.shape(site))

    compute = partial(_mean_activations, spans, site, layers)
    questions = [["activations", span.start, span.stop, site, list(layers)] for span in spans]
    with progress_bar(len(spans), "Reading activations", "text") as bar:
        run(backend, request, Job(questions, compute, means.__setitem__, bar.update))
    return means


def log_probs(backend: Backend, request: Request) -> Float[Tensor, " row"]:
    """The log-probability of each row's whole reply, given its prompt."""
    # A reply's last token is never run, so replies that differ only there are one row.
    served: dict[Row, list[int]] = {}
    for index, row in enumerate(request.rows):
        # Unless it is the token that makes the row long, and so changes the states of all.
        matters = len(row.tokens) == backend.longest_short_rope + 1
        served.setdefault(row if matters else replace(row, reply=row.reply[:-1]), []).append(index)
    inputs, places, totals = list(served), list(served.values()), torch.empty(len(request.rows))
    first_read = min(len(row.prompt) for row in inputs) - 1
    shortened = replace(request, rows=inputs, first_read=first_read, reads_logits=True)

    compute = partial(_reply_log_probs, [[request.rows[i] for i in each] for each in places])

    def deliver(index: int, found: Tensor) -> None:
        totals[places[index]] = found

    questions = [["log-probs", [request.rows[i].reply for i in each]] for each in places]
    with progress_bar(len(inputs), "Scoring continuations", "text") as bar:
        run(backend, shortened, Job(questions, compute, deliver, bar.update))
    return totals


def summed_log_probs(
    backend: Backend, batch: Batch, asked: Sequence[tuple[int, Row]]
) -> Float[Tensor, " reply"]:
    """Runs the batch. `asked` has whole rows, each with the place of the one that predicts it."""
    spans = [(n, range(len(row.prompt) - 1, len(row.tokens) - 1)) for n, row in asked]
    bags = Bags([batch.packing.slots(n, span) for n, span in spans], backend.device)
    distinct, places = bags.slots.unique(return_inverse=True)
    with backend.unembedding_only(distinct):
        logits = forward(backend, batch)[0]
    targets = torch.tensor([token for _, row in asked for token in row.reply])
    return bags.sums(logits.float().log_softmax(dim=-1)[places.cpu(), targets]).cpu()


def require_finite(values: Float[Tensor, "..."], backend: Backend) -> None:
    if not values.isfinite().all():
        raise overflow(backend)


def overflow(backend: Backend) -> ModelError:
    return ModelError(
        f"{backend.name} produced NaN or infinity in {backend.dtype}. Lower the steering "
        "strength, or load the model with dtype='bfloat16' or 'float32'."
    )


class Bags:
    """A list of slots for each row, joined end to end."""

    def __init__(self, bags: list[list[int]], device: torch.device) -> None:
        self.slots = torch.tensor([slot for bag in bags for slot in bag], device=device)
        self.sizes = torch.tensor([len(bag) for bag in bags], device=device)
        self._rows = torch.tensor([n for n, bag in enumerate(bags) for _ in bag], device=device)

    def sums(self, values: Float[Tensor, "token *width"]) -> Float[Tensor, "row *width"]:
        values = values.to(self._rows.device, torch.float32)
        sums = values.new_zeros(len(self.sizes), *values.shape[1:])
        return sums.index_add_(0, self._rows, values)


def forward(
    backend: Backend, batch: Batch, stop_at_layer: int | None = None
) -> Float[Tensor, "_ _ _"]:
    cache = batch.new_cache(backend) if batch.prefix else None
    return backend.prefill(batch.packing, cache, stop_at_layer)


def _mean_activations(
    spans: Sequence[range],
    site: str,
    layers: Sequence[int],
    backend: Backend,
    batch: Batch,
    advance: Advance,
) -> list[Float[Tensor, "layer *width"]]:
    slots = [batch.packing.slots(n, spans[index]) for n, index in enumerate(batch.indices)]
    bags = Bags(slots, backend.device)
    points = [backend.hook_name(site, layer) for layer in layers]
    # NaN, so that a hook point that never fires cannot pass for a reading.
    shape = (len(batch.rows), len(points), *backend.shape(site))
    sums = torch.full(shape, torch.nan, device=backend.device)

    def read(column: int, activation: Float[Tensor, "lane slot *width"]) -> None:
        sums[:, column] = bags.sums(activation.flatten(0, 1)[bags.slots.to(activation.device)])

    readers = [(point, partial(read, column)) for column, point in enumerate(points)]
    with batch.running(backend, *readers):
        forward(backend, batch, stop_at_layer=max(layers) + 1)
    require_finite(sums, backend)
    advance(len(batch.rows))
    return list(einsum(sums, 1 / bags.sizes, "row ..., row -> row ...").cpu())


def _reply_log_probs(
    served: list[list[Row]], backend: Backend, batch: Batch, advance: Advance
) -> Sequence[Float[Tensor, " _"]]:
    """`served` has, for each row of the request, the whole rows whose replies it predicts."""
    asked = [(n, row) for n, index in enumerate(batch.indices) for row in served[index]]
    with batch.running(backend):
        totals = summed_log_probs(backend, batch, asked)
    require_finite(totals, backend)
    advance(len(batch.rows))
    return totals.split([len(served[index]) for index in batch.indices])
