"""`compare_hedges`: do a sender's own weights carry what a description was unsure of?"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from intent_interp.core import InputError, stats
from intent_interp.runtime import Folder
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import require_sender, sent_messages
from sync_comm.experiments.scores import lead_in
from sync_comm.experiments.text_formats import FORMATS
from sync_comm.experiments.trial import (
    REASSIGNED,
    TEXT,
    WRITE,
    Trial,
    both_routes,
    is_ahead,
    is_behind,
)
from sync_comm.message import FULL_WEIGHT, Message
from sync_comm.receiving.receiver import Receiver
from sync_comm.sending import Sender
from sync_comm.tasks import Scene

WEIGHTED, EQUAL = "The sender's weights", "The same words, equal weights"
KINDS = ("stated", "likely", "unlikely")


def compare_hedges(
    receiver: Receiver,
    scenes: Iterable[Scene],
    sender: Sender,
    *,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Deliver a sender's words with its weights and without. The text route prints qualifiers.

    `.details` has, for each `kind` of value, the share of words `sent` and their mean `weight` as a
    share of 255, with 0 for a word not sent. A value is "stated" if it is the same in both worlds,
    "likely" if it holds in this one, and "unlikely" if it holds in the other.

    Args:
        scenes: Such as `load_scenes(task="hedged")`, whose descriptions name both swapped values.
        sender: Made with `weights=True`.
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial, inventory = Trial(receiver, scenes, seed), receiver.inventory
    require_sender(sender, inventory, trial.scenes)
    if not sender.weights:
        raise InputError("This sender gives every word the same weight. Make it with weights=True.")

    with trial.running("hedges", run_folder=run_folder, cluster=cluster, sender=sender.describe()):
        sent = sent_messages(trial.scenes, sender, inventory)
        trial.ask_routes(WEIGHTED, sent, [WRITE, REASSIGNED])
        printed = FORMATS["qualifiers"]
        channel = printed.channel(trial.routes.channel.runtime, receiver.layout)
        trial.ask((WEIGHTED, TEXT), printed.deliveries(channel, sent), channel=channel)
        listed = ({name: list(words) for name, words in each.words.items()} for each in sent)
        equal = [Message.from_words(each, inventory, open_vocabulary=True) for each in listed]
        trial.ask_routes(EQUAL, equal, [WRITE])

    others = [(EQUAL, WRITE), (WEIGHTED, TEXT), (WEIGHTED, REASSIGNED)]
    contrasts = trial.contrasts(((WEIGHTED, WRITE), other) for other in others)
    details = _weights_by_kind(trial.scenes, sent)
    weight = details.set_index("kind")["weight"]
    return trial.result(
        "Weights from the sender",
        "A sender's own weights carry a hedge.",
        holds=is_ahead(contrasts)[[0, 2]].all(),
        fails=is_behind(contrasts)[0],
        evidence=(
            f"the sender weighs a likely value {weight['likely']:.2f} and an unlikely one "
            f"{weight['unlikely']:.2f}; the write succeeds in {trial.percent(WEIGHTED)} with those "
            f"weights and {trial.percent(EQUAL)} without, a lead of "
            f"{lead_in(contrasts.iloc[0])}"
        ),
        read_in=both_routes(WEIGHTED),
        has_sender=True,
        contrasts=contrasts,
        details=details,
    )


def _weights_by_kind(scenes: Sequence[Scene], messages: Sequence[Message]) -> pd.DataFrame:
    found, sent = [], iter(messages)
    for scene in scenes:
        for world, other in (scene.worlds, scene.worlds[::-1]):
            for name, words in next(sent).words.items():
                here, there = set(world.facts[name]), set(other.facts[name])
                for kind, values in zip(
                    KINDS, (here & there, here - there, there - here), strict=True
                ):
                    found += [(scene.template, kind, words.get(w, np.nan)) for w in sorted(values)]
    table, rows = pd.DataFrame(found, columns=["template", "kind", "weight"]), []
    for kind in KINDS:
        each = table[table["kind"] == kind]
        shares = each["weight"].fillna(0).to_numpy(dtype=float) / FULL_WEIGHT
        estimate = stats.rate(shares, pd.factorize(each["template"])[0])
        rows.append((kind, each["weight"].notna().mean(), *estimate))
    return pd.DataFrame(rows, columns=["kind", "sent", "weight", "low", "high"])
