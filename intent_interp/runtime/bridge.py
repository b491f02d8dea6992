"""The backend for TransformerLens 4's `TransformerBridge`, which runs a transformers model."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.functional import pad
from transformer_lens.tools.analysis import logit_readout
from transformers.cache_utils import DynamicCache, DynamicLayer

from intent_interp.core import InputError, ModelError
from intent_interp.runtime.adapters import adapter_layers, require_runnable
from intent_interp.runtime.backend import Backend, CallListener, Hook
from intent_interp.runtime.caches import ForkedLayer, Forks, GrowingLayer, keep_rows
from intent_interp.runtime.edits import Edit
from intent_interp.runtime.fused import Shortcuts
from intent_interp.runtime.joint_projections import (
    is_adapted_share,
    keep_adapters,
    split_projections,
)
from intent_interp.runtime.packing import Packing
from intent_interp.runtime.unembedding import HALF_PRECISION, float32_logits

# Families tested to take a 4D mask and position ids as given, and to mix tokens only by attention.
TREE_FAMILIES = frozenset(
    {"gemma2", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "mixtral", "olmo2", "phi3"}
    | {"qwen2", "qwen3", "qwen3_moe", "smollm3"}
)
_TOKENWISE = ("GatedMLPBridge", "LinearBridge", "MLPBridge")
# Under these, the bridge computes from base weights, and so leaves an adapter out.
_READS_WEIGHTS = ("use_attn_in", "use_attn_result", "use_split_qkv_input")


class BridgeBackend(Backend):
    def __init__(self, bridge: Any) -> None:
        super().__init__(bridge, bridge.original_model)
        self._config = bridge.original_model.config
        source = self._config.name_or_path or self._config.model_type
        # A folder's full path would tie saved results to one machine.
        self.name = Path(source).resolve().name if Path(source).is_dir() else source
        self.revision = vars(bridge.original_model).get("_intent_interp_revision")
        self.load_again = vars(bridge.original_model).get("_intent_interp_load_again")
        self.model_type = self._config.model_type
        self.n_ctx = bridge.cfg.n_ctx
        settings = getattr(bridge.original_model, "generation_config", self._config)
        stop = settings.eos_token_id
        self.stop_tokens = frozenset([stop] if isinstance(stop, int) else stop or ())
        self.longest_short_rope = _longest_short_rope(self._config.get_text_config())
        self._shortcuts = Shortcuts(bridge)
        self._has_adapters = bool(adapter_layers(self.network))
        for config in getattr(self.network, "peft_config", {}).values():
            require_runnable(config)
        keep_adapters(bridge)
        self._never_run = split_projections(bridge)
        self._tokenwise = [
            list(filter(_is_tokenwise, block.modules()))
            for block in (bridge.blocks if self.model_type in TREE_FAMILIES else ())
        ]

    @contextmanager
    def inference(self) -> Iterator[None]:
        modes = [name for name in _READS_WEIGHTS if getattr(self.hooked.cfg, name, False)]
        modes += ["compatibility mode"] * bool(self.hooked._weights_processed)
        if self._has_adapters and modes:
            raise ModelError(
                f"With {modes[0]} on, TransformerLens leaves this model's adapter out. Merge the "
                "adapter before you load the model, or leave that off."
            )
        with super().inference():
            yield

    @contextmanager
    def running_with(self, hooks: Iterable[tuple[str, Hook]]) -> Iterator[None]:
        # A user's PyTorch hook may expect the attention pattern, which a fused kernel never forms.
        shortcuts = nullcontext() if self.user_hooks() else self._shortcuts.taken()
        with self.attached(hooks), shortcuts:
            yield

    def check(self, edit: Edit) -> None:
        if edit.site == "resid_mid":
            raise InputError(
                "On a TransformerBridge, a write at 'resid_mid' reaches the MLP but not the "
                "residual stream. Add at 'attn_out', or use 'resid_pre' or 'resid_post'."
            )
        super().check(edit)

    def _float32_unembeddings(self) -> Iterable[tuple[nn.Module, Hook]]:
        # With an adapter there, it is the layer beneath, or a copy that was trained in its place.
        return [
            (each, partial(float32_logits, each.weight, each.bias))
            for name, each in self.hooked.unembed.named_modules()
            if type(each) is nn.Linear and "lora_" not in name
        ]

    def packs_trees(self, length: int) -> bool:
        window = getattr(self._config, "sliding_window", None)
        return self._config.model_type in TREE_FAMILIES and (not window or length <= window)

    def new_cache(self, packing: Packing, prefix: Any) -> Any:
        if packing.visible is None:
            cache = deepcopy(prefix) if prefix is not None else DynamicCache(config=self._config)
            if prefix is not None:
                cache.reorder_cache(torch.zeros_like(packing.tokens[:, 0]))
            return cache
        # Without the config, no layer takes a tree's slots for positions outside its window.
        cache = DynamicCache()
        for index, layer in enumerate(prefix.layers if prefix is not None else []):
            cache.update(layer.keys, layer.values, index)
        return cache

    def prefill(
        self, packing: Packing, cache: Any = None, stop_at_layer: int | None = None
    ) -> Float[Tensor, "_ _ _"]:
        layout = {"attention_mask": pad(packing.real, (packing.n_cached, 0), value=True).long()}
        if packing.visible is not None:
            mask = torch.zeros_like(packing.visible, dtype=self.dtype)
            mask.masked_fill_(~packing.visible, torch.finfo(self.dtype).min)
            layout = {
                "attention_mask": rearrange(mask, "lane query key -> lane 1 query key"),
                "position_ids": packing.positions.clamp(min=0),
            }
        return self.hooked(
            packing.tokens,
            past_key_values=cache,
            use_cache=cache is not None,
            stop_at_layer=stop_at_layer,
            **layout,
        )

    def unpack(self, cache: Any, packing: Packing) -> Any:
        width = packing.tokens.shape[1]
        if packing.visible is None:
            cache.reorder_cache(packing.last_slots() // width)
            return cache
        paths = packing.padded_paths().clamp(min=0)
        # The kernel is the CPU's, and in half precision two parts would each be rounded.
        may_fork = self.device.type == "cpu" and self.dtype not in HALF_PRECISION
        forks = Forks.of(packing.paths) if may_fork else None
        rows = DynamicCache(config=self._config)
        for index in range(len(cache.layers)):
            packed = cache.layers.pop(0)  # Freed as we go, so the two caches never coexist whole.
            if type(rows.layers[index]) is not DynamicLayer:
                rows.update(*_along(paths, packed), index)
            elif forks and self._shortcuts.is_fused(index):
                trunks, tips = paths[forks.rows[:, 0], :-1], paths[:, -1:]
                rows.layers[index] = ForkedLayer(
                    _along(trunks, packed), _along(tips, packed), forks
                )
            else:
                rows.layers[index] = GrowingLayer(_along(paths, packed))
        return rows

    def step(
        self, tokens: Int[Tensor, "row 1"], mask: Bool[Tensor, "row so_far"], cache: Any
    ) -> Float[Tensor, "row 1 vocab"]:
        layout = {"attention_mask": mask.long()}
        if self.model_type in TREE_FAMILIES:  # To derive them, the bridge would wait for a GPU.
            layout["position_ids"] = mask.sum(dim=1, keepdim=True) - 1
        return self.hooked(tokens, past_key_values=cache, **layout)

    def keep_rows(self, cache: Any, rows: Int[Tensor, " row"]) -> None:
        keep_rows(cache.layers, rows)

    def tokenwise_parts(self) -> list[list[nn.Module]]:
        return [[part.original_component for part in parts] for parts in self._tokenwise]

    def readout(self, states: Float[Tensor, "row d_model"]) -> Float[Tensor, "row vocab"]:
        # By the model's own modules, which may have adapters and be on two devices.
        states = states[None]
        for part in self._readout_parts:
            states = part(states.to(next(part.parameters(), states).device, self.dtype))
        return self.hooked.adapter.apply_output_logits_transform(states[0])

    @cached_property
    def _readout_parts(self) -> list[nn.Module]:
        try:
            # TransformerLens knows the models whose logits come by some other way.
            logit_readout(self.hooked, torch.zeros(1, self.d_model), apply_ln=False)
            return [self.hooked.ln_final, self.hooked.unembed]
        except (AttributeError, ValueError, NotImplementedError) as error:
            raise ModelError(f"{self.name} has no logit lens: {error}") from error

    def listen(self, listener: CallListener, cleanup: ExitStack) -> None:
        def announce(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            inputs = (*args[:1], kwargs.get("input_ids"), kwargs.get("inputs_embeds"))
            cache = kwargs.get("past_key_values")
            listener(
                next(given for given in inputs if given is not None),
                kwargs.get("attention_mask"),
                0 if cache is None else int(cache.get_seq_length()),
            )

        # On the inner model, because run_with_cache and the generators bypass the bridge's call.
        cleanup.enter_context(self.network.register_forward_pre_hook(announce, with_kwargs=True))


def _is_tokenwise(part: Any) -> bool:
    """Not the share of an adapted joint projection, which must see the same input as the others."""
    return type(part).__name__ in _TOKENWISE and not is_adapted_share(part.original_component)


def _along(paths: Int[Tensor, "row position"], packed: Any) -> Float[Tensor, "2 row _ position _"]:
    """The keys and the values of a packed layer's slots."""
    paths, (_, n_heads, width, _) = paths.to(packed.keys.device)[:, None], packed.keys.shape
    places = paths // width, torch.arange(n_heads, device=paths.device)[:, None], paths % width
    return torch.stack([packed.keys[places], packed.values[places]])


def _longest_short_rope(config: Any) -> float:
    ropes = getattr(config, "rope_parameters", None) or {}
    for rope in (ropes, *ropes.values()):  # Some models have one for each type of layer.
        if isinstance(rope, dict) and rope.get("rope_type") == "longrope":
            return rope["original_max_position_embeddings"]
    return math.inf
