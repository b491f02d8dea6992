"""Fused attention, for the layers of a batch that have no hook inside."""

from typing import Any

import torch
from einops import rearrange, repeat
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from intent_interp.runtime.caches import ForkedLayer


def attend(
    module: nn.Module,
    query: Float[Tensor, "row head new d"],
    key: Float[Tensor, "row kv_head so_far d"] | ForkedLayer,
    value: Float[Tensor, "row kv_head so_far d"] | None,
    mask: Float[Tensor, "#row 1 new so_far"],
    scaling: float,
    **_: Any,
) -> tuple[Float[Tensor, "row new head d"], None]:
    """Heads that share keys become extra queries, so the cache is never copied for each."""
    n_kv_heads = (key.keys if isinstance(key, ForkedLayer) else key).shape[1]
    group, is_one_token = query.shape[1] // n_kv_heads, query.shape[2] == 1
    query = rearrange(query, "row (kv group) new d -> row kv (group new) d", group=group)
    if not is_one_token:
        mask = repeat(mask, "row 1 new key -> row 1 (group new) key", group=group)
    if isinstance(key, ForkedLayer):
        mixed = _over_forks(query, key, mask, scaling)
    else:
        mixed = scaled_dot_product_attention(query, key, value, mask, scale=scaling)  # type: ignore[arg-type]
    return rearrange(mixed, "row kv (group new) d -> row new (kv group) d", group=group), None


def _over_forks(
    query: Float[Tensor, "row kv group d"],
    layer: ForkedLayer,
    mask: Float[Tensor, "row 1 1 so_far"],
    scaling: float,
) -> Float[Tensor, "row kv group d"]:
    """All the rows of a trunk attend to it together, and each to its own tokens. The two results
    are then mixed by the weight that each part would have had in one softmax."""
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    rows, (trunk, number) = layer.forks.rows, layer.forks.places
    together = rearrange(query[rows], "trunk n kv group d -> trunk kv (n group) d")
    padding = mask[rows[:, 0], :, :, : layer.trunks.shape[3]]
    shared, shared_weight = (
        each.unflatten(2, (rows.shape[1], -1))[trunk, :, number]
        for each in flash(together, *layer.trunks, attn_mask=padding, scale=scaling)
    )
    own, own_weight = flash(query, layer.keys, layer.values, scale=scaling)
    return torch.lerp(shared, own, (own_weight - shared_weight).sigmoid()[..., None].to(own))
