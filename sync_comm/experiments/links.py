"""`compare_links`: every sender with every receiver."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from intent_interp.core import InputError, checks, provenance
from intent_interp.runtime import Folder, running
from intent_interp.study import ruling
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import require_sender, sent_messages
from sync_comm.experiments.scenes import as_scenes
from sync_comm.experiments.scores import n_clusters
from sync_comm.experiments.trial import REASSIGNED, TEXT, WRITE, Trial
from sync_comm.experiments.verdict import decide
from sync_comm.message import Message
from sync_comm.receiving.receiver import Receiver
from sync_comm.sending import Sender
from sync_comm.tasks import Scene

COMPLETE = "Complete facts"
OPEN_LINKS = "See the next_step of each open link, in .details."


def compare_links(
    senders: Sender | Iterable[Sender | None],
    receivers: Receiver | Iterable[Receiver],
    scenes: Iterable[Scene],
    *,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Judge each pair as `evaluate` does, by the write, text and reassignment.

    `.details` has each pair's `outcome`, `verdict` and `next_step`. P-values are corrected within
    a pair.

    Args:
        senders: `None` among them stands for the complete facts. Each writes its messages once.
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    scenes, given = as_scenes(scenes), checks.listed(senders, "senders")
    listed = [Trial(each, scenes, seed) for each in checks.listed(receivers, "receivers")]
    for trial in listed:
        if trial.receiver.inventory != listed[0].receiver.inventory:
            raise InputError("The receivers use different inventories.")
        for sender in filter(None, given):
            require_sender(sender, trial.receiver.inventory, scenes)
    sources = {COMPLETE if each is None else each.name: each for each in given}
    trials = {_name(trial.receiver): trial for trial in listed}
    if len(sources) < len(given) or len(trials) < len(listed):
        raise InputError(
            "Two senders have the same name, or two receivers the same model, depth and gamma."
        )

    sent: dict[str, list[Message]] = {}
    contrasts, details = [], []
    with running("links", cluster=cluster):
        for receiver, trial in trials.items():
            with trial.running("links", run_folder=run_folder):
                for name, sender in sources.items():
                    if name not in sent:
                        sent[name] = sent_messages(scenes, sender, trial.receiver.inventory)
                    pair: dict[str, Any] = {"sender": name, "receiver": receiver}
                    link = f"{name} to {receiver}"
                    trial.ask_routes(link, sent[name], **pair)
                    leads = trial.contrasts(
                        ((link, WRITE), (link, each)) for each in (TEXT, REASSIGNED)
                    )
                    decision = decide(
                        trial.table().query("condition == @link"),
                        leads.assign(against=leads["against_route"]),
                        n_clusters(scenes),
                        has_sender=sender is not None,
                    )
                    contrasts.append(leads)
                    details.append(pair | decision._asdict())

    outcomes = pd.DataFrame(details)
    counts = outcomes["outcome"].value_counts()
    outcome = ruling(
        holds=set(counts.index) == {"recovers"},
        fails="does not recover" in counts,
        evidence=f"of {len(outcomes)} links, " + ", ".join(f"{k}: {n}" for k, n in counts.items()),
        next_step=OPEN_LINKS,
    )
    record = provenance(
        {"experiment": "links"},
        senders={name: each and each.describe() for name, each in sources.items()},
        receivers={name: trial.record for name, trial in trials.items()},
    )
    return Experiment(
        name="Senders × receivers",
        claim="Every link recovers the facts.",
        table=pd.concat([trial.table() for trial in listed], ignore_index=True),
        contrasts=pd.concat(contrasts, ignore_index=True),
        details=outcomes,
        answers=pd.concat([trial.all_answers() for trial in listed], ignore_index=True),
        provenance=record,
        **outcome,
    )


def _name(receiver: Receiver) -> str:
    model = receiver._routes.channel.runtime.backend.name.split("/")[-1]
    depths = ", ".join(f"{depth:g}" for depth in checks.listed(receiver.depth, "depth"))
    return f"{model} (depth {depths}, γ = {receiver.gamma:g})"
