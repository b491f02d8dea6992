"""GPUs that are not there: CPU arithmetic, with a device noted on each storage.

Inside `PretendDevices()`, a tensor that is sent to "cuda:1" says that it is there, and mixing
devices raises wherever CUDA would. That shows where tensors go, and says nothing of kernels.
"""

from collections import Counter
from contextlib import ExitStack
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
FREE_BYTES = 2**30
_READS = {"__bool__", "__float__", "__index__", "__int__", "item", "nonzero", "tolist"}
_BOOKKEEPING = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "untyped_storage"}


def device_of(tensor):
    try:
        return getattr(tensor.untyped_storage(), "pretend_device", CPU)
    except (NotImplementedError, RuntimeError):  # A sparse or oneDNN tensor has no storage.
        return CPU


def placed(result, device):
    for tensor in _tensors(result) if device != CPU else ():
        if device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("MPS has no float64.")
        tensor.untyped_storage().pretend_device = device
    return result


def _tensors(value):
    leaves = tree_leaves(tuple(value) if isinstance(value, tuple) else value)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _indexed(device):
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return torch.device(device.type, device.index or 0) if _is_gpu(device) else device


def _is_gpu(device):
    return device.type in ("cuda", "mps")


class PretendDevices(TorchFunctionMode):
    def __enter__(self):
        self._patches = ExitStack()
        answers = {"mem_get_info": (FREE_BYTES,) * 2, "memory_reserved": 0, "memory_allocated": 0}
        for name, answer in answers.items():
            self._patches.enter_context(mock.patch.object(torch.cuda, name, return_value=answer))
        self._patches.enter_context(mock.patch.object(torch.cuda, "_lazy_init"))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return _attribute(function, args[0])
        if name in _BOOKKEEPING or name in ("copy_", "device"):
            return function(*args, **kwargs)
        if name in ("to", "cpu", "type_as"):
            return _moved(*args, **kwargs) if name != "cpu" else _moved(args[0], CPU)
        if name == "grad":
            pairs = zip(function(*args, **kwargs), _tensors(args[1]), strict=True)
            return tuple(placed(found.clone(), device_of(given)) for found, given in pairs)
        if name in ("numpy", "__array__") and device_of(args[0]) != CPU and not kwargs.get("force"):
            raise TypeError(f"A tensor on {device_of(args[0])} cannot become a NumPy array.")
        if kwargs.get("device") is not None:
            device = _indexed(kwargs["device"])
            if name in ("as_tensor", "asarray") and isinstance(args[0], Tensor):
                return _moved(*args, **kwargs)
            if not _is_gpu(device):
                return function(*args, **kwargs)
            kwargs["device"] = CPU
        elif name in ("__getitem__", "__setitem__"):
            device = _checked_indexing(*args)
        else:
            # A number on the CPU may meet any device.
            devices = {
                device_of(t) for t in _tensors([args, kwargs]) if t.ndim or device_of(t) != CPU
            }
            if len(devices) > 1:
                raise RuntimeError(f"{name} got tensors on {sorted(map(str, devices))}.")
            device = next(iter(devices), CPU)
        return placed(function(*args, **kwargs), device)


def _attribute(getter, tensor):
    name, device = getattr(getter.__self__, "__name__", ""), device_of(tensor)
    if _is_gpu(device) and name in ("device", "is_cpu", "is_cuda", "is_mps"):
        return device if name == "device" else name == f"is_{device.type}"
    return getter(tensor)


def _moved(tensor, *targets, device=None, dtype=None, copy=False, **_):
    for target in targets:
        if isinstance(target, Tensor):
            device, dtype = device_of(target), target.dtype
        elif isinstance(target, torch.dtype):
            dtype = target
        elif target is not None and not isinstance(target, bool):
            device = target
    device = device_of(tensor) if device is None else _indexed(device)
    if device.type == "meta":
        return tensor.to(device, dtype)
    return placed(
        tensor.to(dtype or tensor.dtype, copy=copy or device != device_of(tensor)), device
    )


def _checked_indexing(tensor, index, value=None):
    device, indices = device_of(tensor), [each for each in _tensors([index]) if each.ndim]
    if any(device_of(each) not in (CPU, device) for each in indices):
        raise RuntimeError(f"Indices must be on the CPU or on {device}.")
    # Assigning to a slice copies across devices. Assigning to chosen places does not.
    is_scattered = indices or isinstance(index, list)
    if is_scattered and isinstance(value, Tensor) and value.ndim and device_of(value) != device:
        raise RuntimeError(f"Values on {device_of(value)} cannot be put into {device}.")
    return device


class CountingTransfers(TorchFunctionMode):
    """Inside `PretendDevices`, counts the calls that take values to a GPU or from one."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, result = getattr(function, "__name__", ""), function(*args, **(kwargs or {}))
        given, made = ({_is_gpu(device_of(t)) for t in _tensors([x])} for x in (args, result))
        is_read = name in _READS and True in given
        is_sent = name in ("tensor", "as_tensor", "to", "cpu", "__getitem__") and (
            given != made or (True in given and isinstance(args[-1], list))
        )
        self.counts[name] += is_read or is_sent
        return result
