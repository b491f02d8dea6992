"""From a hub name, a folder or a loaded object to a `Model`."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from intent_interp import checks
from intent_interp.errors import InputError, ModelError
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.encoding import Encoder
from intent_interp.runtime.engine import Runtime
from intent_interp.runtime.hooked_transformer import HookedTransformerBackend
from intent_interp.runtime.memory import free_memory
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
    tokenizer: Any = None,
    memory_budget: float | None = None,
    device_map: str | Mapping[str, Any] | None = None,
) -> Model:
    """Load a causal language model.

    Args:
        source: A hub name, a folder, a loaded transformers model (with `tokenizer`), a
            `TransformerBridge` or a `HookedTransformer`.
        device: By default CUDA, else MPS, else the CPU. A loaded model stays where it is.
        dtype: "float32", "bfloat16" or "float16". By default float32 on the CPU and the
            checkpoint's own on a GPU. A loaded model keeps its own.
        revision: A branch, tag or commit on the hub.
        system: A system prompt for every analysis.
        template_kwargs: Passed to the chat template. Thinking is off unless set here.
        tokenizer: Used in place of the source's own. It is copied, never changed.
        memory_budget: Bytes that one batch may take. By default half of what is free, and at
            most 4 GiB on the CPU.
        device_map: In place of `device`, spreads a model over several GPUs: "auto", or anything
            else that transformers takes. Offloading to the CPU or to disk is refused.
    """
    if dtype is not None:
        dtype = DTYPES[checks.choice(str(dtype).removeprefix("torch."), "dtype", DTYPES)]
    if memory_budget is not None:
        memory_budget = int(checks.number(memory_budget, "memory_budget", at_least=1))
    place = None if device is None else _checked_device(device)
    settings: dict[str, Any] = {"system": system, "template_kwargs": dict(template_kwargs or {})}
    if device_map is not None and (place or not isinstance(source, str | os.PathLike)):
        raise InputError("device_map= applies to a hub name or a folder, and in place of device=.")
    if isinstance(source, str | os.PathLike):
        network, tokenizer = _pretrained(
            os.fspath(source), place, dtype, revision, tokenizer, device_map
        )
        hooked = _boot(network, tokenizer, settings)
    elif revision is not None:
        raise InputError("revision= applies to a hub name, not to a model that is already loaded.")
    elif _is_a(source, "PreTrainedModel"):
        hooked = _adopt(source, place, dtype, tokenizer, settings)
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


def require_findable(name: str) -> None:
    """Fail on a mistyped name now, without loading any weights."""
    from transformers import AutoConfig

    with _explaining_failure(name):
        _require_decoder(AutoConfig.from_pretrained(os.path.expanduser(name)))  # noqa: PTH111


def runtime_of(model: object) -> Runtime:
    if isinstance(model, Model):
        return model._runtime
    return Runtime(_backend(model), _encoder(model, None), memory_budget=None)


def _is_a(value: object, class_name: str) -> bool:
    """By name, since no one version of TransformerLens has both of its classes working."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)


def _backend(hooked: Any) -> Backend:
    if _is_a(hooked, "HookedTransformer"):
        return HookedTransformerBackend(hooked)
    if not _is_a(hooked, "TransformerBridge"):
        raise InputError(
            f"Expected a model from load_model(), a TransformerBridge or a HookedTransformer, "
            f"not {type(hooked).__name__}."
        )
    _require_working_bridge()
    _require_decoder(hooked.original_model.config)
    from intent_interp.runtime.bridge import BridgeBackend

    return BridgeBackend(hooked)


def _require_working_bridge() -> None:
    installed = version("transformer-lens")
    if int(installed.split(".")[0]) < 4:
        raise ModelError(
            f"The bridge of transformer-lens {installed} silently ignores the cache. Upgrade to "
            "transformer-lens 4, or pass a HookedTransformer."
        )


def _require_decoder(config: Any) -> None:
    if config.is_encoder_decoder or not hasattr(config.get_text_config(), "num_attention_heads"):
        raise ModelError(f"A {config.model_type} model is not a decoder-only transformer.")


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


def _checked_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Device {device!r} is not available here. Leave device= out.") from error


def _best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def _pretrained(
    name: str,
    device: torch.device | None,
    dtype: torch.dtype | None,
    revision: str | None,
    tokenizer: Any,
    device_map: Any,
) -> tuple[nn.Module, Any]:
    _require_working_bridge()
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
    from transformers.utils import cached_file, extract_commit_hash

    device = device or _best_device()
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would rewrite a hub name on Windows)
    with _explaining_failure(name):
        # A branch can move between two downloads, so every file comes from one commit.
        commit = extract_commit_hash(cached_file(name, "config.json", revision=revision), None)
        revision = commit or revision  # None would mean main, whatever was asked for.
        config = AutoConfig.from_pretrained(name, revision=revision)
        _require_decoder(config)
        dtype = dtype or (device.type != "cpu" and config.dtype) or torch.float32
        with torch.device("meta"):
            n_parameters = AutoModelForCausalLM.from_config(deepcopy(config)).num_parameters()
        needed, free = n_parameters * dtype.itemsize, free_memory(device)
        if needed > free and device_map is None:
            smaller = "dtype='bfloat16' or " if dtype == torch.float32 else ""
            raise ModelError(
                f"{name} needs {needed / 1e9:.1f} GB of memory in {dtype}, and {device} has "
                f"{free / 1e9:.1f} GB free. Try {smaller}a smaller model."
            )
        if tokenizer is None:
            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        network = AutoModelForCausalLM.from_pretrained(
            name, revision=revision, dtype=dtype, device_map=device_map or device
        )
    if any(weights.is_meta for weights in network.parameters()):
        raise ModelError(f"{name} does not fit these devices without offloading. Give it more.")
    vars(network)["_intent_interp_revision"] = commit  # transformers keeps no record of it.
    source = Path(name).resolve() if Path(name).is_dir() else name
    vars(network)["_intent_interp_load_again"] = partial(
        load_model, source, revision=commit, dtype=dtype, tokenizer=tokenizer
    )
    return network, tokenizer


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if "gated" in str(error):
            fix = "It is gated: accept its licence on huggingface.co, then run `hf auth login`."
        else:
            fix = (
                "Check the name or folder, the revision and your connection; if the model is "
                "private or gated, run `hf auth login`."
            )
        cause = str(error).partition("\n")[0]
        raise ModelError(f"Cannot load the model {name!r}. {fix} ({cause})") from error


def _adopt(
    network: Any,
    device: torch.device | None,
    dtype: torch.dtype | None,
    tokenizer: Any,
    settings: dict[str, Any],
) -> Any:
    if tokenizer is None:
        raise InputError("A loaded transformers model needs its tokenizer: pass tokenizer=.")
    # Booting twice would wrap the wrappers.
    if "_intent_interp_bridge" not in vars(network):
        _require_working_bridge()
        _require_decoder(network.config)
        warnings.warn(
            "Booting TransformerLens alters this transformers model in place: its attention "
            "becomes eager, its state-dict keys change and save_pretrained stops working. "
            "Pass a copy to keep the original.",
            stacklevel=3,
        )
        bridge = _boot(network, tokenizer, settings, device=device, dtype=dtype)
        vars(network)["_intent_interp_bridge"] = bridge
    return vars(network)["_intent_interp_bridge"]


def _boot(network: Any, tokenizer: Any, settings: dict[str, Any], **placement: Any) -> Any:
    from transformer_lens.model_bridge import TransformerBridge

    spare = deepcopy(tokenizer)
    # With no source to reload from, the bridge keeps the tokenizer's in-memory settings.
    spare.name_or_path = spare.init_kwargs["name_or_path"] = ""
    if not network.config.architectures:
        network.config.architectures = [type(network).__name__]
    name = network.config.name_or_path or network.config.model_type
    try:
        bridge = TransformerBridge.boot_transformers(
            name, hf_model=network, tokenizer=spare, **placement
        )
    except ValueError as error:
        raise ModelError(f"TransformerLens cannot run {name}: {error}") from error
    _booted[bridge] = replace(_encoder(bridge, tokenizer), **settings)
    return bridge
