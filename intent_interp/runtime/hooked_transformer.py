"""The backend for TransformerLens 3's `HookedTransformer`: its own cache, and no 4D mask."""

from collections.abc import Iterable
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from intent_interp.runtime.backend import Backend, CallListener, Hook
from intent_interp.runtime.packing import Packing
from intent_interp.runtime.unembedding import float32_logits


class HookedTransformerBackend(Backend):
    def __init__(self, hooked: Any) -> None:
        super().__init__(hooked, hooked)
        self.name = hooked.cfg.model_name
        self.n_ctx = hooked.cfg.n_ctx

    def _float32_unembeddings(self) -> Iterable[tuple[nn.Module, Hook]]:
        unembed = self.hooked.unembed

        def forward(states: Float[Tensor, "*token d_model"]) -> Float[Tensor, "*token vocab"]:
            return unembed.hook_out(
                float32_logits(unembed.W_U.T, unembed.b_U, unembed.hook_in(states))
            )

        return [(unembed, forward)]

    def packs_trees(self, length: int) -> bool:
        return False

    def new_cache(self, packing: Packing, prefix: Any) -> Any:
        from transformer_lens.cache.key_value_cache import TransformerLensKeyValueCache

        if prefix is not None:
            cache = deepcopy(prefix)
            self.keep_rows(cache, torch.zeros_like(packing.tokens[:, 0]))
            return cache
        return TransformerLensKeyValueCache.init_cache(
            self.hooked.cfg, self.device, len(packing.tokens)
        )

    def prefill(
        self, packing: Packing, cache: Any = None, stop_at_layer: int | None = None
    ) -> Float[Tensor, "_ _ _"]:
        return self.hooked(
            packing.tokens,
            attention_mask=packing.real.long(),
            past_kv_cache=cache,
            stop_at_layer=stop_at_layer,
        )

    def unpack(self, cache: Any, packing: Packing) -> Any:
        self.keep_rows(cache, packing.last_slots() // packing.tokens.shape[1])
        return cache

    def step(
        self, tokens: Int[Tensor, "row 1"], mask: Bool[Tensor, "row so_far"], cache: Any
    ) -> Float[Tensor, "row 1 vocab"]:
        # The cache remembers the mask of what it holds.
        return self.hooked(tokens, attention_mask=mask[:, -1:].long(), past_kv_cache=cache)

    def keep_rows(self, cache: Any, rows: Int[Tensor, " row"]) -> None:
        cache.previous_attention_mask = cache.previous_attention_mask[rows]
        for entry in cache.entries:
            rows = rows.to(entry.past_keys.device)
            entry.past_keys, entry.past_values = entry.past_keys[rows], entry.past_values[rows]

    def readout(self, states: Float[Tensor, "row d_model"]) -> Float[Tensor, "row vocab"]:
        states = states.to(self.hooked.W_U)[None]
        return self.hooked(states, start_at_layer=self.n_layers)[0]

    def listen(self, listener: CallListener, cleanup: ExitStack) -> None:
        # generate() and start_at_layer skip the embedding, so a block must do the announcing.
        embedded: list[Tensor] = []

        def remember(_: nn.Module, args: tuple[Any, ...]) -> None:
            embedded[:] = args[:1]

        def announce(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            entry = kwargs.get("past_kv_cache_entry")
            has_tokens = embedded and embedded[0].shape == args[0].shape[:2]
            listener(
                embedded[0] if has_tokens else args[0],
                kwargs.get("attention_mask"),
                0 if entry is None else entry.past_keys.shape[1],
            )

        cleanup.enter_context(self.hooked.embed.register_forward_pre_hook(remember))
        for block in self.hooked.blocks:
            cleanup.enter_context(block.register_forward_pre_hook(announce, with_kwargs=True))
