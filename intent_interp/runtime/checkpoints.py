"""From a hub name or a folder to a transformers model: whole, and from one commit."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch

from intent_interp.core import ModelError
from intent_interp.runtime.adapters import require_runnable
from intent_interp.runtime.booting import require_decoder
from intent_interp.runtime.cpu_matmul import make_room
from intent_interp.runtime.devices import free_memory

N_NAMED = 4


class Checkpoint(NamedTuple):
    """A hub name at a commit, or a folder. An adapter's `config` is PEFT's, and it has a `base`."""

    name: str
    revision: str | None
    commit: str | None
    config: Any
    base: "Checkpoint | None" = None


def find(name: str, revision: str | None = None) -> Checkpoint:
    """Reads no weights, so a mistyped name fails at once."""
    from transformers import AutoConfig
    from transformers.utils import cached_file, extract_commit_hash

    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would rewrite a hub name on Windows)
    with _explaining_failure(name):
        adapter = _optional_file(name, revision, "adapter_config.json")
        first_file = adapter or cached_file(name, "config.json", revision=revision)
        # A branch can move between two downloads, so every file comes from one commit.
        commit = extract_commit_hash(first_file, None)
        revision = commit or revision  # None would mean main, whatever was asked for.
        if adapter:
            config = _adapter_config(name, adapter)
            base = _base_of(name, config)
            return Checkpoint(name, revision, commit, config, base)
        config = AutoConfig.from_pretrained(name, revision=revision)
    require_decoder(config)
    return Checkpoint(name, revision, commit, config)


def load_network(
    checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype | None, device_map: Any
) -> Any:
    from transformers import AutoModelForCausalLM

    name, revision, _, config, base = checkpoint
    if base is not None:
        return _adapted(load_network(base, device, dtype, device_map), checkpoint)
    dtype = dtype or (device.type != "cpu" and config.dtype) or torch.float32
    with _explaining_failure(name):
        needed = _size(checkpoint, dtype, device_map or {"": device})
        if device.type == "cpu":
            make_room(needed)
        if device_map is None and needed > (free := free_memory(device)):
            smaller = "dtype='bfloat16' or " if dtype == torch.float32 else ""
            raise ModelError(
                f"{name} needs {needed / 1e9:.1f} GB of memory in {dtype}, and {device} has "
                f"{free / 1e9:.1f} GB free. Try {smaller}a smaller model."
            )
        # An adapter beside the weights is added afterwards, or its report would replace theirs.
        alone = mock.patch(
            "transformers.modeling_utils.maybe_load_adapters", return_value=(None, name, {})
        )
        with alone:
            network, report = AutoModelForCausalLM.from_pretrained(
                name,
                revision=revision,
                dtype=dtype,
                device_map=device_map or device,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # Only so that they are reported, and refused below.
            )
    _require_whole(name, report)
    if any(weights.is_meta for weights in network.parameters()):
        raise ModelError(f"{name} does not fit these devices without offloading. Give it more.")
    return network


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """An adapter's own, if it was saved with one."""
    from transformers import AutoTokenizer

    name, revision, *_, base = checkpoint
    with _explaining_failure(name):
        if base is None:
            return AutoTokenizer.from_pretrained(name, revision=revision)
        if _optional_file(name, revision, "tokenizer_config.json"):
            return AutoTokenizer.from_pretrained(name, revision=revision, config=base.config)
    return load_tokenizer(base)


def _optional_file(name: str, revision: str | None, file: str) -> str | None:
    from transformers.utils import cached_file

    # Offline, a file that the cache has never heard of counts as a failed connection.
    return cached_file(
        name,
        file,
        revision=revision,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )


def _adapter_config(name: str, file: str) -> Any:
    if find_spec("peft") is None:
        raise ModelError(f"{name} is an adapter, which needs PEFT: pip install peft.")
    from peft import PeftConfig

    require_runnable(config := PeftConfig.from_pretrained(str(Path(file).parent)))
    return config


def _base_of(name: str, config: Any) -> Checkpoint:
    """The weights in its own folder if there are any, as in transformers."""
    from transformers import AutoConfig

    if any(any(Path(name).glob(files)) for files in ("model*.safetensors", "pytorch_model*.bin")):
        return Checkpoint(name, None, None, AutoConfig.from_pretrained(name))
    base = config.base_model_name_or_path
    if not base or Path(base).resolve() == Path(name).resolve():
        raise ModelError(
            f"The adapter {name} names no base model but itself. Load it onto its base with PEFT, "
            "and pass that model."
        )
    return find(base, config.revision)


def _adapted(network: Any, adapter: Checkpoint) -> Any:
    """By PEFT's own loader: that of transformers leaves out DoRA's magnitudes."""
    from peft import PeftModel, load_peft_weights

    name, revision = adapter.name, adapter.revision
    with _explaining_failure(name), torch.random.fork_rng([]):
        _add_its_tokens(network, load_peft_weights(name, "cpu", revision=revision))
        try:
            PeftModel.from_pretrained(
                network, name, revision=revision, strict_adapter_check="error"
            )
        except (RuntimeError, ValueError) as error:
            raise ModelError(f"The adapter {name} does not fit its base: {error!s:.600}") from error
    network.config.name_or_path = name
    return network


def _add_its_tokens(network: Any, weights: Mapping[str, Any]) -> None:
    """Only if the adapter brings both tables whole, so that no row stays random."""
    tables = network.get_input_embeddings(), network.get_output_embeddings()
    names = [name for name, module in network.named_modules() if module in tables]
    ends = [(f"{name}.weight", f"{name}.base_layer.weight") for name in names]
    sizes = [len(each) for end in ends for key, each in weights.items() if key.endswith(end)]
    if len(sizes) == len(tables) and sizes[0] != len(tables[0].weight):
        network.resize_token_embeddings(sizes[0], mean_resizing=False)


def _size(checkpoint: Checkpoint, dtype: torch.dtype, device_map: Any) -> float:
    """The bytes of its weights once loaded, as transformers reckons them for a device map."""
    from transformers import AutoModelForCausalLM
    from transformers.integrations.accelerate import compute_module_sizes
    from transformers.quantizers.auto import get_hf_quantizer

    config = deepcopy(checkpoint.config)
    stated = [
        getattr(each, "quantization_config", None) for each in (config, config.get_text_config())
    ]
    try:
        quantizer, config, _ = get_hf_quantizer(config, None, device_map, True, {})
    except (RuntimeError, NotImplementedError, ValueError) as error:
        raise ModelError(f"{checkpoint.name} is quantized, and cannot run here: {error}") from error
    if any(stated) and quantizer is None:
        # transformers would read its packed numbers as plain weights.
        raise ModelError(f"{checkpoint.name} is quantized in a way that transformers cannot read.")
    with torch.device("meta"):
        empty = AutoModelForCausalLM.from_config(config, dtype=dtype)
        if quantizer is not None:
            quantizer.preprocess_model(model=empty, dtype=dtype, device_map=device_map)
    return compute_module_sizes(empty, quantizer)[0][""]


def _require_whole(name: str, report: Mapping[str, Any]) -> None:
    """transformers fills in what it does not find with random numbers."""
    missing, strays = report["missing_keys"], report["unexpected_keys"]
    misshapen = [key for key, *_ in report["mismatched_keys"]]
    if missing or misshapen:
        faults = {"lacks": missing, "has the wrong shape for": misshapen, "has no use for": strays}
        found = "; it ".join(f"{fault} {_listed(keys)}" for fault, keys in faults.items() if keys)
        raise ModelError(
            f"{name} is not the whole model that its config describes. It {found}. Save it again "
            "with save_pretrained, from the causal model itself: not a compiled or wrapped one."
        )


def _listed(keys: Any) -> str:
    more = f" and {len(keys) - N_NAMED} more" if len(keys) > N_NAMED else ""
    return ", ".join(sorted(keys)[:N_NAMED]) + more


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ModelError(f"{name} needs a library that is not installed. {error}") from error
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
