"""`collect`: one activation per stimulus and layer."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from plotly.graph_objects import Figure
from sklearn.decomposition import PCA
from torch import Tensor

from intent_interp import plots
from intent_interp.core import InputError, Result, as_json, checks, display
from intent_interp.runtime import (
    STREAM_SITES,
    AnyModel,
    Encoder,
    Folder,
    Row,
    finite_tensor,
    key_of,
    running,
    runtime_of,
)
from intent_interp.stimuli import Stimuli
from intent_interp.vectors.labels import CHOICE, are_choices, require_stimuli

READINGS = {
    "last": "the last prompt token",
    "mean": "the mean over the prompt, without its first token",
    "response": "the mean over the response",
    "letter": "the letter of the chosen answer",
}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Activations(Result, kind="activations"):
    """Activations with the stimuli they came from. `collect` makes them, and so can you.

    Args:
        values: A tensor or array of shape `(stimulus, layer, d_model)`, kept as float32.
        stimuli: One stimulus per row of `values`.
        layers: The block that each column of `values` was read from. By default 0, 1, 2, ...
        site: Where in the block they were read, and so where a direction from them is written.
        provenance: What made them. It is passed on to probes and directions.
    """

    values: Float[Tensor, "stimulus layer d_model"]
    stimuli: Stimuli
    layers: list[int]
    site: str
    provenance: dict[str, Any]

    def __init__(
        self,
        values: Any,
        stimuli: Stimuli,
        *,
        layers: Iterable[int] | None = None,
        site: str = "resid_post",
        provenance: dict[str, Any] | None = None,
    ) -> None:
        values = finite_tensor(values, "The activations")
        if values.ndim != 3 or len(values) != len(require_stimuli(stimuli)) or not values.numel():
            raise InputError(
                f"Activations must have shape (stimulus, layer, d_model) with {len(stimuli)} "
                f"stimuli, not {tuple(values.shape)}."
            )
        given = checks.listed(range(values.shape[1]) if layers is None else layers, "layers")
        numbers = [checks.integer(layer, "A layer", at_least=0) for layer in given]
        if numbers != sorted(set(numbers)) or len(numbers) != values.shape[1]:
            raise InputError(f"layers must be {values.shape[1]} rising block numbers, not {given}.")
        site = checks.choice(site, "site", STREAM_SITES)
        vars(self).update(
            values=values,
            stimuli=stimuli,
            layers=numbers,
            site=site,
            provenance=as_json(provenance or {}),
        )

    def at(self, layer: int) -> Float[Tensor, "stimulus d_model"]:
        """The activations of one block."""
        return self.values[:, column_of(layer, self.layers, self.provenance)]

    def block(self, layer: int) -> int:
        """The number of a block that is held, which `layer` may count from the end."""
        return self.layers[column_of(layer, self.layers, self.provenance)]

    def of_layers(self, layers: int | Iterable[int]) -> "Activations":
        """Those of these blocks."""
        blocks = sorted(set(map(self.block, checks.listed(layers, "layers"))))
        return replace(
            self, values=self.values[:, list(map(self.layers.index, blocks))], layers=blocks
        )

    def plot(self, layer: int | None = None) -> Figure:
        """The stimuli on a layer's first two principal axes. By default, the middle layer held."""
        block = self.layers[len(self.layers) // 2] if layer is None else self.block(layer)
        features = self.at(block).double().numpy()
        if min(features.shape) < 2 or not np.ptp(features, axis=0).any():
            raise InputError(f"The activations at layer {block} do not vary enough to be drawn.")
        x, y = (analysis := PCA(2, random_state=0)).fit_transform(features).T
        first, second = analysis.explained_variance_ratio_
        return plots.scatter(
            self.stimuli.table.assign(x=x, y=y),
            axes=(f"First axis, {first:.0%} of the variance", f"Second axis, {second:.0%}"),
            title=display.title(self.provenance, "Activations"),
            subtitle=f"Layer {block}, on its principal axes. The labels played no part in those.",
        )

    def take(self, indices: Sequence[int]) -> "Activations":
        """Those of the stimuli with these row numbers."""
        stimuli = self.stimuli.take(indices)
        return replace(self, values=self.values[list(indices)], stimuli=stimuli)

    def __repr__(self) -> str:
        n_stimuli, _, width = self.values.shape
        return f"Activations({n_stimuli} stimuli, layers={self.layers}, d_model={width})"

    def _title(self) -> str:
        return repr(self)

    def _notes(self) -> list[str]:
        if "example" not in self.provenance:
            return []
        reading = READINGS.get(at := self.provenance["at"], f"token {at}")
        return [f"{self.site} of {self.provenance['model']}: {reading}. The first stimulus:"]

    def _body(self) -> str:
        return display.tokens(**self.provenance["example"]) if self._notes() else ""


def collect(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    layers: int | Iterable[int] | None = None,
    at: Any = "auto",
    site: str = "resid_post",
    chat: bool | None = None,
    batch_size: int | None = None,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Activations:
    """Read every stimulus's activation at each layer, under any active edits.

    Args:
        layers: The blocks to read, by default all. The model runs no further than the last.
        at: "last" (the last prompt token), "mean" (over the prompt, skipping the first token,
            whose norm is huge), "response" (the mean over the response), "letter" (of a response
            such as "(A)"), or an index into the tokens of the rendered prompt and any response,
            where -1 is the last. "auto" is "letter" if every response is one, "response" for
            other responses, and otherwise "last".
        site: "resid_pre", "resid_mid", "resid_post", "attn_out" or "mlp_out".
        chat: Whether to use the chat template. By default it is used if there is one.
        batch_size: Rows per batch. By default, as many as fit the memory budget.
        run_folder: Where to save work as it is done. The same call then carries on from there.
        cluster: Where to run the model: a `Cluster`, a number of local workers, or an address.
    """
    runtime = runtime_of(model)
    n_layers = runtime.backend.n_layers
    blocks = checks.blocks(range(n_layers) if layers is None else layers, n_layers)
    checks.choice(site, "site", STREAM_SITES)
    at = _reading(at, require_stimuli(stimuli))
    replies = stimuli.responses if stimuli.responses and at not in ("last", "mean") else None
    rows = runtime.encoder.rows(stimuli.prompts, replies, noun="Stimulus", chat=chat)
    spans = [_span(runtime.encoder, row, at, index) for index, row in enumerate(rows)]
    with running(
        "collect",
        runtime,
        run_folder=run_folder,
        cluster=cluster,
        under_edits=True,
        inputs={"texts": key_of(rows), "layers": blocks, "site": site},
        stimuli=stimuli.name,
        at=at,
        chat=runtime.encoder.uses_chat(chat),
    ) as record:
        values = runtime.activations(rows, spans, site, blocks, batch_size=batch_size)
    record["memory_budget"] = runtime.memory_budget
    record["example"] = {"pieces": runtime.encoder.pieces(rows[0].tokens), "read": list(spans[0])}
    return Activations(values, stimuli, layers=blocks, site=site, provenance=record)


def _reading(at: object, stimuli: Stimuli) -> str | int:
    if not isinstance(at, str):
        return checks.integer(at, "An at= that is not a name")
    responses = stimuli.responses
    if checks.choice(at, "at", ["auto", *READINGS]) == "auto":
        odd = [each for each in responses or () if not CHOICE.fullmatch(each)]
        if 0 < len(odd) < len(responses or ()) / 2:
            warnings.warn(
                f"Most responses are like '(A)', but {odd[0]!r:.40} is not, so all count as texts.",
                stacklevel=4,
            )
        return "letter" if are_choices(responses) else "response" if responses else "last"
    if at == "response" and not responses:
        raise InputError("at='response' needs stimuli with responses.")
    if at == "letter" and not are_choices(responses):
        raise InputError("at='letter' needs stimuli whose responses are all like '(A)'.")
    return at


def _span(encoder: Encoder, row: Row, at: str | int, index: int) -> range:
    everything, end = range(len(row.tokens)), len(row.prompt)
    if at == "letter":
        pieces = enumerate(encoder.pieces(row.reply), start=end)
        at = next((place for place, piece in pieces if re.search(r"\w", piece)), -1)
    if isinstance(at, int):
        span = everything[at : at + 1 or None]
    else:
        span = {"last": everything[end - 1 : end], "mean": everything[1:end]}.get(
            at, everything[end:]
        )
    if not span:
        raise InputError(
            f"Stimulus {index} is too short: its {len(everything)} tokens have none at={at!r}."
        )
    return span


def source_of(activations: Activations) -> dict[str, Any]:
    """Their provenance without the example, so that sharing a direction shares no stimulus."""
    return {key: value for key, value in activations.provenance.items() if key != "example"}


def column_of(layer: int, layers: Sequence[int], source: dict[str, Any]) -> int:
    """Where a block stands among `layers`. Counting from the end needs the model's depth."""
    block = checks.integer(layer, "A layer")
    if "n_layers" in source:
        block = checks.block(block, source["n_layers"])
    elif layers[-1] == len(layers) - 1:
        block = checks.block(block, len(layers))
    if block not in layers:
        raise InputError(f"Layer {layer} is not among the layers held, {list(layers)}.")
    return layers.index(block)
