"""Measures one run of a job, and finds a baseline's best batch size."""

import ctypes
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from threading import Event, Thread
from typing import Any

import psutil
import torch


@dataclass(frozen=True)
class Run:
    """`seconds` is for the whole job: the time measured, divided by the `share` that was run.

    Peak memory is counted from what was in use before, so it leaves out the weights.
    """

    seconds: float
    peak_gb: float
    cuda_peak_gb: float | None
    output: Any
    share: float = 1.0
    batch_size: Any = None

    def row(self, name: str, same: float | None = None, **extra: float) -> dict[str, Any]:
        """`same` is the share of its outputs that equal ours."""
        measured = {field: value for field, value in vars(self).items() if field != "output"}
        return {"contender": name, **measured, "same": same, **extra}


def timed(job: Callable[[], Any], share: float = 1.0, batch_size: int | None = None) -> Run:
    gc.collect()
    if has_cuda := torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    with _memory_samples() as samples, torch.no_grad():
        start = time.perf_counter()
        output = job()
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        seconds = time.perf_counter() - start
    on_cuda = (torch.cuda.max_memory_allocated() - before) / 1e9 if has_cuda else None
    return Run(
        seconds / share, (max(samples) - samples[0]) / 1e9, on_cuda, output, share, batch_size
    )


def interleaved(jobs: Sequence[Callable[[], Any]], rounds: int) -> list[Run]:
    """Each job's median time, from rounds in which they take turns."""
    runs = [[timed(job) for job in jobs] for _ in range(rounds)]
    return [combined(each) for each in zip(*runs, strict=True)]


def combined(runs: Sequence[Run]) -> Run:
    seconds, peak = median(run.seconds for run in runs), max(run.peak_gb for run in runs)
    return replace(runs[0], seconds=seconds, peak_gb=peak)


def at_best_batch(run_batch: Callable[[int], Any], sizes: Sequence[int], n_rows: int) -> Run:
    """Time one batch of each size, after a warm-up."""
    timed(partial(run_batch, 1))
    runs = [timed(partial(run_batch, size), size / n_rows, size) for size in sizes]
    return min(runs, key=lambda run: run.seconds)


def share_equal(ours: Sequence[Any], theirs: Sequence[Any]) -> float:
    """Over their outputs, which may cover only the first part of the job."""
    return sum(a == b for a, b in zip(ours[: len(theirs)], theirs, strict=True)) / len(theirs)


def share_close(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """The share of their vectors within 0.1% of ours, by norm."""
    ours = ours[: len(theirs)]
    return ((ours - theirs.cpu()).norm(dim=-1) <= 1e-3 * ours.norm(dim=-1)).float().mean().item()


@contextmanager
def _memory_samples() -> Iterator[list[int]]:
    """The process's resident bytes, the first from before the block."""
    # Otherwise glibc's pool, grown by one contender, would hide the next one's memory.
    with suppress(AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(), Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.05):
            samples.append(process.memory_info().rss)

    Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()
