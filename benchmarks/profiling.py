"""Where the sweep's time goes, what each saving is worth, and what int8 weights would add."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from math import inf
from typing import Any
from unittest import mock

import torch
from torch.profiler import profile as profiler

from benchmarks.models import Models
from benchmarks.steering import Job
from benchmarks.timing import share_equal, timed
from intent_interp.runtime import caches, cpu_matmul, twins

N_OPERATIONS = 8


def profile(models: Models) -> Iterator[dict[str, Any]]:
    job = Job.of(models)
    yield {"part": "the sweep", "seconds": (ours := timed(job.ours)).seconds}
    without = {
        "our kernels": mock.patch.object(cpu_matmul, "MIN_WEIGHTS", inf),
        "shared layers": mock.patch.object(twins, "LEAST_SAVED", 1),
        "shared caches": mock.patch.object(caches, "MAX_PLACES_A_ROW", 0),
    }
    for name, patch in without.items():
        with patch:
            yield {"part": f"the sweep, without {name}", "seconds": timed(job.ours).seconds}
    with _int8_products():
        models.ours.generate(job.prompts[0], max_new_tokens=1)  # Packs the weights.
        run = timed(job.ours)
    same = share_equal(ours.output, run.output)
    length = len("".join(run.output)) / len("".join(ours.output))  # Shorter replies save time too.
    yield {
        "part": "the sweep, in int8",
        "seconds": run.seconds,
        "same_replies": same,
        "length": length,
    }
    with profiler() as recorded:
        whole = timed(job.ours).seconds
    spent = {each.key: each.self_cpu_time_total / 1e6 for each in recorded.key_averages()}
    spent["outside PyTorch"] = whole - sum(spent.values())
    for name in sorted(spent, key=spent.__getitem__, reverse=True)[:N_OPERATIONS]:
        yield {"part": name, "seconds": spent[name], "share": spent[name] / whole}


def _int8_products() -> AbstractContextManager[Any]:
    """PyTorch's own kernel, with a scale for each row of weights and no wrapper to pay for."""

    @cache
    def packed(linear: Any) -> Any:
        scales = linear.weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        weights = torch.quantize_per_channel(
            linear.weight, scales, 0 * scales.long(), 0, torch.qint8
        )
        return torch.ops.quantized.linear_prepack(weights, linear.bias)

    def forward(linear: Any, usual: Any, packs: bool, input: torch.Tensor) -> torch.Tensor:
        return torch.ops.quantized.linear_dynamic(input, packed(linear), True)

    return mock.patch.object(cpu_matmul, "_forward", forward)
