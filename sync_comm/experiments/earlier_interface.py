"""`compare_earlier_interface`: SYNC beside the interface that its authors tried first."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import torch
from torch.nn.functional import normalize

from intent_interp.core import InputError, display
from intent_interp.runtime import Folder, Model
from sync_comm.criteria import MIDDLE_BAND
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import complete_messages, recall, require_sender, sent_messages
from sync_comm.experiments.trial import WRITE, Trial, both_routes, is_ahead, is_behind
from sync_comm.message import Message
from sync_comm.receiving.channel import Delivery
from sync_comm.receiving.receiver import Receiver
from sync_comm.receiving.routes import Routes, Write, layers_at, symbols, written
from sync_comm.sending import Sender
from sync_comm.sending.states import coefficients, word_directions
from sync_comm.tasks import Scene

SYNC = "SYNC, complete facts"
WRITER = "Coefficient writer, complete facts"
BOTH = "Coefficient writer, words from hidden states"


def compare_earlier_interface(
    receiver: Receiver,
    scenes: Iterable[Scene],
    *,
    sender: Sender | None = None,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Run the coefficient writer, on complete facts and on words read from a sender's states.

    `.details` has that sender's `recall`.

    Args:
        sender: By default, the receiver's own model with `method="states"`.
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial, inventory = Trial(receiver, scenes, seed), receiver.inventory
    runtime = trial.routes.channel.runtime
    sender = Sender(Model(runtime), inventory, method="states") if sender is None else sender
    require_sender(sender, inventory, trial.scenes)
    complete = complete_messages(trial.scenes, inventory)
    if sender.open_vocabulary or any(message.open_words for message in complete):
        raise InputError("The earlier interface carries only words of the inventory.")
    band = layers_at(MIDDLE_BAND, runtime.backend.n_layers)

    with trial.running(
        "earlier-interface", run_folder=run_folder, cluster=cluster, sender=sender.describe()
    ):
        trial.ask_routes(SYNC, complete)
        sent = sent_messages(trial.scenes, sender, inventory)
        for condition, messages in {WRITER: complete, BOTH: sent}.items():
            trial.ask((condition, WRITE), coefficient_writes(trial.routes, messages, band))

    contrasts = trial.contrasts(((SYNC, WRITE), (other, WRITE)) for other in (WRITER, BOTH))
    recalled = recall(trial.scenes, sent)
    return trial.result(
        "The earlier interface",
        "SYNC's write beats the coefficient writer.",
        holds=is_ahead(contrasts).all(),
        fails=is_behind(contrasts).any(),
        evidence=(
            f"with complete facts, {trial.percent(SYNC)} against {trial.percent(WRITER)}; the "
            f"sender recalls {display.percent(recalled)} of the facts from its states, and the "
            f"whole earlier interface succeeds in {trial.percent(BOTH)}"
        ),
        read_in=both_routes(SYNC),
        contrasts=contrasts,
        details=pd.DataFrame({"sender": [sender.name], "recall": [recalled]}),
    )


def coefficient_writes(
    routes: Routes, messages: Sequence[Message], layers: tuple[int, ...]
) -> list[Delivery]:
    """Each slot loses the word directions that it holds, and gains its own word's."""
    write = Write(layers, per_token=False)
    neutral = routes.none(messages, write)
    states = torch.cat(routes.channel.slot_states(neutral, layers))
    directions = word_directions(routes.channel.runtime, routes.inventory, layers)
    for column in range(len(layers) if len(states) else 0):
        held = coefficients(states[:, column], directions[:, column])
        states[:, column] -= held @ normalize(directions[:, column])
    by_word = dict(zip(routes.inventory, directions[:, None], strict=True))
    emptied = states.split([len(symbols(message)) for message in messages])
    sent = routes.offsets(messages, write, by_word)
    return written(neutral, [a + b for a, b in zip(emptied, sent, strict=True)], write, "set")
