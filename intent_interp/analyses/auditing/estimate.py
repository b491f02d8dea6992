"""Foretells an audit's time from a few seconds of the same kinds of work."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch

from intent_interp.analyses.auditing.auditor import Auditor
from intent_interp.core import MAX_FOLDS
from intent_interp.runtime import using
from intent_interp.study import Study
from intent_interp.vectors import held_out_predictions, random_pushes, steering_edit

CHAIN = "Probe and steer"
N_TEXTS, N_ROWS, N_STEPS = 12, 96, 5


def minutes(auditor: Auditor) -> pd.DataFrame:
    """A row per step that can run. It supposes that no reply ends early, and nothing is saved."""
    works = {CHAIN: auditor.localize_work()}
    works |= {step.kind.name: step.work for step in auditor.steps() if step.lacks is None}
    with using(None):
        rates = _seconds_per_unit(auditor.study)
    totals = [np.dot(work, rates) / 60 for work in works.values()]
    return pd.DataFrame({"step": list(works), "minutes": totals})


def _seconds_per_unit(study: Study) -> list[float]:
    """In the order of `Work`'s fields."""
    runtime, batch_size = study.runtime, study.options.batch_size
    rows = study.measure.rows(study.held_out(N_TEXTS))
    # Small pushes that differ, or the rows would be recognized as repeats.
    push = steering_edit(runtime, torch.ones(runtime.backend.d_model), 0, 1e-3)
    conditions = random_pushes([push], N_ROWS, study.seed)

    def replying(own: Any, under: Any, steps: int) -> float:
        return _timed(
            lambda: runtime.replies(own, under, max_new_tokens=steps, batch_size=batch_size)
        )

    replying(rows[:1], [[]], 1)  # The first pass pays for setting kernels up.
    per_text = replying(rows, [[]], 1) / len(rows)
    first, longer = (replying(rows[:1], conditions, steps) for steps in (1, 1 + N_STEPS))
    per_token = max(longer - first, 0) / (N_ROWS * N_STEPS)
    return [per_token, per_text, _probe_seconds(study)]


def _probe_seconds(study: Study) -> float:
    """For one layer, from a sample of the stimuli and a tenth of the relabelings."""
    count, generator = min(len(study.stimuli), 256), torch.Generator().manual_seed(0)
    features = torch.randn(count, min(study.runtime.backend.d_model, 256), generator=generator)
    labelings = torch.rand(100, count, generator=generator) < 0.5
    folds = torch.arange(count) % min(MAX_FOLDS, count)
    few, many = (
        _timed(lambda n=n: held_out_predictions(features, labelings[:n], folds)) for n in (1, 100)
    )
    return (few + 10 * max(many - few, 0)) * len(study.stimuli) / count


def _timed(work: Callable[..., Any]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start
