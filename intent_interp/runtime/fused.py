"""Runs the parts of a bridged block that nobody has hooked as transformers wrote them.

The bridge wraps every layer in hook points and spells attention out step by step, which at large
batches takes longer than the weight products do. A part with a hook anywhere inside keeps the
bridge's own code, and everything is put back on the way out.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any, NamedTuple

from torch import nn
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


class _Place(NamedTuple):
    """Where a wrapper stands in the transformers model, and the hook points inside it."""

    siblings: dict[str, Any]
    name: str
    wrapper: Any
    points: list[HookPoint]


class Shortcuts:
    def __init__(self, bridge: Any) -> None:
        self._bridge = bridge
        is_known = bridge.original_model.config.model_type in FAMILIES
        self._places = [
            _Place(parent._modules, name, part, _points_in(part))
            for parent in (bridge.blocks.modules() if is_known else ())
            if not type(parent).__module__.startswith("transformer_lens.")
            for name, part in parent._modules.items()
            if type(part).__name__ in _WRAPPERS
        ]

    @contextmanager
    def taken(self) -> Iterator[None]:
        """For inference only. Enter it once all hooks are attached."""
        # Only the bridge's own code reads weights that it has processed.
        is_stock = not (self._bridge.compatibility_mode or self._bridge._weights_processed)
        with ExitStack() as cleanup:
            for place in filter(_is_idle, self._places if is_stock else ()):
                _bypass(place, cleanup)
            yield

    def is_fused(self, block: int) -> bool:
        """Whether its attention is ours, as things stand."""
        config = getattr(self._bridge.blocks[block].attn.original_component, "config", None)
        return getattr(config, "_attn_implementation", None) == _KERNEL


def _points_in(part: nn.Module) -> list[HookPoint]:
    return [each for each in part.modules() if isinstance(each, HookPoint)]


def _is_idle(place: _Place) -> bool:
    is_untouched = place.siblings.get(place.name) is place.wrapper
    is_untouched &= "forward" not in vars(place.wrapper)
    return is_untouched and not any(point._forward_hooks for point in place.points)


def _bypass(place: _Place, cleanup: ExitStack) -> None:
    original = place.wrapper.original_component
    cleanup.callback(place.siblings.update, {place.name: place.wrapper})
    place.siblings[place.name] = original
    if type(place.wrapper).__name__ in _ATTENTION:
        # A copy for this layer alone: the model goes on building the masks that the bridge needs.
        fused = copy(original.config)
        fused._attn_implementation_internal = _KERNEL
        cleanup.callback(vars(original).update, config=original.config)
        vars(original)["config"] = fused


AttentionInterface.register(_KERNEL, attend)
