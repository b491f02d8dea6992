"""Steered greedy replies by other tools, each driven as fast as its interface allows.

Every function takes a prompt and a vector for each row, and adds the vector at one block's output
from the last prompt token on. So several conditions share a batch, as they do in ours.
"""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import DynamicCache

from benchmarks.models import Models, sharing_weights

Vectors = Float[Tensor, "row d_model"]


def transformers(
    models: Models,
    prompts: Sequence[str],
    layer: int,
    vectors: Vectors,
    n_tokens: int,
    **options: Any,
) -> list[str]:
    def add(_: Any, __: Any, output: Tensor) -> None:
        output[:, -1] += vectors

    with models.plain.model.layers[layer].register_forward_hook(add):
        return _generated(models, prompts, n_tokens, **options)


def steering_vectors(
    models: Models, prompts: Sequence[str], layer: int, vectors: Vectors, n_tokens: int
) -> list[str]:
    from steering_vectors import SteeringVector

    # It holds one vector, but its operator may give each row another.
    steering = SteeringVector({layer: vectors[0]})
    with steering.apply(models.plain, operator=lambda *_: vectors[:, None], min_token_index=-1):
        return _generated(models, prompts, n_tokens)


def nnsight(
    models: Models, prompts: Sequence[str], layer: int, vectors: Vectors, n_tokens: int
) -> list[str]:
    traced, batch = traced_copy(models), models.encode(prompts)
    with traced.generate(batch, max_new_tokens=n_tokens, do_sample=False) as tracer:
        for _ in tracer.iter[:n_tokens]:
            traced.model.layers[layer].output[:, -1] += vectors
        tokens = tracer.result.save()
    return models.decode(tokens[:, batch["input_ids"].shape[1] :])


def transformer_lens(
    models: Models, prompts: Sequence[str], layer: int, vectors: Vectors, n_tokens: int
) -> list[str]:
    """A hook and a cached decoding loop on the stock bridge."""

    def add(state: Tensor, hook: Any) -> None:
        state[:, -1] += vectors

    bridge, batch = models.ours.hooked, models.encode(prompts)
    tokens, mask, past = batch["input_ids"], batch["attention_mask"], DynamicCache()
    end, replies = models.tokenizer.eos_token_id, []
    with bridge.hooks([(f"blocks.{layer}.hook_resid_post", add)]):
        for _ in range(n_tokens):
            logits = bridge(tokens, attention_mask=mask, past_key_values=past, logits_to_keep=1)
            tokens = logits[:, -1:].argmax(dim=-1)
            replies.append(tokens.masked_fill(replies[-1] == end, end) if replies else tokens)
            if (replies[-1] == end).all():
                break
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    return models.decode(torch.cat(replies, dim=1))


@cache
def traced_copy(models: Models) -> Any:
    """A copy, since nnsight wraps every module and would slow the other baselines."""
    from nnsight import TransformersModel

    return TransformersModel(
        sharing_weights(models.plain), tokenizer=deepcopy(models.tokenizer), task="text-generation"
    )


def _generated(models: Models, prompts: Sequence[str], n_tokens: int, **options: Any) -> list[str]:
    batch = models.encode(prompts)
    options |= {"max_new_tokens": n_tokens, "pad_token_id": models.tokenizer.eos_token_id}
    tokens = models.plain.generate(**batch, do_sample=False, **options)
    return models.decode(tokens[:, batch["input_ids"].shape[1] :])
