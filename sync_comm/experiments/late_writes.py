"""`explain_late_writes`: a late write is not lost, but comes after the layers that bind it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from einops import rearrange
from jaxtyping import Float
from sklearn.metrics import roc_auc_score
from torch import Tensor

from intent_interp.core import InputError, display
from intent_interp.runtime import Folder
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import complete_messages
from sync_comm.experiments.scores import mean_share
from sync_comm.experiments.trial import WRITE, Trial, both_routes, is_ahead
from sync_comm.message import Message
from sync_comm.receiving.channel import Channel, Delivery
from sync_comm.receiving.receiver import Receiver
from sync_comm.receiving.routes import Write, layer_by_depth, written
from sync_comm.tasks import Scene

OWN, WHOLE, NONE = "Early write", "Whole cache restored", "No message"
CUE = "Which word describes one of these objects?"
IDENTIFIABLE = 0.9


def explain_late_writes(
    receiver: Receiver,
    scenes: Iterable[Scene],
    *,
    depths: float | Iterable[float] = (0.35, 0.5, 0.65, 0.8),
    cuts: float | Iterable[float] = (0.35, 0.5, 0.65),
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Three tests of why a write at each of `depths` does worse than the receiver's own.

    - Cache restore: after the receiver's own write, the message's keys and values go back to those
      of the unwritten prompt in every layer up to a cut. Restoring all must equal no message.
    - `.details["ratio"]`: the mean norm of a slot's edit, over that of its unwritten state.
    - `.details["auc"]`: whether written words still reach the answer's logits. It is the chance
      that a written word's log-probability gains more than that of a word from other scenes.

    Args:
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial = Trial(receiver, scenes, seed)
    routes, channel, write = trial.routes, trial.routes.channel, trial.write
    later, cut_at = layer_by_depth(depths, channel), layer_by_depth(cuts, channel)
    if len(write.layers) > 1 or min(*later.values(), *cut_at.values()) <= write.layers[0]:
        raise InputError(
            "The receiver must write at one depth, and depths and cuts must lie in later blocks."
        )
    messages = complete_messages(trial.scenes, receiver.inventory)
    # A scene's two worlds hold the same words.
    firsts, candidates = messages[::2], sorted({w for each in messages for w in _words(each)})
    if any(_words(each) in (set(), set(candidates)) for each in firsts):
        raise InputError(
            "Each scene needs words, and other scenes must hold some that it does not."
        )
    own = receiver.depth
    written_at = {own: OWN} | {depth: f"Write at {depth:g}" for depth in later}
    restored_to = {cut: f"Cache restored to {cut:g}" for cut in cut_at}

    with trial.running(
        "late-writes", run_folder=run_folder, cluster=cluster, depths=list(later), cuts=list(cut_at)
    ):
        layer_of = {own: write.layers[0]} | later
        routes.store.directions(list(layer_of.values()))
        trial.ask_routes(OWN, messages, depth=own)
        for depth, layer in later.items():
            trial.ask(
                (written_at[depth], WRITE), routes.write(messages, write.at(layer)), depth=depth
            )
        layers = [*cut_at.values(), channel.runtime.backend.n_layers - 1]
        *partly, wholly = restored(channel, routes.write(messages, write), layers)
        for cut, deliveries in zip(cut_at, partly, strict=True):
            trial.ask((restored_to[cut], WRITE), deliveries, cut=cut)
        trial.ask((WHOLE, WRITE), wholly, cut=1.0)
        trial.ask((NONE, "none"), routes.none(messages, write))
        details = _by_depth(trial, firsts, candidates, layer_of)

    deepest, undone = written_at[max(later)], restored_to[max(cut_at)]
    others = [*list(written_at.values())[1:], *restored_to.values()]
    contrasts = trial.contrasts(((OWN, WRITE), (other, WRITE)) for other in others)
    loses, last = is_ahead(contrasts).set_axis(others), details.iloc[-1]
    is_sound = trial.answers[WHOLE, WRITE]["reply"].equals(trial.answers[NONE, "none"]["reply"])
    return trial.result(
        "Why late writes fail",
        "A late write still reaches the output, but questions read the message in earlier layers.",
        holds=is_sound and loses[deepest] and loses[undone] and last["auc_low"] >= IDENTIFIABLE,
        fails=is_sound and last["auc_high"] < IDENTIFIABLE,
        evidence=(
            f"success falls from {trial.percent(OWN)} to {trial.percent(deepest)} at depth "
            f"{max(later):g}, where the words have an AUC of {last['auc']:.3f} and the edit is "
            f"{display.percent(last['ratio'])} of the residual; restoring the cache to "
            f"{max(cut_at):g} leaves {trial.percent(undone)}"
            + ("" if is_sound else "; restoring all of it does not equal no message")
        ),
        read_in=both_routes(OWN),
        contrasts=contrasts,
        details=details,
        obstacle=None if is_sound else "Load the model in float32, so that a restore is exact.",
    )


def restored(
    channel: Channel, deliveries: Sequence[Delivery], cuts: Sequence[int]
) -> list[list[Delivery]]:
    """For each cut, the deliveries with the unwritten keys and values in every block up to it.

    No cache is touched. The message runs unwritten through the cut, and there takes the written
    run's states, from which later blocks compute just the written run's keys and values.
    """
    spans = [channel.message_span(each).by_token() for each in deliveries]
    states = channel.slot_states(spans, cuts)
    return [
        written(spans, [each[:, [column]] for each in states], Write((cut,)), "set")
        for column, cut in enumerate(cuts)
    ]


def _by_depth(
    trial: Trial, messages: list[Message], candidates: list[str], layer_of: dict[float, int]
) -> pd.DataFrame:
    routes, channel = trial.routes, trial.routes.channel
    neutral, rows = routes.none(messages, trial.write), []
    residuals = torch.cat(channel.slot_states(neutral, list(layer_of.values()))).norm(dim=-1)
    before = _log_probs(channel, neutral, candidates)
    is_written = np.array([[word in _words(each) for word in candidates] for each in messages])
    for column, (depth, layer) in enumerate(layer_of.items()):
        write = trial.write.at(layer)
        edit = float(torch.cat(routes.offsets(messages, write)).norm(dim=-1).mean())
        residual = float(residuals[:, column].mean())
        gains = _log_probs(channel, routes.write(messages, write), candidates) - before
        areas = np.array(list(map(roc_auc_score, is_written, gains.numpy())))
        rows.append(
            (depth, layer, edit, residual, edit / residual, *mean_share(areas, trial.scenes))
        )
    norms = ["edit_norm", "residual_norm", "ratio"]
    return pd.DataFrame(rows, columns=["depth", "layer", *norms, "auc", "auc_low", "auc_high"])


def _log_probs(
    channel: Channel, deliveries: Sequence[Delivery], words: Sequence[str]
) -> Float[Tensor, "message word"]:
    rows = [channel.row(each, CUE, word) for each in deliveries for word in words]
    found = channel.runtime.log_probs(rows, prefix=channel.prefix)
    return rearrange(found, "1 (message word) -> message word", word=len(words))


def _words(message: Message) -> set[str]:
    return {word for words in message.words.values() for word in words}
