"""Steered replies: two sweeps, a whole `localize`, and one reply alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from os.path import commonprefix
from random import Random
from statistics import fmean
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

import intent_interp as ii
from benchmarks import peers
from benchmarks.models import Models, released
from benchmarks.products import counting_products, matmul_rate, shares
from benchmarks.timing import Run, at_best_batch, combined, interleaved, share_equal, timed

N_SINGLE = 6
# Rounding in float32 decides between logits that are closer than this.
TIE = 1e-3
BATCH_SIZES = (48, 96, 192)
PEERS = (peers.steering_vectors, peers.nnsight, peers.transformer_lens)


@dataclass(frozen=True)
class Job:
    models: Models
    prompts: list[str]
    layer: int
    vector: Float[Tensor, " d_model"]
    alphas: tuple[float, ...] = tuple(n / 16 for n in range(-7, 9))
    n_tokens: int = 40

    @classmethod
    def of(cls, models: Models, n_prompts: int = 24) -> "Job":
        texts = ii.load_stimuli("recognize-evaluate").texts[: 2 * n_prompts]
        stimuli = ii.Stimuli(texts, ["recognize", "evaluate"] * n_prompts)
        layer = models.ours.n_layers // 2
        direction = ii.fit_direction(
            ii.collect(models.ours, stimuli, layers=layer), toward="recognize"
        )
        return cls(models, list(texts[::2]), layer, direction.at(layer))

    @property
    def rows(self) -> list[tuple[float, str]]:
        """Shuffled, so that a baseline timed on the first rows gets a fair sample."""
        rows = list(product(self.alphas, self.prompts))
        return Random(0).sample(rows, len(rows))

    def swept(self, package: Any, model: Any, **options: Any) -> list[str]:
        options |= {"layers": self.layer, "alphas": self.alphas, "max_new_tokens": self.n_tokens}
        found = package.sweep(model, self.prompts, self.vector, **options)
        return found.replies.set_index(["alpha", "prompt"])["reply"][self.rows].tolist()

    def ours(self, **options: Any) -> list[str]:
        return self.swept(ii, self.models.ours, **options)

    def timed_release(self, batch_size: int | None = None) -> Run:
        job = partial(self.swept, released(), self.models.release, batch_size=batch_size)
        return timed(job, batch_size=batch_size)

    def theirs(
        self, peer: Callable[..., list[str]], batch_size: int, n_batches: int = 1
    ) -> list[str]:
        replies, plain = [], self.models.plain
        for start in range(0, batch_size * n_batches, batch_size):
            alphas, prompts = zip(*self.rows[start : start + batch_size], strict=True)
            vectors = torch.outer(torch.tensor(alphas), self.vector).to(plain.device, plain.dtype)
            replies += peer(self.models, prompts, self.layer, vectors, self.n_tokens)
        return replies

    def agreement(self, ours: list[str], theirs: list[str]) -> dict[str, float]:
        """The share of their replies that are the `same`, or part from ours at a `tied` token."""
        pairs = zip(self.rows, zip(ours, theirs, strict=False), strict=False)
        gaps = [self._gap(row, commonprefix(own)) for row, own in pairs if own[0] != own[1]]  # noqa: RUF071
        tied = sum(gap < TIE for gap in gaps) / len(theirs)
        return {"same": share_equal(ours, theirs), "tied": tied, "widest_gap": max(gaps, default=0)}

    def _gap(self, row: tuple[float, str], opening: str) -> float:
        """Between the two likeliest tokens where `opening` ends, in plain transformers."""
        models, steps = self.models, []

        def record(_: Tensor, logits: Tensor) -> Tensor:
            steps.append(logits[0].topk(2))
            return logits

        vectors = (row[0] * self.vector).to(models.plain.lm_head.weight)[None]
        options = {"logits_processor": [record]}
        peers.transformers(models, [row[1]], self.layer, vectors, self.n_tokens, **options)
        tokens = torch.stack([step.indices[0] for step in steps])
        texts = (models.decode(tokens[None, : n + 1])[0] for n in range(len(tokens)))
        n_shared = sum(map(opening.startswith, texts))
        # The last token that they seem to share may be the start of a longer one.
        return min(
            -float(step.values.diff()) for step in steps[max(n_shared - 1, 0) : n_shared + 1]
        )

    def changed(self, replies: list[str]) -> float:
        """Were this share 0, a baseline that never steered would pass as equal."""
        found = dict(zip(self.rows, replies, strict=True))
        return fmean(text != found[0, prompt] for (_, prompt), text in found.items())


def sweep(models: Models) -> Iterator[dict[str, Any]]:
    job = Job.of(models)
    n_rows = len(job.rows)
    with counting_products() as operations:
        before = timed(job.ours)
    first_rate, release = matmul_rate(models), job.timed_release()
    single = timed(lambda: job.theirs(peers.transformers, 1, N_SINGLE), N_SINGLE / n_rows, 1)
    runs = {peer: at_best_batch(partial(job.theirs, peer), BATCH_SIZES, n_rows) for peer in PEERS}
    ours, rate = combined([before, timed(job.ours)]), max(first_rate, matmul_rate(models))
    share = shares(operations, ours.seconds, rate)
    yield ours.row("ours", changed=job.changed(ours.output), **share)
    yield release.row("the release", **job.agreement(ours.output, release.output))
    for peer, run in runs.items():
        yield run.row(peer.__name__, **job.agreement(ours.output, run.output))
    yield single.row("one at a time", **job.agreement(ours.output, single.output))


def long_sweep(models: Models) -> Iterator[dict[str, Any]]:
    """Replies that end at different times. Ours and the release each run all rows as one batch.

    The peers that wrap transformers' `generate` cannot be faster than that with a bare hook.
    """
    job = replace(Job.of(models, 8), alphas=tuple(n / 16 for n in range(-3, 5)), n_tokens=120)
    n_rows = len(job.rows)
    with counting_products() as operations:
        ours = timed(partial(job.ours, batch_size=n_rows), batch_size=n_rows)
    share = shares(operations, ours.seconds, matmul_rate(models))
    length = fmean(len(models.tokenizer.tokenize(reply)) for reply in ours.output)
    yield ours.row("ours", changed=job.changed(ours.output), mean_tokens=length, **share)
    release = job.timed_release(n_rows)
    yield release.row("the release", **job.agreement(ours.output, release.output))
    plain = at_best_batch(partial(job.theirs, peers.transformers), (n_rows // 2, n_rows), n_rows)
    yield plain.row("transformers", **job.agreement(ours.output, plain.output))


def localize(models: Models) -> Iterator[dict[str, Any]]:
    """A whole default call, probe and statistics included."""
    stimuli = ii.load_stimuli("recognize-evaluate-implied")
    with counting_products() as operations:
        run = timed(partial(ii.localize, models.ours, stimuli))
    yield run.row("ours", **shares(operations, run.seconds, matmul_rate(models)))


def reply(models: Models) -> Iterator[dict[str, Any]]:
    job = Job.of(models)
    prompts, vector = job.prompts[:1], max(job.alphas) * job.vector
    vectors = vector.to(models.plain.lm_head.weight)[None]
    jobs = [
        partial(ii.steer(models.ours, vector, job.layer, 1).generate, prompts),
        partial(peers.transformers, models, prompts, job.layer, vectors, job.n_tokens),
    ]
    ours, plain = interleaved(jobs, 3)
    yield ours.row("ours", changed=1 - share_equal(ours.output, models.ours.generate(prompts)))
    yield plain.row("transformers", share_equal(ours.output, plain.output))
