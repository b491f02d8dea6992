"""`combine_senders`: each sender sees part of the facts, and the receiver gets their merge."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from intent_interp.core import InputError, checks
from intent_interp.runtime import Folder
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import recall, require_sender
from sync_comm.experiments.scenes import worlds_of
from sync_comm.experiments.trial import REASSIGNED, WRITE, Trial, both_routes, is_ahead, is_behind
from sync_comm.merging import exclusive_groups, merge
from sync_comm.message import Message
from sync_comm.receiving.receiver import Receiver
from sync_comm.sending import Sender
from sync_comm.tasks import Scene

MERGED = "Merged"


def combine_senders(
    receiver: Receiver,
    scenes: Iterable[Scene],
    senders: Iterable[Sender],
    *,
    exclusive: Iterable[Iterable[str]] = (),
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Test that the `merge` of the senders' messages answers what none of them can alone.

    `.details` has the `recall` of all of the facts in each message.

    Args:
        scenes: With a view for each sender, such as `load_scenes(task="conjunctions")`, where one
            sees the colours, another the metals, and each question names both.
        exclusive: As for `merge`.
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial, given = Trial(receiver, scenes, seed), checks.listed(senders, "senders")
    worlds, groups = worlds_of(trial.scenes), list(map(sorted, exclusive_groups(exclusive)))
    for sender in given:
        require_sender(sender, receiver.inventory, trial.scenes)
    if len(given) < 2 or any(len(world.views) != len(given) for world in worlds):
        raise InputError(
            f"Give two senders or more, and scenes with a view for each: there are {len(given)} "
            f"senders, and the first scene has {len(worlds[0].views)} views."
        )
    alone = {f"Sender {n} alone: {sender.name}": sender for n, sender in enumerate(given, start=1)}

    with trial.running(
        "several-senders",
        run_folder=run_folder,
        cluster=cluster,
        senders=[s.describe() for s in given],
        exclusive=groups,
    ):
        sent: dict[str, list[Message]] = {
            label: [each.message for each in sender.select([world.views[n] for world in worlds])]
            for n, (label, sender) in enumerate(alone.items())
        }
        merged = [merge(each, exclusive=groups) for each in zip(*sent.values(), strict=True)]
        trial.ask_routes(MERGED, merged)
        for label, messages in sent.items():
            trial.ask_routes(label, messages, [WRITE])

    others = [*((label, WRITE) for label in alone), (MERGED, REASSIGNED)]
    contrasts = trial.contrasts(((MERGED, WRITE), other) for other in others)
    recalled = [(label, recall(trial.scenes, m)) for label, m in {MERGED: merged, **sent}.items()]
    return trial.result(
        "Several senders",
        "A merged message answers what no sender's can alone.",
        holds=is_ahead(contrasts).all(),
        fails=is_behind(contrasts).any(),
        evidence=(
            f"the merge succeeds in {trial.percent(MERGED)}, and the senders alone in "
            f"{' and '.join(map(trial.percent, alone))}"
        ),
        read_in=both_routes(MERGED),
        has_sender=True,
        contrasts=contrasts,
        details=pd.DataFrame(recalled, columns=["condition", "recall"]),
    )
