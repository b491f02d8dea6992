"""Unembeds in float32. In bfloat16, a logit of 20 would be rounded to the nearest 0.125."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import linear

HALF_PRECISION = (torch.bfloat16, torch.float16)
# Converted at a time: a float32 copy of a whole unembedding can take gigabytes.
CHUNK_WEIGHTS = 2**24


def float32_logits(
    weight: Float[Tensor, "vocab d_model"],
    bias: Float[Tensor, " vocab"] | None,
    states: Float[Tensor, "*token d_model"],
) -> Float[Tensor, "*token vocab"]:
    states = states.to(weight.device, torch.float32)
    chunks = weight.split(CHUNK_WEIGHTS // weight.shape[1])
    logits = torch.cat([linear(states, chunk.float()) for chunk in chunks], dim=-1)
    return logits if bias is None else logits + bias
