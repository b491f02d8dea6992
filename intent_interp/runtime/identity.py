"""A model's fingerprint: one hash of all that decides what it computes.

Run folders, SYNC's cache, clusters and directions all tell models apart by it. It reads every
weight each time, since an edit through `.data` leaves no other trace.
"""

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from jaxtyping import Shaped
from torch import Tensor, nn
from xxhash import xxh3_128

from intent_interp.runtime.adapters import adapter_state

# They say where and how the model was loaded, or follow from its weights.
_CIRCUMSTANCES = {
    "architectures",
    "device",
    "dtype",
    "n_devices",
    "transformers_version",
    "use_cache",
}
_MODES = ("gradient_checkpointing", "training")
_CHECKSUM_COLUMNS, _CHECKSUM_ROWS = 1021, 2**13

# By a checksum made on a GPU, the digest of that tensor, which took a slow copy to make.
_digests: dict[str, str] = {}


def settings_of(network: nn.Module, config: Mapping[str, Any]) -> str:
    """All but the tensors: the config, the kinds of module, their numbers, and adapters' state."""
    config = {k: v for k, v in config.items() if not k.startswith("_") and k not in _CIRCUMSTANCES}
    modules = [
        (type(module).__name__, _numbers(module))
        for module in network.modules()
        if not type(module).__module__.startswith(("transformer_lens.", "bitsandbytes."))
    ]
    return json.dumps([config, modules, adapter_state(network)], sort_keys=True, default=str)


def fingerprint(network: nn.Module, settings: str) -> str:
    tensors = list(_tensors(network))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        on_cpu = pool.map(_digest, [_bytes(each) for each in tensors if each.is_cpu])
        digests = [next(on_cpu) if each.is_cpu else _digest_on_gpu(each) for each in tensors]
    forms = [(each.dtype, *each.shape) for each in tensors]
    return xxh3_128(repr([settings, forms, digests]).encode()).hexdigest()


def has_fingerprint(record: Mapping[str, Any]) -> bool:
    """Earlier releases kept none, or a shorter one that overlooked adapters."""
    return len(record.get("fingerprint") or "") == 2 * xxh3_128().digest_size


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> str | None:
    """How the model in one provenance differs from that in another, if it is known to."""
    are_comparable = has_fingerprint(there) and has_fingerprint(here)
    if are_comparable and there["fingerprint"] == here["fingerprint"]:
        return None
    for key in ("model", "revision", "model_type", *(["dtype"] if are_comparable else [])):
        if here.get(key) and there.get(key) not in (None, "", "unknown", here[key]):
            return f"{key} {there[key]}, not {here[key]}"
    return "a model whose weights, adapters or settings differ" if are_comparable else None


def _numbers(module: nn.Module) -> dict[str, float]:
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, int | float) and name[0] != "_" and name not in _MODES
    }


def _tensors(network: nn.Module) -> Iterator[Tensor]:
    # Longrope overwrites these at each pass, from the config and `original_inv_freq`.
    scratch = {
        id(buffer)
        for module in network.modules()
        if "longrope" in str(vars(module).get("rope_type"))
        for name, buffer in module.named_buffers(recurse=False)
        if name.endswith("inv_freq") and "original" not in name
    }
    for tensor in (*network.parameters(), *network.buffers()):
        if id(tensor) not in scratch:
            yield from _parts(tensor)


def _parts(tensor: Any) -> Iterator[Tensor]:
    """A quantized weight keeps its numbers and their scales in tensors of its own."""
    if hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            yield from _parts(getattr(tensor, name))
        return
    yield tensor.data
    scales = getattr(getattr(tensor, "quant_state", None), "absmax", getattr(tensor, "SCB", None))
    if scales is not None:
        yield scales


def _bytes(tensor: Shaped[Tensor, "..."]) -> Shaped[Tensor, " byte"]:
    """With no copy of a transposed matrix."""
    is_transposed = tensor.ndim == 2 and tensor.stride(0) < tensor.stride(1)
    return (tensor.T if is_transposed else tensor).contiguous().flatten().view(torch.uint8)


def _digest(content: Shaped[Tensor, " byte"]) -> str:
    return xxh3_128(content.numpy().data).hexdigest()


def _digest_on_gpu(tensor: Shaped[Tensor, "..."]) -> str:
    """The same as on the CPU. It is copied there only if its exact row and column sums are new."""
    content = _bytes(tensor)
    n_whole = len(content) - len(content) % (2 * _CHECKSUM_COLUMNS)
    grid = content[:n_whole].view(torch.int16).view(-1, _CHECKSUM_COLUMNS)
    sums = [
        part.sum(dim, dtype=torch.int32) for part in grid.split(_CHECKSUM_ROWS) for dim in (0, 1)
    ]
    checksum = _digest(_bytes(torch.cat([*sums, content[n_whole:].int()]).cpu()))
    if checksum not in _digests:
        _digests[checksum] = _digest(content.cpu())
    return _digests[checksum]
