"""A sweep of 24 prompts × 16 conditions, and one steered reply."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from random import Random
from statistics import fmean
from typing import Any
from unittest import mock

import torch
from jaxtyping import Float
from torch import Tensor

import intent_interp as ii
from benchmarks import peers
from benchmarks.models import Models
from benchmarks.timing import at_best_batch, combined, interleaved, share_equal, timed
from intent_interp.runtime.cpu_matmul import fast_linears

N_PROMPTS = 24
N_SINGLE = 6
ALPHAS = [n / 16 for n in range(-7, 9)]
BATCH_SIZES = (48, 96, 192)
PEERS = (peers.steering_vectors, peers.nnsight, peers.transformer_lens)


@dataclass(frozen=True)
class Job:
    models: Models
    prompts: list[str]
    layer: int
    vector: Float[Tensor, " d_model"]

    @classmethod
    def of(cls, models: Models) -> "Job":
        texts = ii.load_stimuli("recognize-evaluate").texts[: 2 * N_PROMPTS]
        stimuli = ii.Stimuli(texts, ["recognize", "evaluate"] * N_PROMPTS)
        layer = models.ours.n_layers // 2
        direction = ii.fit_direction(
            ii.collect(models.ours, stimuli, layers=layer), toward="recognize"
        )
        return cls(models, list(texts[::2]), layer, direction.at(layer))

    @property
    def rows(self) -> list[tuple[float, str]]:
        """Shuffled, so that a baseline timed on the first rows gets a fair sample."""
        rows = list(product(ALPHAS, self.prompts))
        return Random(0).sample(rows, len(rows))

    def ours(self) -> list[str]:
        found = ii.sweep(
            self.models.ours, self.prompts, self.vector, layers=self.layer, alphas=ALPHAS
        )
        return found.replies.set_index(["alpha", "prompt"])["reply"][self.rows].tolist()

    def theirs(
        self, peer: Callable[..., list[str]], batch_size: int, n_batches: int = 1
    ) -> list[str]:
        replies, plain = [], self.models.plain
        for start in range(0, batch_size * n_batches, batch_size):
            alphas, prompts = zip(*self.rows[start : start + batch_size], strict=True)
            vectors = torch.outer(torch.tensor(alphas), self.vector).to(plain.device, plain.dtype)
            replies += peer(self.models, prompts, self.layer, vectors)
        return replies


def sweep(models: Models) -> Iterator[dict[str, Any]]:
    job = Job.of(models)
    n_rows = len(job.rows)
    with _counting_products(models.ours) as operations:
        before = timed(job.ours)
    first_rate = _matmul_rate(models)
    single = timed(lambda: job.theirs(peers.transformers, 1, N_SINGLE), N_SINGLE / n_rows, 1)
    runs = {peer: at_best_batch(partial(job.theirs, peer), BATCH_SIZES, n_rows) for peer in PEERS}
    fastest = min(runs, key=lambda peer: runs[peer].seconds)
    size = runs[fastest].batch_size
    runs[fastest] = timed(lambda: job.theirs(fastest, size, n_rows // size), batch_size=size)
    ours = combined([before, timed(job.ours)])
    rate, replies = (
        max(first_rate, _matmul_rate(models)),
        dict(zip(job.rows, ours.output, strict=True)),
    )
    yield ours.row(
        "ours",
        # Were this 0, a baseline that never steered would pass as equal.
        changed=fmean(text != replies[0, prompt] for (_, prompt), text in replies.items()),
        matmul_gflops=rate / 1e9,
        matmul_share=sum(operations) / ours.seconds / rate,
    )
    for peer, run in runs.items():
        yield run.row(peer.__name__, share_equal(ours.output, run.output))
    yield single.row("one at a time", share_equal(ours.output, single.output))


def reply(models: Models) -> Iterator[dict[str, Any]]:
    job = Job.of(models)
    prompts, vector = job.prompts[:1], max(ALPHAS) * job.vector
    jobs = [
        partial(ii.steer(models.ours, vector, job.layer, 1).generate, prompts),
        partial(
            peers.transformers,
            models,
            prompts,
            job.layer,
            vector.to(models.plain.lm_head.weight)[None],
        ),
    ]
    ours, plain = interleaved(jobs, 3)
    yield ours.row("ours", changed=1 - share_equal(ours.output, models.ours.generate(prompts)))
    yield plain.row("transformers", share_equal(ours.output, plain.output))


@contextmanager
def _counting_products(model: ii.Model) -> Iterator[list[int]]:
    """The floating-point operations in the weight products of each forward pass, less padding."""
    per_token = 2 * sum(each.numel() for each in model.hooked.blocks.parameters() if each.ndim == 2)
    per_logit, backend, operations = 2 * model.d_model, model._runtime.backend, []
    prefill, step = backend.prefill, backend.step

    def counted(n_tokens: int, logits: Tensor) -> Tensor:
        operations.append(per_token * n_tokens + per_logit * logits.numel())
        return logits

    with mock.patch.multiple(
        backend,
        prefill=lambda packing, *rest: counted(int(packing.real.sum()), prefill(packing, *rest)),
        step=lambda tokens, *rest: counted(len(tokens), step(tokens, *rest)),
    ):
        yield operations


def _matmul_rate(models: Models) -> float:
    """Operations a second in the model's own MLP weights at 384 rows, by the faster kernel."""
    linears = [block.mlp.up_proj for block in models.plain.model.layers]
    states = torch.randn(384, models.ours.d_model).to(linears[0].weight)

    def multiply(through_onednn: bool) -> None:
        with fast_linears(linears if through_onednn else []):
            for linear in linears * 3:
                linear(states)

    runs = interleaved([partial(multiply, False), partial(multiply, True)], 3)
    operations = 3 * 2 * len(states) * sum(linear.weight.numel() for linear in linears)
    return operations / min(run.seconds for run in runs)
