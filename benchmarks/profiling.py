"""Where the sweep's time goes, and how much of its lead it owes to oneDNN."""

from collections.abc import Iterator
from math import inf
from typing import Any
from unittest import mock

from torch.profiler import profile as profiler

from benchmarks.models import Models
from benchmarks.steering import Job
from benchmarks.timing import timed
from intent_interp.runtime import cpu_matmul

N_OPERATIONS = 8


def profile(models: Models) -> Iterator[dict[str, Any]]:
    job = Job.of(models)
    yield {"part": "the sweep", "seconds": timed(job.ours).seconds}
    with mock.patch.object(cpu_matmul, "MIN_WEIGHTS", inf):
        yield {"part": "the sweep, without oneDNN", "seconds": timed(job.ours).seconds}
    with profiler() as recorded:
        whole = timed(job.ours).seconds
    spent = {each.key: each.self_cpu_time_total / 1e6 for each in recorded.key_averages()}
    spent["outside PyTorch"] = whole - sum(spent.values())
    for name in sorted(spent, key=spent.__getitem__, reverse=True)[:N_OPERATIONS]:
        yield {"part": name, "seconds": spent[name], "share": spent[name] / whole}
