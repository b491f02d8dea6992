"""Time and memory at a usual size and at ten times that, and at 10,000 stimuli."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
import torch

import intent_interp as ii
import sync_comm as sc
from benchmarks.models import Models
from benchmarks.timing import timed

WORDS = sc.Inventory.default().words


def scale(models: Models) -> Iterator[dict[str, Any]]:
    model, prompts, middle = models.ours, _stimuli(8).texts, models.ours.n_layers // 2
    vector = torch.randn(model.d_model, generator=torch.Generator().manual_seed(0))
    for n in (192, 1920, 10_000):
        collected = timed(partial(ii.collect, model, _stimuli(n)))
        yield collected.row(f"collect, {n} stimuli")
        # A layer's solve sets the probe's peak, and all layers take the same time.
        one_layer = ii.Activations(collected.output.at(middle)[:, None], _stimuli(n))
        yield timed(partial(ii.probe, one_layer)).row(f"probe one layer, {n} stimuli")
    for n in (4, 40):
        alphas = np.linspace(0, 1, n)
        run = timed(partial(ii.sweep, model, prompts, vector, layers=middle, alphas=alphas))
        yield run.row(f"sweep, {n} conditions")
    for n in (100, 1000):
        rng = np.random.default_rng(0)
        long = ii.Stimuli([" ".join(rng.choice(WORDS, n)) for _ in range(8)], list("ab") * 4)
        yield timed(partial(ii.collect, model, long)).row(f"collect, prompts of {n} words")


def _stimuli(n: int) -> ii.Stimuli:
    """Distinct pairs, each a group, with as many unshared tokens each whatever their number."""
    pairs = enumerate(islice(product(WORDS, WORDS), n // 2))
    rows = [
        (f"{first} {second}: {label} it.", label, index)
        for index, (first, second) in pairs
        for label in ("admire", "judge")
    ]
    texts, labels, groups = zip(*rows, strict=True)
    return ii.Stimuli(texts, labels, groups=groups)
