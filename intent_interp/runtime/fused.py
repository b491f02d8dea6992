"""Runs the parts of a bridged block that nobody has hooked as transformers wrote them.

The bridge wraps every layer in hook points and spells attention out step by step, which at large
batches takes longer than the weight products do. A part with a hook anywhere inside keeps the
bridge's own code, and everything is put back on the way out.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

from transformer_lens.hook_points import HookPoint
from transformers import AttentionInterface

from intent_interp.runtime.attention import attend

# Families tested to give the same logits either way: no soft-capping, sinks or joint projections.
FAMILIES = frozenset(
    {"gemma3_text", "llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "smollm3"}
)
_ATTENTION = {"PositionEmbeddingsAttentionBridge", "_SmolLM3AttentionBridge"}
_WRAPPERS = {*_ATTENTION, "GatedMLPBridge", "LinearBridge", "RMSNormalizationBridge"}
_KERNEL = "intent_interp_fused"


class Shortcuts:
    def __init__(self, bridge: Any) -> None:
        self._bridge = bridge
        family = bridge.original_model.config.model_type
        self._hook_points = {
            part: [point for point in part.modules() if isinstance(point, HookPoint)]
            for part in bridge.blocks.modules()
            if family in FAMILIES and type(part).__name__ in _WRAPPERS
        }

    @contextmanager
    def taken(self) -> Iterator[None]:
        """For inference only. Enter it once all hooks are attached."""
        # Only the bridge's own code reads weights that it has processed.
        is_stock = not (self._bridge.compatibility_mode or self._bridge._weights_processed)
        with ExitStack() as cleanup:
            for part, points in self._hook_points.items() if is_stock else ():
                if "forward" not in vars(part) and not any(each._forward_hooks for each in points):
                    _bypass(part, cleanup)
            yield

    def is_fused(self, block: int) -> bool:
        """Whether its attention is ours, as things stand."""
        config = getattr(self._bridge.blocks[block].attn.original_component, "config", None)
        return getattr(config, "_attn_implementation", None) == _KERNEL


def _bypass(part: Any, cleanup: ExitStack) -> None:
    original = part.original_component
    cleanup.callback(vars(part).pop, "forward", None)
    vars(part)["forward"] = original.forward
    if type(part).__name__ in _ATTENTION:
        # A copy for this layer alone: the model goes on building the masks that the bridge needs.
        fused = copy(original.config)
        fused._attn_implementation_internal = _KERNEL
        cleanup.callback(vars(original).update, config=original.config)
        vars(original)["config"] = fused


AttentionInterface.register(_KERNEL, attend)
