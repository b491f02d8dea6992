"""`ablate`: run a model with some of its attention heads switched off."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import InputError, checks
from intent_interp.runtime import (
    HEAD_SITES,
    SCOPES,
    AnyModel,
    Edit,
    Row,
    Runtime,
    require_clean,
    runtime_of,
)
from intent_interp.study import PromptSet
from intent_interp.vectors import Intervention


def ablate(
    model: AnyModel,
    heads: Mapping[int, int | Iterable[int]],
    *,
    site: str = "query",
    value: str = "zero",
    positions: str = "all",
    prompts: Any = None,
    chat: bool | None = None,
) -> Intervention:
    """Ablate attention heads. Like `steer`, it is a context manager with its own `generate`.

    Args:
        heads: `{layer: head or heads}`. Under grouped-query attention these are query heads, and
            the others that share their keys are untouched.
        site: "query", where a zero makes the head attend uniformly, or "head_output", before the
            output projection, where a zero silences it.
        value: "zero", or "mean": the head's own mean over the tokens of `prompts` after the first,
            or over their last for "reply". A query is averaged after any rotation.
        positions: "all", "prompt" or "reply" (the last prompt token and every generated one).

    Example:
        with ablate(model, {19: [3, 7]}):
            model.generate(["I finally finished my first quilt."])
    """
    runtime = runtime_of(model)
    if not isinstance(heads, Mapping) or not heads:
        raise InputError(f"heads must be a dict such as {{19: [3, 7]}}, not {heads!r:.80}.")
    if (value == "mean") == (prompts is None):
        raise InputError("prompts= gives the texts to average over, and goes with value='mean'.")
    rows = [] if prompts is None else PromptSet.of(prompts).rows(runtime.encoder, chat)
    layers = [checks.block(layer, runtime.backend.n_layers) for layer in heads]
    fill = fills(runtime, rows, layers, site, value, positions)
    edits = [
        head_edit(layer, own, fill[layer], site, positions)
        for layer, own in zip(layers, heads.values(), strict=True)
    ]
    return Intervention(runtime, edits)


def head_edit(
    layer: int, heads: Any, fill: Float[Tensor, "head d_head"], site: str, positions: str
) -> Edit:
    heads = checks.listed(heads, "A layer's heads")
    return Edit(layer, fill, operation="set", positions=positions, site=site, heads=heads)


def fills(
    runtime: Runtime,
    rows: Sequence[Row],
    layers: Sequence[int],
    site: str,
    value: str,
    positions: str,
    batch_size: int | None = None,
) -> dict[int, Float[Tensor, "head d_head"]]:
    """For each layer, what its heads are set to."""
    checks.choice(site, "site", HEAD_SITES)
    checks.choice(positions, "positions", SCOPES)
    for layer in layers:
        runtime.backend.hook_name(site, layer)
    if checks.choice(value, "value", ["zero", "mean"]) == "zero":
        return {layer: torch.zeros(runtime.backend.shape(site)) for layer in layers}
    require_clean(runtime.backend, "A mean ablation")
    # The first token is left out, as everywhere: its states are unlike any other's.
    ends = [len(row.prompt) for row in rows]
    spans = [range(end - 1 if positions == "reply" else min(1, end - 1), end) for end in ends]
    means = runtime.activations(rows, spans, site, layers, batch_size=batch_size)
    sizes = torch.tensor([len(span) for span in spans])
    pooled = einsum(means, sizes / sizes.sum(), "row layer head d, row -> layer head d")
    return dict(zip(layers, pooled, strict=True))
