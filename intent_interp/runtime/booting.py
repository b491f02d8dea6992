"""Puts a `TransformerBridge` round a transformers model, and changes nothing else."""

import logging
from copy import deepcopy
from importlib.metadata import version
from typing import Any
from unittest import mock

import torch

from intent_interp.core import ModelError
from intent_interp.runtime.adapters import adapters_called
from intent_interp.runtime.joint_projections import keep_adapters


def require_working_bridge() -> None:
    installed = version("transformer-lens")
    if int(installed.split(".")[0]) < 4:
        raise ModelError(
            f"The bridge of transformer-lens {installed} silently ignores the cache. Upgrade to "
            "transformer-lens 4, or pass a HookedTransformer."
        )


def require_decoder(config: Any) -> None:
    if config.is_encoder_decoder or not hasattr(config.get_text_config(), "num_attention_heads"):
        raise ModelError(f"A {config.model_type} model is not a decoder-only transformer.")


def boot(network: Any, tokenizer: Any, **placement: Any) -> Any:
    # Importing the bridge silences transformers, which would hide the user's own missing weights.
    logger = logging.getLogger("transformers")
    level = logger.level
    from transformer_lens.model_bridge import TransformerBridge
    from transformer_lens.model_bridge.sources.transformers import source

    logger.setLevel(level)
    spare = deepcopy(tokenizer)
    # With no source to reload from, the bridge keeps the tokenizer's in-memory settings.
    spare.name_or_path = spare.init_kwargs["name_or_path"] = ""
    if not network.config.architectures:
        network.config.architectures = [type(network).__name__]
    name = network.config.name_or_path or network.config.model_type
    with torch.random.fork_rng([]):
        adapted = adapters_called(network, network)
        try:
            # Text needs no image processor, and the bridge would run `pip install` to get one.
            with mock.patch.object(source, "load_modality_processor"):
                bridge = TransformerBridge.boot_transformers(
                    name, hf_model=network, tokenizer=spare, **placement
                )
        except (ValueError, NotImplementedError) as error:
            raise ModelError(f"TransformerLens cannot run {name}: {error}") from error
        keep_adapters(bridge)
        if left_out := adapted - adapters_called(network, bridge):
            raise ModelError(
                f"TransformerLens would leave out {len(left_out)} of the adapter's layers. "
                "Merge the adapter before you load the model."
            )
    return bridge
