"""Activations token by token, at any places in the model, from one forward pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import ModelError, progress_bar
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Batch, Request
from intent_interp.runtime.jobs import Advance, Compute, Job, run
from intent_interp.runtime.reading import Bags, forward, require_finite


class Place(NamedTuple):
    site: str
    layer: int


# Each is `(position, *width)`.
States = dict[Place, Tensor]


def read_states(
    backend: Backend, request: Request, spans: Sequence[range], places: Sequence[Place]
) -> list[States]:
    """Over each row's span of tokens, in float32, after any edits."""
    request = replace(request, first_read=min(span.start for span in spans))
    questions = [["states", span.start, span.stop] for span in spans]
    compute = partial(_states, spans, places)
    return by_place(backend, request, places, questions, compute, "Reading activations")


def by_place(
    backend: Backend,
    request: Request,
    places: Sequence[Place],
    questions: Sequence[object],
    compute: Compute,
    description: str,
) -> list[States]:
    """Runs a job that gives each row a `(position, width)` tensor, with its places side by side."""
    found: dict[int, Tensor] = {}
    with progress_bar(len(questions), description, "text") as bar:
        asked = [[question, places] for question in questions]
        run(backend, request, Job(asked, compute, found.__setitem__, bar.update))
    shapes = [backend.shape(place.site) for place in places]

    def parted(joined: Tensor) -> States:
        parts = zip(places, joined.split(list(map(prod, shapes)), dim=1), shapes, strict=True)
        return {place: part.unflatten(1, shape) for place, part, shape in parts}

    return [parted(found[index]) for index in range(len(questions))]


def _states(
    spans: Sequence[range],
    places: Sequence[Place],
    backend: Backend,
    batch: Batch,
    advance: Advance,
) -> Sequence[Float[Tensor, "_ width"]]:
    slots = [batch.packing.slots(n, spans[index]) for n, index in enumerate(batch.indices)]
    bags, found = Bags(slots, backend.device), States()

    def read(place: Place, activation: Float[Tensor, "lane slot *width"]) -> None:
        own = activation.flatten(0, 1)[bags.slots.to(activation.device)]
        found[place] = own.flatten(1).to("cpu", torch.float32)

    readers = [(backend.hook_name(*place), partial(read, place)) for place in places]
    with batch.running(backend, *readers):
        forward(backend, batch, stop_at_layer=max(place.layer for place in places) + 1)
    if unread := [place for place in places if place not in found]:
        raise ModelError(f"{backend.name} never reaches {backend.hook_name(*unread[0])}.")
    require_finite(joined := torch.cat([found[place] for place in places], dim=1), backend)
    advance(len(batch.rows))
    return joined.split(list(map(len, slots)))
