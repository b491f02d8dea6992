"""`Runtime`: prompts × conditions in; replies, activations or log-probabilities out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.core import checks
from intent_interp.runtime import decoding, gradients, reading
from intent_interp.runtime.active import active_edits
from intent_interp.runtime.adapters import active_adapters
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Prefix, Request, cache_prefix
from intent_interp.runtime.cluster import open_cluster
from intent_interp.runtime.edits import Edit, Row
from intent_interp.runtime.encoding import Encoder
from intent_interp.runtime.memory import Limits
from intent_interp.runtime.states import Place, States, read_states

# Edits for every row, or for each group of rows its own.
Condition = Sequence[Edit] | Mapping[int, Sequence[Edit]]


class Reply(NamedTuple):
    """`is_cut` if it ran into the limit on its length."""

    text: str
    is_cut: bool


class Runtime:
    """What analyses are written against. Users see it only through `Model`."""

    def __init__(self, backend: Backend, encoder: Encoder, memory_budget: int | None) -> None:
        self.backend, self.encoder, self.memory_budget = backend, encoder, memory_budget
        self._stop_tokens = backend.stop_tokens | encoder.end_of_turn_tokens()

    def replies(
        self, rows: Sequence[Row], conditions: Sequence[Condition] = ((),), **options: Any
    ) -> list[list[str]]:
        """The texts of `generate`."""
        return [[each.text for each in own] for own in self.generate(rows, conditions, **options)]

    def generate(
        self,
        rows: Sequence[Row],
        conditions: Sequence[Condition] = ((),),
        *,
        max_new_tokens: int,
        temperature: float = 0.0,
        seed: int = 0,
        batch_size: int | None = None,
        prefix: Prefix | None = None,
        first_line_only: bool = False,
        with_thoughts: bool = False,
        description: str = "Generating",
    ) -> list[list[Reply]]:
        """For each condition, a reply to each row. A row's random draws are the same in all.

        With `first_line_only`, a reply ends with the first line that is not blank. A thought
        is no part of a reply, unless asked for.
        """
        steps = checks.integer(max_new_tokens, "max_new_tokens", at_least=1)
        seed = checks.integer(seed, "seed", at_least=0)
        request = self._request(crossed(rows, conditions), batch_size, prefix)
        ending = decoding.Ending(self._stop_tokens, first_line_only, self.encoder.decode)
        tokens = decoding.generate(
            self.backend,
            replace(request, new_tokens=steps, reads_logits=True),
            temperature=checks.number(temperature, "temperature", at_least=0),
            ending=ending,
            seeds=[(seed, index) for index in range(len(rows))] * len(conditions),
            description=description,
        )
        texts = [
            self.encoder.decode(reply) if with_thoughts else self.encoder.answer(row, reply)
            for row, reply in zip(request.rows, map(ending.trimmed, tokens), strict=True)
        ]
        found = [Reply(text, not ending.ends(own)) for text, own in zip(texts, tokens, strict=True)]
        return [found[start : start + len(rows)] for start in range(0, len(found), len(rows))]

    def activations(
        self,
        rows: Sequence[Row],
        spans: Sequence[range],
        site: str,
        layers: Sequence[int],
        *,
        batch_size: int | None = None,
        prefix: Prefix | None = None,
    ) -> Float[Tensor, "row layer *width"]:
        """The mean activation over each row's span of tokens."""
        request = self._request(rows, batch_size, prefix)
        return reading.read_activations(self.backend, request, spans, site, layers)

    def states(
        self,
        rows: Sequence[Row],
        places: Sequence[Place],
        spans: Sequence[range] | None = None,
        *,
        batch_size: int | None = None,
    ) -> list[States]:
        """The activations of each token in each row's span, or else in the whole row."""
        spans = spans or [range(len(row.tokens)) for row in rows]
        return read_states(self.backend, self._request(rows, batch_size, None), spans, places)

    def log_probs(
        self,
        rows: Sequence[Row],
        conditions: Sequence[Condition] = ((),),
        *,
        batch_size: int | None = None,
        prefix: Prefix | None = None,
    ) -> Float[Tensor, "condition row"]:
        """The log-probability of each row's given reply."""
        request = self._request(crossed(rows, conditions), batch_size, prefix)
        totals = reading.log_probs(self.backend, request)
        return rearrange(totals, "(condition row) -> condition row", row=len(rows))

    def slopes(self, rows: Sequence[Row], edits: Sequence[Edit]) -> Float[Tensor, "row edit"]:
        """What each edit alone would add to a given reply's log-probability, to first order."""
        return gradients.log_prob_slopes(self.backend, self._request(rows, None, None), edits)

    def gradients(self, rows: Sequence[Row], edits: Sequence[Edit]) -> Float[Tensor, "edit d"]:
        """Of the given replies' joint log-probability, by the values of each of the rows' edits."""
        return gradients.edit_gradients(self.backend, self._request(rows, None, None), edits)

    def readout(self, states: Float[Tensor, "row d_model"]) -> Float[Tensor, "row vocab"]:
        """Logits, by the model's own final norm, unembedding and any cap or scale on them."""
        with self.backend.inference():
            return self.backend.readout(states).float().cpu()

    def readout_axis(
        self, wanted: Sequence[int], unwanted: Sequence[int]
    ) -> Float[Tensor, " d_model"]:
        """The unit vector that most raises the mean logit of `wanted` over that of `unwanted`."""
        with self.backend.differentiating():
            # At the origin every family's norm is linear, so the gradient holds just its gains.
            origin = torch.zeros(1, self.backend.d_model, requires_grad=True)
            [logits] = self.backend.readout(origin)
            lead = logits[list(wanted)].mean() - logits[list(unwanted)].mean()
            return normalize(torch.autograd.grad(lead, origin)[0][0], dim=0)

    def cached(self, row: Row, prefix: Prefix | None = None) -> Prefix | None:
        """Run `row` once, to pass as the `prefix` of later rows that open with it."""
        return cache_prefix(self.backend, self._request([row], None, prefix))

    def describe(self) -> dict[str, Any]:
        """The model's part of a result's provenance."""
        workers = (cluster := open_cluster()) and cluster.placement.get("device", "cuda")
        return {
            "model": self.backend.name,
            "model_type": self.backend.model_type,
            "revision": self.backend.revision,
            "fingerprint": self.backend.fingerprint(),
            **({"adapters": names} if (names := active_adapters(self.backend.network)) else {}),
            "n_layers": self.backend.n_layers,
            "dtype": str(self.backend.dtype).removeprefix("torch."),
            "device": workers or self.backend.device.type,
            **self.encoder.describe(),
            "active_edits": [edit.describe() for edit in active_edits(self.backend)],
        }

    def _request(
        self, rows: Sequence[Row], batch_size: int | None, prefix: Prefix | None
    ) -> Request:
        return Request(rows, Limits(batch_size, self.memory_budget), prefix)


def crossed(rows: Sequence[Row], conditions: Sequence[Condition]) -> list[Row]:
    return [
        replace(row, edits=(*row.edits, *(each[row.group] if isinstance(each, Mapping) else each)))
        for each, row in product(conditions, rows)
    ]
