"""Sweeps over layers on given text, against the release."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import intent_interp as ii
from benchmarks.models import Models, released
from benchmarks.steering import Job
from benchmarks.timing import interleaved

OPENERS = ("Congratulations, well done!", "Here are some suggestions:")
N_PROMPTS = 6
# Of a log-probability, or of a share.
TOLERANCE = 1e-3


def margins(models: Models) -> Iterator[dict[str, Any]]:
    """Two openers under a push each way at every layer, as one request to each runtime."""
    job = Job.of(models, N_PROMPTS)
    prompts, replies = job.prompts * len(OPENERS), np.repeat(OPENERS, N_PROMPTS).tolist()

    def run(package: Any, model: Any) -> Any:
        conditions = [
            [package.Edit(layer, sign * job.vector / 4)]
            for layer in range(model.n_layers)
            for sign in (1, -1)
        ]
        rows = [model._runtime.encoder.row(*each) for each in zip(prompts, replies, strict=True)]
        return model._runtime.log_probs(rows, conditions).numpy()

    return _race(models, run)


def heads(models: Models) -> Iterator[dict[str, Any]]:
    """`ablate_heads` on the four layers that it takes by default."""
    prompts, n_layers = Job.of(models, N_PROMPTS).prompts, models.ours.n_layers
    layers = np.linspace(n_layers // 2, n_layers - 1, 4).round().astype(int).tolist()

    def run(package: Any, model: Any) -> Any:
        found = package.ablate_heads(model, prompts, layers=layers, openers=OPENERS)
        return found.replies["log_odds"].to_numpy()

    return _race(models, run)


def _race(models: Models, run: Callable[[Any, Any], Any]) -> Iterator[dict[str, Any]]:
    jobs = [partial(run, ii, models.ours), partial(run, released(), models.release)]
    ours, theirs = interleaved(jobs, 1)
    yield ours.row("ours")
    yield theirs.row("the release", np.mean(np.abs(ours.output - theirs.output) <= TOLERANCE))
