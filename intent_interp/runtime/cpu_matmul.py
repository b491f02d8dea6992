"""Faster kernels for linear layers on x86 CPUs.

PyTorch gives float32 to MKL, which on AMD processors can run at half oneDNN's rate or less. Both
wait on memory when rows are few. Most checkpoints were saved in 16 bits, though, so a packed 16-bit
copy holds the same numbers, and FBGEMM multiplies by that in float32 at full speed from 16 rows on.
In bfloat16, oneDNN would pack the weights anew for each product, and a copy spares it that.
A processor with no bfloat16 instructions uses FBGEMM for that type too, and rounds the product.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float
from torch import Tensor, nn
from xxhash import xxh3_64_intdigest

from intent_interp.runtime.bfloat16 import is_emulated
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

Bias = Float[Tensor, " d_out"] | None


class _Copy(NamedTuple):
    # `None` for weights that need all their 32 bits.
    multiply: Callable[[Tensor, Bias], Tensor] | None
    digest: int


_copies: WeakKeyDictionary[nn.Module, _Copy] = WeakKeyDictionary()


@contextmanager
def fast_linears(
    modules: Iterable[nn.Module],
    copy_budget: float = math.inf,
    widened: Collection[nn.Module] = (),
) -> Iterator[None]:
    """Copies are used if all fit `copy_budget` bytes. Weights must not then change in the block.

    The `widened` modules give float32, whatever their weights are.
    """
    available = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    linears = []
    for module in modules:
        if available and _qualifies(module, module in widened):
            linears.append(module)
        elif type(module) is nn.Linear:  # It may have been moved or cast since it was copied.
            _copies.pop(module, None)
    has_kernel = torch.backends.quantized.engine in ("x86", "fbgemm")
    if packs := has_kernel and sum(map(_copy_bytes, linears)) <= copy_budget:
        _update_copies(linears, widened)
    with ExitStack() as cleanup:
        for linear in linears:
            forward = partial(_forward, linear, linear.forward, packs)
            cleanup.enter_context(shadowed(linear, "forward", forward))
        yield


def make_room(n_bytes: float = math.inf) -> None:
    """Drop the copies, unless that much is free without. A later call makes them again."""
    if _copies and free_memory(torch.device("cpu")) < n_bytes + SPARE_BYTES:
        _copies.clear()


def _qualifies(module: Any, is_widened: bool) -> bool:
    if type(module) is not nn.Linear or ("forward" in vars(module) and not is_widened):
        return False
    weight = module.weight
    return (
        (weight.dtype in (torch.float32, torch.bfloat16) or is_widened)
        and weight.is_cpu
        and weight.numel() >= MIN_WEIGHTS
        # On a slice of a joint projection, as in GPT-2, oneDNN is a thousand times slower.
        and weight.is_contiguous()
    )


def _copy_bytes(linear: Any) -> int:
    return 2 * linear.weight.numel()


def _update_copies(linears: list[Any], widened: Collection[nn.Module]) -> None:
    for linear in linears:
        # An edit through `.data`, as when an adapter is merged, shows in no version count.
        if (
            (copy := _copies.get(linear))
            and copy.multiply
            and copy.digest != _digest(linear.weight)
        ):
            del _copies[linear]
    for linear in (each for each in linears if each not in _copies):
        if free_memory(linear.weight.device) < _copy_bytes(linear) + SPARE_BYTES:
            break
        weight = linear.weight.detach()
        multiply = _packed(weight.float() if linear in widened else weight)
        _copies[linear] = _Copy(multiply, _digest(weight))


def _digest(weight: Float[Tensor, "d_out d_in"]) -> int:
    return xxh3_64_intdigest(weight.detach().view(torch.uint8).numpy().data)


def _packed(weight: Float[Tensor, "d_out d_in"]) -> Callable[[Tensor, Bias], Tensor] | None:
    if weight.dtype == torch.bfloat16 and not is_emulated(weight):
        return partial(_by_onednn, torch.ops.mkldnn._reorder_linear_weight(weight, None))
    if _fits_16_bits(weight):
        packed = torch.ops.quantized.linear_prepack_fp16(weight.float(), None)
        return partial(_by_fbgemm, packed, weight.dtype)
    return None


def _fits_16_bits(weight: Float[Tensor, "d_out d_in"]) -> bool:
    """Only weights near 0 may move, and all of them together by less than its type's rounding."""
    epsilon = torch.finfo(weight.dtype).eps
    for chunk in weight.flatten().split(CHUNK_WEIGHTS):
        moves = (chunk - chunk.half()).abs()
        if not (moves.max() < FINEST_STEP and moves.norm() <= epsilon * chunk.norm()):
            return False
    return True


def _forward(
    linear: Any, usual: Callable[[Tensor], Tensor], packs: bool, input: Float[Tensor, "*token d_in"]
) -> Float[Tensor, "*token _"]:
    if torch.is_grad_enabled():  # Neither kernel has a gradient.
        return usual(input)
    if packs and (copy := _copies.get(linear)) and copy.multiply:
        return copy.multiply(input, linear.bias)
    if linear.weight.dtype == torch.float32:
        return _by_onednn(linear.weight, input, linear.bias)
    return usual(input)


def _by_onednn(
    weight: Any, input: Float[Tensor, "*token d_in"], bias: Bias
) -> Float[Tensor, "*token _"]:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


def _by_fbgemm(
    weight: Any, dtype: torch.dtype, input: Float[Tensor, "*token d_in"], bias: Bias
) -> Float[Tensor, "*token _"]:
    product = torch.ops.quantized.linear_dynamic_fp16(input.float(), weight)
    return (product if bias is None else product.add_(bias)).to(dtype)
