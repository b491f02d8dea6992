"""A layer × head scan, against TransformerLens's own patching loop."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from transformer_lens.patching import get_act_patch_attn_head_out_all_pos

import intent_interp as ii
from benchmarks.indirect_objects import ANSWERS, CLEAN, CORRUPT
from benchmarks.layers import TOLERANCE
from benchmarks.models import Models
from benchmarks.timing import interleaved

MODEL = "openai-community/gpt2"


def heads(models: Models) -> Iterator[dict[str, Any]]:
    """The loop gets all the pairs as one batch, with no gradients."""
    bridge, device = models.ours.hooked, models.ours.device
    clean, corrupt, answers = (
        torch.tensor(models.tokenizer(list(texts))["input_ids"], device=device)
        for texts in (CLEAN, CORRUPT, map("".join, ANSWERS))
    )

    def difference(logits: torch.Tensor) -> torch.Tensor:
        return -logits[:, -1].gather(1, answers).diff().mean()

    def ours() -> Any:
        return ii.patch(models.ours, CLEAN, CORRUPT, answers=ANSWERS, by="head").table["effect"]

    @torch.no_grad()
    def theirs() -> Any:
        logits, cache = bridge.run_with_cache(clean)
        patched = get_act_patch_attn_head_out_all_pos(bridge, corrupt, cache, difference)
        plain = difference(bridge(corrupt))
        return ((patched - plain) / (difference(logits) - plain)).flatten().cpu().numpy()

    models.ours.generate("Warm up.", max_new_tokens=1)
    first, second = interleaved([ours, theirs], 1)
    yield first.row("ours")
    yield second.row("TransformerLens", np.mean(np.abs(first.output - second.output) <= TOLERANCE))
