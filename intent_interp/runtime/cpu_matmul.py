"""Sends float32 linear layers on x86 CPUs through oneDNN.

PyTorch gives them to MKL, which on AMD processors can run at half oneDNN's rate or less.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

# In a smaller layer, oneDNN's set-up costs more than it saves.
MIN_WEIGHTS = 2**16


@contextmanager
def onednn_linears(modules: Iterable[nn.Module]) -> Iterator[None]:
    available = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    linears = [module for module in modules if available and _qualifies(module)]
    try:
        for linear in linears:
            vars(linear)["forward"] = partial(_forward, linear)
        yield
    finally:
        for linear in linears:
            vars(linear).pop("forward", None)


def _qualifies(module: nn.Module) -> bool:
    return (
        type(module) is nn.Linear
        and "forward" not in vars(module)
        and module.weight.is_cpu
        and module.weight.dtype == torch.float32
        and module.weight.numel() >= MIN_WEIGHTS
        # On a slice of a joint projection, as in GPT-2, oneDNN is a thousand times slower.
        and module.weight.is_contiguous()
    )


def _forward(linear: nn.Module, input: Float[Tensor, "*token d_in"]) -> Float[Tensor, "*token _"]:
    if torch.is_grad_enabled():  # The oneDNN kernel has no gradient.
        return type(linear).forward(linear, input)
    return torch.ops.mkldnn._linear_pointwise(input, linear.weight, linear.bias, "none", [], "")
