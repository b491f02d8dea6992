"""`compare_sources`: the same write, with its directions taken from elsewhere."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from intent_interp.core import InputError, checks
from intent_interp.runtime import Folder
from sync_comm.criteria import MARGIN
from sync_comm.experiments.directions import SOURCES, Sources
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import complete_messages
from sync_comm.experiments.trial import (
    REASSIGNED,
    TEXT,
    WRITE,
    Trial,
    both_routes,
    is_ahead,
    is_behind,
)
from sync_comm.receiving.receiver import Receiver
from sync_comm.receiving.routes import layers_at
from sync_comm.tasks import Scene

FITTED = "twelve-contexts"
# Scaled by γ as the twelve contexts are. A difference from any other may be one of strength.
LIKE_FOR_LIKE = ("one-context", "scene-matched", "native-at-fitted-norm", "jacobian-lens")


def compare_sources(
    receiver: Receiver,
    scenes: Iterable[Scene],
    *,
    sources: str | Iterable[str] = tuple(SOURCES),
    middle_sources: str | Iterable[str] = ("jacobian-lens",),
    middle: float = 0.5,
    lens: Any = None,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Write each source's directions, one slot per word, and compare it with the twelve contexts'.

    Native states and embeddings are written as they are, whatever γ, and embeddings token by token.
    So only the sources at the write's own strength decide the claim, as `.contrasts["test"]` shows.

    Args:
        sources: Written at the receiver's depth: any of "twelve-contexts", "one-context",
            "scene-matched", "embeddings" (at the input), "native", "fitted-at-native-norm",
            "native-at-fitted-norm" and "jacobian-lens".
        middle_sources: Written at the depth `middle`. It may be empty.
        lens: A fitted `JacobianLens` of TransformerLens. By default the same estimate is made, for
            just the words needed, on six short passages.
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial = Trial(receiver, scenes, seed)
    if len(receiver.layers) > 1:
        raise InputError("The receiver must write at one depth, not in a band.")
    [early], [late] = (
        receiver.layers,
        layers_at(middle, trial.routes.channel.runtime.backend.n_layers),
    )
    plan = {(early, receiver.depth): _keys(sources)}
    if middle_sources:
        plan[late, middle] = _keys(middle_sources)
        if late == early or "embeddings" in plan[late, middle]:
            raise InputError(
                "middle needs a block of its own, and embeddings have no middle depth."
            )
    trial.write = replace(trial.write, per_token=False)
    messages = complete_messages(trial.scenes, receiver.inventory)
    found = Sources(trial.routes, messages, [layer for layer, _ in plan], receiver.gamma, lens)

    def label(key: str, depth: float) -> str:
        return SOURCES[key] if key == "embeddings" else f"{SOURCES[key]} at {depth:g}"

    settings = {f"{depth:g}": keys for (_, depth), keys in plan.items()}
    own = label(FITTED, receiver.depth)
    with trial.running(
        "sources",
        run_folder=run_folder,
        cluster=cluster,
        sources=settings,
        lens=lens and repr(lens),
    ):
        for (layer, depth), keys in plan.items():
            for key in keys:
                deliveries = found.deliveries(key, layer)
                trial.ask((label(key, depth), WRITE), deliveries, source=key, depth=depth)
        trial.ask_routes(own, messages, [TEXT, REASSIGNED])

    contrasts = trial.contrasts(
        ((label(key, depth), WRITE), (label(FITTED, depth), WRITE))
        for (_, depth), keys in plan.items()
        for key in keys[1:]
    )
    is_matched = np.isin([key for keys in plan.values() for key in keys[1:]], LIKE_FOR_LIKE)
    contrasts["test"] = np.where(is_matched, "same strength", "its own strength")
    matched = contrasts[is_matched]
    differing = matched.loc[is_ahead(matched) | is_behind(matched), "condition"]
    listed = ", ".join(f"{each} ({trial.percent(each)})" for each in differing)
    return trial.result(
        "Direction sources",
        "It matters where the directions come from.",
        holds=len(differing),
        fails=len(matched) and (matched[["low", "high"]].abs() <= MARGIN).all(axis=None),
        evidence=(
            f"twelve contexts succeed in {trial.percent(own)} at depth {receiver.depth:g}; "
            + f"at the same depth and strength, these differ significantly: {listed or 'none'}"
        ),
        read_in=both_routes(own),
        contrasts=contrasts,
    )


def _keys(given: object) -> list[str]:
    """The twelve contexts first, as all others are read against them."""
    keys = [checks.choice(each, "A source", SOURCES) for each in checks.listed(given, "sources")]
    return list(dict.fromkeys([FITTED, *keys]))
