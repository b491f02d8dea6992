"""PEFT adapters: which kinds can be run, and their state."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from intent_interp.core import ModelError

_STATE = ("active_adapters", "disable_adapters", "merged_adapters", "scaling")
# These act through the `PeftModel`'s own forward, or need arguments that only it passes.
_NOT_IN_LAYERS = ("ADAPTION_PROMPT", "POLY", "XLORA")


def adapter_layers(network: nn.Module) -> list[Any]:
    """By their class alone: PEFT may not be installed, and a bridge passes attributes through."""
    return [
        module
        for module in network.modules()
        if type(module).__module__.startswith("peft.") and hasattr(module, "enable_adapters")
    ]


def adapter_state(network: nn.Module) -> list[Any]:
    return [[getattr(layer, name, None) for name in _STATE] for layer in adapter_layers(network)]


def active_adapters(network: nn.Module) -> list[str]:
    layers = [layer for layer in adapter_layers(network) if not layer.disable_adapters]
    return sorted({name for layer in layers for name in layer.active_adapters})


def adapters_called(network: nn.Module, forward: Callable[[torch.Tensor], Any]) -> set[nn.Module]:
    """The adapted layers that take part in a short pass."""
    called: set[nn.Module] = set()
    with ExitStack() as cleanup, torch.no_grad():
        for layer in (layers := adapter_layers(network)):
            cleanup.enter_context(layer.register_forward_pre_hook(lambda own, _: called.add(own)))
        if layers:
            forward(torch.arange(2, device=next(network.parameters()).device)[None])
    return called


def require_runnable(config: Any) -> None:
    """Of an adapter's config."""
    kind = "Activated LoRA" if getattr(config, "alora_invocation_tokens", None) else None
    if config.is_prompt_learning or config.peft_type in _NOT_IN_LAYERS:
        kind = config.peft_type.value
    if kind:
        raise ModelError(
            f"An adapter of the kind {kind} acts outside the model's layers, where it would be "
            "left out. Use one that changes the layers, such as LoRA."
        )


@contextmanager
def adapters_disabled(network: nn.Module) -> Iterator[None]:
    if not (layers := adapter_layers(network)):
        raise ModelError("This model has no adapter to disable.")
    if any(map(_alters_base, getattr(network, "peft_config", {}).values())):
        raise ModelError(
            "This adapter changed its base model's own weights or biases, so disabling it would "
            "not give that model back. Load the base model by its name."
        )
    with ExitStack() as cleanup:
        # Enabling an adapter also makes it trainable.
        for weights in network.parameters():
            cleanup.callback(weights.requires_grad_, weights.requires_grad)
        for layer in layers:
            cleanup.callback(layer.enable_adapters, not layer.disable_adapters)
            layer.enable_adapters(False)
        yield


def _alters_base(config: Any) -> bool:
    start = str(getattr(config, "init_lora_weights", ""))
    is_carved = start.startswith(("corda", "loftq", "lora_ga", "olora", "pissa"))
    return is_carved or getattr(config, "bias", "none") != "none"
