"""How close a job comes to the rate at which this machine multiplies matrices."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks.models import Models
from benchmarks.timing import interleaved
from intent_interp.runtime import cpu_matmul

N_ROWS, N_REPEATS = 384, 3


@contextmanager
def counting_products() -> Iterator[list[int]]:
    """The operations in each weight product on a CPU. Shared work counts once, padding too."""
    operations, forward = [], cpu_matmul._forward

    def counted(linear: Any, usual: Any, packs: bool, input: Tensor) -> Tensor:
        n_passes = 1 + (torch.is_grad_enabled() and input.requires_grad)
        operations.append(2 * n_passes * input.numel() * linear.out_features)
        return forward(linear, usual, packs, input)

    with mock.patch.object(cpu_matmul, "_forward", counted):
        yield operations


def matmul_rate(models: Models) -> float:
    """Operations a second in the model's own MLP weights, by the fastest of the three kernels."""
    blocks = models.ours.hooked.blocks
    linears = [getattr(block.mlp, "in").original_component for block in blocks]
    states = torch.randn(N_ROWS, models.ours.d_model).to(linears[0].weight)

    def multiply(forwards: list[Any]) -> None:
        for forward in forwards * N_REPEATS:
            forward(states)

    kernels = [[linear.forward for linear in linears]]
    for budget in (0, inf):
        with cpu_matmul.fast_linears(linears, budget):
            kernels.append([linear.forward for linear in linears])
    runs = interleaved([partial(multiply, each) for each in kernels], 3)
    operations = N_REPEATS * 2 * N_ROWS * sum(linear.weight.numel() for linear in linears)
    return operations / min(run.seconds for run in runs)


def shares(operations: list[int], seconds: float, rate: float) -> dict[str, float]:
    """Nothing where no product was counted, as on a GPU."""
    found = {"matmul_gflops": rate / 1e9, "matmul_share": sum(operations) / seconds / rate}
    return found if operations else {}
