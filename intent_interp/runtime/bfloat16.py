"""Products in bfloat16 on an x86 CPU that has no instructions for it.

PyTorch's fallback there is many times slower than float32. So the factors are widened and the
product is rounded once, which is what those instructions do too.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten
_PRODUCTS = (_aten.mm.default, _aten.addmm.default, _aten.bmm.default, _aten.baddbmm.default)
_ATTENTION = _aten._scaled_dot_product_flash_attention_for_cpu.default


def is_emulated(tensor: Any) -> bool:
    return (
        isinstance(tensor, Tensor)
        and tensor.dtype == torch.bfloat16
        and tensor.is_cpu
        and torch.backends.mkl.is_available()
        and not torch.cpu._is_avx512_bf16_supported()
    )


def widened_products(weights: Any) -> AbstractContextManager[Any]:
    """For a model with such weights. It covers backward passes too."""
    return _Widening() if is_emulated(weights) else nullcontext()


class _Widening(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (op not in _PRODUCTS and op is not _ATTENTION) or not is_emulated(args[0]):
            return op(*args, **(kwargs or {}))
        options = {name: _widened(value) for name, value in (kwargs or {}).items()}
        found = op(*map(_widened, args), **options)
        return (found[0].bfloat16(), *found[1:]) if op is _ATTENTION else found.bfloat16()


def _widened(value: Any) -> Any:
    return value.float() if is_emulated(value) else value
