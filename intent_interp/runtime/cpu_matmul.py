"""Faster kernels for float32 linear layers on x86 CPUs.

PyTorch gives them to MKL, which on AMD processors can run at half oneDNN's rate or less. Both wait
on memory when rows are few. Most checkpoints were saved in 16 bits, though, so a packed 16-bit copy
holds the same numbers, and FBGEMM multiplies by that in float32 at full speed from 16 rows on.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float
from torch import Tensor, nn

from intent_interp.runtime.devices import free_memory
from intent_interp.runtime.shadowing import shadowed

# In a smaller layer, a kernel's set-up costs more than it saves.
MIN_WEIGHTS = 2**16
# Copies are made only while this many bytes stay free, for the batches and for the user.
SPARE_BYTES = 4 * 2**30
# Compared at a time, to spare memory.
CHUNK_WEIGHTS = 2**20
# Between float16's numbers near 0. A bfloat16 weight under 1e-5 may fall between two of them.
FINEST_STEP = 2**-24
EPSILON = torch.finfo(torch.float32).eps


class _Copy(NamedTuple):
    packed: Any
    signature: Tensor


# `None` for a layer whose weights need all their 32 bits.
_copies: WeakKeyDictionary[nn.Module, _Copy | None] = WeakKeyDictionary()


@contextmanager
def fast_linears(modules: Iterable[nn.Module], copy_budget: float = math.inf) -> Iterator[None]:
    """Copies are used if all fit `copy_budget` bytes. Weights must not then change in the block."""
    available = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    linears = []
    for module in modules:
        if available and _qualifies(module):
            linears.append(module)
        elif type(module) is nn.Linear:  # It may have been moved or cast since it was copied.
            _copies.pop(module, None)
    has_kernel = torch.backends.quantized.engine in ("x86", "fbgemm")
    if packs := has_kernel and sum(map(_copy_bytes, linears)) <= copy_budget:
        _update_copies(linears)
    with ExitStack() as cleanup:
        for linear in linears:
            cleanup.enter_context(shadowed(linear, "forward", partial(_forward, linear, packs)))
        yield


def make_room(n_bytes: float = math.inf) -> None:
    """Drop the copies, unless that much is free without. A later call makes them again."""
    if _copies and free_memory(torch.device("cpu")) < n_bytes + SPARE_BYTES:
        _copies.clear()


def _qualifies(module: Any) -> bool:
    return (
        type(module) is nn.Linear
        and "forward" not in vars(module)
        and module.weight.is_cpu
        and module.weight.dtype == torch.float32
        and module.weight.numel() >= MIN_WEIGHTS
        # On a slice of a joint projection, as in GPT-2, oneDNN is a thousand times slower.
        and module.weight.is_contiguous()
    )


def _copy_bytes(linear: Any) -> int:
    return linear.weight.nbytes // 2


def _update_copies(linears: list[Any]) -> None:
    for linear in linears:
        # An edit through `.data`, as when an adapter is merged, shows in no version count.
        if (copy := _copies.get(linear)) and not copy.signature.equal(_signature(linear.weight)):
            del _copies[linear]
    for linear in (each for each in linears if each not in _copies):
        if free_memory(linear.weight.device) < _copy_bytes(linear) + SPARE_BYTES:
            break
        _copies[linear] = _copy_of(linear.weight.detach())


def _copy_of(weight: Float[Tensor, "d_out d_in"]) -> _Copy | None:
    if not _fits_16_bits(weight):
        return None
    return _Copy(torch.ops.quantized.linear_prepack_fp16(weight, None), _signature(weight))


def _signature(weight: Float[Tensor, "d_out d_in"]) -> Float[Tensor, " d_out"]:
    """One product, to the last bit: a change that it cannot show is under float32's rounding."""
    probe = torch.rand(weight.shape[1], generator=torch.Generator().manual_seed(0))
    return weight.detach() @ (1 + probe.to(weight))


def _fits_16_bits(weight: Float[Tensor, "d_out d_in"]) -> bool:
    """Only weights near 0 may move, and all of them together by less than float32's rounding."""
    for chunk in weight.flatten().split(CHUNK_WEIGHTS):
        moves = (chunk - chunk.half()).abs()
        if not (moves.max() < FINEST_STEP and moves.norm() <= EPSILON * chunk.norm()):
            return False
    return True


def _forward(
    linear: Any, packs: bool, input: Float[Tensor, "*token d_in"]
) -> Float[Tensor, "*token _"]:
    if torch.is_grad_enabled():  # Neither kernel has a gradient.
        return type(linear).forward(linear, input)
    if not packs or (copy := _copies.get(linear)) is None:
        return torch.ops.mkldnn._linear_pointwise(input, linear.weight, linear.bias, "none", [], "")
    product = torch.ops.quantized.linear_dynamic_fp16(input, copy.packed)
    return product if linear.bias is None else product.add_(linear.bias)
