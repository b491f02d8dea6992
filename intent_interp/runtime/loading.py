"""From a hub name, a folder or a loaded object to a `Model`."""

import datetime
import os
import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from intent_interp.core import InputError, checks
from intent_interp.runtime import checkpoints
from intent_interp.runtime.adapters import require_runnable
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.booting import boot, require_decoder, require_working_bridge
from intent_interp.runtime.chat import DEFAULT_DATE
from intent_interp.runtime.devices import best_device, checked_device
from intent_interp.runtime.encoding import Encoder
from intent_interp.runtime.engine import Runtime
from intent_interp.runtime.hooked_transformer import HookedTransformerBackend
from intent_interp.runtime.model import Model

# A `Model`, or a TransformerLens object as it is.
AnyModel = Model | nn.Module

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

# Booting replaces a bridge's tokenizer. This lets `model.hooked` encode as `model` does.
_booted: WeakKeyDictionary[Any, Encoder] = WeakKeyDictionary()


def load_model(
    source: object,
    *,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    revision: str | None = None,
    system: str | None = None,
    template_kwargs: Mapping[str, Any] | None = None,
    date: datetime.date | str = DEFAULT_DATE,
    tokenizer: Any = None,
    memory_budget: float | None = None,
    device_map: str | Mapping[str, Any] | None = None,
) -> Model:
    """Load a causal language model.

    Args:
        source: A hub name or a folder, of a model or an adapter; a loaded transformers or PEFT
            model (with `tokenizer`); a `TransformerBridge` or a `HookedTransformer`.
        device: By default CUDA, else MPS, else the CPU. A loaded model stays where it is.
        dtype: "float32", "bfloat16" or "float16". By default float32 on the CPU and the
            checkpoint's own on a GPU. A loaded model keeps its own.
        revision: A branch, tag or commit on the hub.
        system: A system prompt for every analysis.
        template_kwargs: Passed to the chat template. Thinking is off unless set here.
        date: Today's date, for a chat template that states it.
        tokenizer: Used in place of the source's own. It is copied, never changed.
        memory_budget: Bytes that one batch may take. By default half of what is free, and at
            most 4 GiB on the CPU. If given, it also bounds the CPU's packed copy of the weights.
        device_map: In place of `device`, spreads a model over several GPUs: "auto", or anything
            else that transformers takes. Offloading to the CPU or to disk is refused.
    """
    if dtype is not None:
        dtype = DTYPES[checks.choice(str(dtype).removeprefix("torch."), "dtype", DTYPES)]
    if memory_budget is not None:
        memory_budget = int(checks.number(memory_budget, "memory_budget", at_least=1))
    place = None if device is None else checked_device(device)
    settings: dict[str, Any] = {
        "system": system,
        "template_kwargs": dict(template_kwargs or {}),
        "date": _checked_date(date),
    }
    if device_map is not None and (place or not isinstance(source, str | os.PathLike)):
        raise InputError("device_map= applies to a hub name or a folder, and in place of device=.")
    if isinstance(source, str | os.PathLike):
        network, tokenizer = _pretrained(
            os.fspath(source), place, dtype, revision, tokenizer, device_map
        )
        hooked = _boot(network, tokenizer, settings)
    elif revision is not None:
        raise InputError("revision= applies to a hub name, not to a model that is already loaded.")
    elif _is_a(source, "PreTrainedModel", "PeftModel", "PeftMixedModel"):
        hooked = _adopt(source, tokenizer, settings, device=place, dtype=dtype)
    else:
        hooked = source
    backend = _backend(hooked)
    if (place or backend.device).type != backend.device.type or dtype not in (None, backend.dtype):
        raise InputError(
            f"This model is already loaded on {backend.device} in {backend.dtype}. "
            "Move it yourself with .to(), or leave device= and dtype= out."
        )
    encoder = replace(_encoder(hooked, tokenizer), **settings)
    return Model(Runtime(backend, encoder, memory_budget))


def runtime_of(model: object) -> Runtime:
    if isinstance(model, Model):
        return model._runtime
    return Runtime(_backend(model), _encoder(model, None), memory_budget=None)


def _is_a(value: object, *class_names: str) -> bool:
    """By name, since no one version of TransformerLens has both of its classes working."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)


def _backend(hooked: Any) -> Backend:
    if _is_a(hooked, "HookedTransformer"):
        return HookedTransformerBackend(hooked)
    if not _is_a(hooked, "TransformerBridge"):
        raise InputError(
            f"Expected a model from load_model(), a TransformerBridge or a HookedTransformer, "
            f"not {type(hooked).__name__}."
        )
    require_working_bridge()
    require_decoder(hooked.original_model.config)
    from intent_interp.runtime.bridge import BridgeBackend

    return BridgeBackend(hooked)


def _encoder(hooked: Any, tokenizer: Any) -> Encoder:
    if tokenizer is not None:
        return Encoder(deepcopy(tokenizer), _added_prefix(tokenizer))
    if hooked in _booted:
        return _booted[hooked]
    if hooked.tokenizer is None:
        raise InputError("This model has no tokenizer. Pass one: load_model(model, tokenizer=...).")
    # Plain prompts open as they do in this object's own to_tokens.
    bos = hooked.tokenizer.bos_token_id
    prefix = (bos,) if hooked.cfg.default_prepend_bos and bos is not None else ()
    return Encoder(deepcopy(hooked.tokenizer), prefix)


def _added_prefix(tokenizer: Any) -> tuple[int, ...]:
    """What the tokenizer puts before a text by default, such as a beginning-of-text token."""
    with_additions = tokenizer.encode("a")
    first = tokenizer.encode("a", add_special_tokens=False)[0]
    return tuple(with_additions[: with_additions.index(first)])


def _checked_date(date: object) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(date)).date()
    except ValueError as error:
        raise InputError(f"date must be written like '2026-01-15', not {date!r}.") from error


def _pretrained(
    name: str,
    device: torch.device | None,
    dtype: torch.dtype | None,
    revision: str | None,
    tokenizer: Any,
    device_map: Any,
) -> tuple[nn.Module, Any]:
    require_working_bridge()
    checkpoint = checkpoints.find(name, revision)
    network = checkpoints.load_network(checkpoint, device or best_device(), dtype, device_map)
    tokenizer = checkpoints.load_tokenizer(checkpoint) if tokenizer is None else tokenizer
    vars(network)["_intent_interp_revision"] = checkpoint.commit  # transformers keeps no record.
    source = folder.resolve() if (folder := Path(checkpoint.name)).is_dir() else checkpoint.name
    vars(network)["_intent_interp_load_again"] = partial(
        load_model, source, revision=checkpoint.commit, dtype=network.dtype, tokenizer=tokenizer
    )
    return network, tokenizer


def _adopt(source: Any, tokenizer: Any, settings: dict[str, Any], **placement: Any) -> Any:
    if tokenizer is None:
        raise InputError("A loaded transformers model needs its tokenizer: pass tokenizer=.")
    for config in getattr(source, "peft_config", {}).values():
        require_runnable(config)
    # PEFT puts its adapters into the layers of the model that it wraps.
    network = next(each for each in source.modules() if _is_a(each, "PreTrainedModel"))
    # Booting twice would wrap the wrappers.
    if "_intent_interp_bridge" not in vars(network):
        require_working_bridge()
        require_decoder(network.config)
        warnings.warn(
            "Booting TransformerLens alters this transformers model in place: its attention "
            "becomes eager, its state-dict keys change and save_pretrained stops working. "
            "Pass a copy to keep the original.",
            stacklevel=3,
        )
        vars(network)["_intent_interp_bridge"] = _boot(network, tokenizer, settings, **placement)
    return vars(network)["_intent_interp_bridge"]


def _boot(network: Any, tokenizer: Any, settings: dict[str, Any], **placement: Any) -> Any:
    bridge = boot(network, tokenizer, **placement)
    _booted[bridge] = replace(_encoder(bridge, tokenizer), **settings)
    return bridge
