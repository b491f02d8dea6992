"""Splits a number read from the residual stream among the parts that wrote to it.

With each norm's scale held at what it was, the way from a head to the logits is linear. A norm is
linear near the origin too, so a gradient there gives that way for any family, up to the scale.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from einops import einsum, reduce
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.runtime.backend import Backend
from intent_interp.runtime.gradients import backward_pass
from intent_interp.runtime.states import Place, States

Axes = Float[Tensor, "row d_model"]


class Part(NamedTuple):
    """An "embedding", "head", "mlp" or "bias", or the "attention" of a layer with no heads."""

    layer: int | None
    component: str
    head: int | None = None


def places_written(backend: Backend, last: int) -> list[Place]:
    """What `shares_along` needs, up to the output of block `last`."""
    sites = ("resid_post", "attn_out", "mlp_out", "head_output")
    held = [Place(site, n) for site in sites for n in backend.layers_with(site) if n <= last]
    return [Place("resid_pre", 0), *held]


def logit_axes(
    backend: Backend, final: Axes, tokens: Int[Tensor, "row 2"]
) -> tuple[Axes, Float[Tensor, " row"]]:
    """The axis and the bias by which each final state gives its first token's lead in logits."""
    norm, unembed, rows = backend.hooked.ln_final, backend.hooked.unembed, torch.arange(len(final))

    def through(part: torch.nn.Module, states: Tensor) -> Tensor:
        device = next(part.parameters(), states).device
        return part(states[None].to(device, backend.dtype))[0].float().cpu()

    with backward_pass(backend):
        logits = backend.readout(final).detach().float().cpu()[rows[:, None], tokens]
        normed = through(norm, final).detach().requires_grad_()
        raw = through(unembed, normed)[rows[:, None], tokens]
        # A scale or a cap on the logits is held at what it was, as the norm's is.
        signed = (logits / raw.detach()).nan_to_num(1.0) * torch.tensor([1.0, -1.0])
        [axes] = torch.autograd.grad((signed * raw).sum(), normed)
        biases = through(unembed, torch.zeros_like(final[:1]))[0].detach()[tokens]
        origin = torch.zeros_like(final, requires_grad=True)
        axes, bias = _pulled_back(axes, origin, through(norm, origin), final, normed.detach())
    return axes, bias + (signed * biases).sum(dim=1)


def shares_along(backend: Backend, states: States, axes: Axes) -> dict[Part, Tensor]:
    """Each part's share of each row's state along that row's axis. `states` are by row."""

    def along(site: str, layer: int) -> Tensor:
        return _dot(states[Place(site, layer)], axes)

    layers = [layer for site, layer in states if site == "resid_post"]
    shares = {Part(None, "embedding"): (before := along("resid_pre", 0))}
    with backward_pass(backend):
        silent = _silent_heads(backend, states, len(axes))
        for layer in layers:
            mlp = along("mlp_out", layer) if ("mlp_out", layer) in states else 0 * before
            if layer in silent:
                origin, at_origin = silent[layer]
                outputs, written = (states[Place(at, layer)] for at in ("head_output", "attn_out"))
                own, bias = _pulled_back(axes, origin, at_origin, outputs, written)
                heads = einsum(own, outputs, "row head d, row head d -> head row")
                shares |= {Part(layer, "head", n): share for n, share in enumerate(heads)}
                shares[Part(layer, "bias")] = bias
            else:
                shares[Part(layer, "attention")] = along("resid_post", layer) - before - mlp
            shares[Part(layer, "mlp")], before = mlp, along("resid_post", layer)
    return shares


def _silent_heads(backend: Backend, states: States, n_rows: int) -> dict[int, Sequence[Tensor]]:
    """By layer, outputs of zero for its heads, and what its attention makes of those."""
    layers = [layer for site, layer in states if site == "head_output"]
    found: dict[int, list[Tensor]] = {}

    def silence(layer: int, outputs: Tensor) -> Tensor:
        found[layer] = [origin := torch.zeros(n_rows, *outputs.shape[2:], requires_grad=True)]
        return origin[:, None].to(outputs.device, outputs.dtype)

    def record(layer: int, output: Tensor) -> None:
        found[layer].append(output[:, 0].float().cpu())

    hooks = [
        (backend.hook_name(site, layer), partial(hook, layer))
        for site, hook in {"head_output": silence, "attn_out": record}.items()
        for layer in layers
    ]
    tokens = torch.ones(n_rows, 1, dtype=torch.long, device=backend.device)
    with backend.attached(hooks):
        backend.hooked(tokens, stop_at_layer=max(layers, default=0) + 1)
    return dict(found)


def _pulled_back(
    axes: Axes,
    origin: Float[Tensor, "row *width"],
    at_origin: Axes,
    inputs: Float[Tensor, "row *width"],
    outputs: Axes,
) -> tuple[Float[Tensor, "row *width"], Float[Tensor, " row"]]:
    """Axes on the inputs of a map that is linear but for a norm, and what it adds along `axes`."""

    def back(units: Tensor) -> Tensor:
        return torch.autograd.grad(at_origin, origin, units, retain_graph=True)[0]

    change = outputs - at_origin.detach()
    scale = (change.norm(dim=1) / _dot(back(normalize(change, dim=1)), inputs)).nan_to_num(0.0)
    pulled = einsum(back(normalize(axes, dim=1)), scale * axes.norm(dim=1), "r ..., r -> r ...")
    return pulled, _dot(at_origin.detach(), axes)


def _dot(first: Float[Tensor, "row *width"], second: Float[Tensor, "row *width"]) -> Tensor:
    return reduce(first * second, "row ... -> row", "sum")
