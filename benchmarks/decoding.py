"""Tokens a second against batched transformers, and how often a step waits for the device."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

import intent_interp as ii
from benchmarks import peers
from benchmarks.models import Models
from benchmarks.timing import share_equal, timed

ROW_COUNTS = (1, 32, 256)
N_TOKENS, N_PROMPTS = 64, 16
_READS = {"__bool__", "__float__", "__index__", "__int__", "item", "nonzero", "tolist"}


def decode(models: Models) -> Iterator[dict[str, Any]]:
    """Each row has a vector of its own, and no reply ends early."""
    texts = ii.load_stimuli("recognize-evaluate").texts[:N_PROMPTS]
    draw = torch.Generator().manual_seed(0)
    for n_rows in ROW_COUNTS:
        prompts = [texts[row % N_PROMPTS] for row in range(n_rows)]
        vectors = torch.randn(n_rows, models.ours.d_model, generator=draw)
        first: list[str] = []
        for name, contender in {"ours": _ours, "transformers": _transformers}.items():
            job = partial(contender, models, prompts, vectors)
            job(1)
            syncs = (_syncs(partial(job, 6)) - _syncs(partial(job, 2))) / 4
            run = timed(partial(job, N_TOKENS), batch_size=n_rows)
            first = first or run.output
            rate = n_rows * N_TOKENS / run.seconds
            same = share_equal(first, run.output)
            yield run.row(name, same, tokens_a_second=rate, syncs_a_step=syncs)


def _ours(models: Models, prompts: list[str], vectors: peers.Vectors, n_tokens: int) -> list[str]:
    runtime = models.ours._runtime
    rows = [
        replace(row, edits=(ii.Edit(models.ours.n_layers // 2, vector),))
        for row, vector in zip(runtime.encoder.rows(prompts), vectors, strict=True)
    ]
    with mock.patch.object(runtime, "_stop_tokens", frozenset()):
        return runtime.replies(rows, max_new_tokens=n_tokens, batch_size=len(rows))[0]


def _transformers(
    models: Models, prompts: list[str], vectors: peers.Vectors, n_tokens: int
) -> list[str]:
    vectors, layer = vectors.to(models.plain.lm_head.weight), models.ours.n_layers // 2
    # A token that does not exist: it is checked for at each step, as a real one would be.
    never = models.plain.config.vocab_size
    return peers.transformers(models, prompts, layer, vectors, n_tokens, eos_token_id=never)


def _syncs(job: Callable[[], Any]) -> int:
    """As CUDA reports them. Elsewhere, the times that Python reads a tensor's values."""
    if not torch.cuda.is_available():
        with _CountingReads() as counter:
            job()
        return counter.count
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            torch.cuda.set_sync_debug_mode("warn")
            job()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("synchroniz" in str(each.message) for each in caught)


class _CountingReads(TorchFunctionMode):
    count = 0

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.count += getattr(function, "__name__", "") in _READS
        return function(*args, **(kwargs or {}))
