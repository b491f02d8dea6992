"""Single forward passes that read something out: activations, or a reply's log-probability."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from intent_interp.errors import ModelError
from intent_interp.progress import progress_bar
from intent_interp.runtime.active import running
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Limits, batches
from intent_interp.runtime.edits import Row


def read_activations(
    backend: Backend,
    rows: Sequence[Row],
    spans: Sequence[range],
    site: str,
    layers: Sequence[int],
    limits: Limits,
) -> Float[Tensor, "row layer d_model"]:
    """The mean activation over each row's span of tokens, in float32, after any edits."""
    points = [backend.hook_name(site, layer) for layer in layers]
    # NaN, so that a hook point that never fires cannot pass for a reading.
    means = torch.full((len(rows), len(layers), backend.d_model), torch.nan)
    with running(backend), progress_bar(len(rows), "Reading activations", "text") as bar:
        for batch in batches(backend, rows, limits):
            paths = zip(batch.indices, batch.packing.paths, strict=True)
            bags = _bags([[path[position] for position in spans[i]] for i, path in paths])
            readers = [
                (point, partial(_store_means, means[:, column], batch.indices, *bags))
                for column, point in enumerate(points)
            ]
            with backend.attached([*batch.plan.hooks, *readers]):
                backend.prefill(batch.packing, stop_at_layer=max(layers) + 1)
            bar.update(len(batch.rows))
    require_finite(means, backend)
    return means


def log_probs(backend: Backend, rows: Sequence[Row], limits: Limits) -> Float[Tensor, " row"]:
    """The log-probability of each row's whole reply, given its prompt."""
    totals = torch.empty(len(rows))
    with running(backend), progress_bar(len(rows), "Scoring continuations", "text") as bar:
        for batch in batches(backend, rows, limits, reads_logits=True):
            paths = zip(batch.rows, batch.packing.paths, strict=True)
            slots, starts = _bags([path[len(row.prompt) - 1 : -1] for row, path in paths])
            distinct, places = slots.unique(return_inverse=True)
            with backend.attached(batch.plan.hooks), backend.unembedding_only(distinct):
                logits = backend.prefill(batch.packing)[0]
            targets = torch.tensor([token for row in batch.rows for token in row.reply])
            picked = logits.float().log_softmax(dim=-1)[places, targets].cpu()
            parts = picked.tensor_split(starts[1:])
            totals[batch.indices] = torch.stack([part.sum() for part in parts])
            bar.update(len(batch.rows))
    require_finite(totals, backend)
    return totals


def require_finite(values: Float[Tensor, "..."], backend: Backend) -> None:
    if not values.isfinite().all():
        raise ModelError(
            f"{backend.name} produced NaN or infinity in {backend.dtype}. Lower the steering "
            "strength, or load the model with dtype='bfloat16' or 'float32'."
        )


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
