"""`score_probe`: the binding probe's predictions against a depth scan, beside a rule of thumb."""

from collections.abc import Iterable
from typing import Any

from intent_interp.core import InputError, checks
from intent_interp.runtime import Folder, differences
from sync_comm.criteria import MIN_SUCCESS
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import complete_messages
from sync_comm.experiments.trial import REASSIGNED, TEXT, WRITE, Trial
from sync_comm.receiving.binding import BindingProbe
from sync_comm.receiving.dictionary import same_layout
from sync_comm.receiving.receiver import Receiver
from sync_comm.tasks import Scene

REFERENCE = "At the receiver's depth"


def score_probe(
    receiver: Receiver,
    scenes: Iterable[Scene],
    probe: BindingProbe,
    *,
    usable_up_to: float = 0.35,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Scan the depths of a finished `binding_probe`, and count the predictions that came true.

    A depth is usable if it succeeds in half of the scenes. `.details` has a row per depth: its
    `binding` and `success`, whether it is `usable`, and the `probe`'s and `depth_rule`'s forecasts.

    Args:
        usable_up_to: The rule that knows only the depth calls this one usable, and all before it.
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial, limit = Trial(receiver, scenes, seed), checks.number(usable_up_to, "usable_up_to")
    there, here = (
        checks.instance(probe, BindingProbe, "probe").provenance,
        trial.routes.store.record,
    )
    same = not differences(there, here) and there["gamma"] == receiver.gamma
    if not (same and same_layout(there, here)):
        raise InputError("This probe was run with other weights, another layout or another gamma.")
    if there.get("slot_per", receiver.slot_per) != receiver.slot_per:
        raise InputError(f"This probe was run with slot_per={there['slot_per']!r}.")
    messages = complete_messages(trial.scenes, receiver.inventory)
    layer_of = dict(zip(probe.table["depth"], probe.table["layer"].tolist(), strict=True))

    with trial.running(
        "probe", run_folder=run_folder, cluster=cluster, depths=list(layer_of), usable_up_to=limit
    ):
        trial.routes.store.directions(list(layer_of.values()))
        for depth, layer in layer_of.items():
            deliveries = trial.routes.write(messages, trial.write.at(layer))
            trial.ask((f"Write at {depth:g}", WRITE), deliveries, depth=depth)
        trial.ask_routes(REFERENCE, messages, [TEXT, REASSIGNED])

    scan = trial.table().query("route == @WRITE")[["depth", "success", "low", "high"]]
    named = {"low": "binding_low", "high": "binding_high", "usable": "probe"}
    details = probe.table.rename(columns=named).merge(scan, on="depth")
    details["usable"] = details["success"] >= MIN_SUCCESS
    details["depth_rule"] = details["depth"] <= limit
    right = details[["probe", "depth_rule"]].eq(details["usable"], axis=0)
    is_clear = (details["low"] >= MIN_SUCCESS) | (details["high"] < MIN_SUCCESS)
    # With one kind of depth only, a constant forecast would be right too.
    has_both = details["usable"].nunique() == 2
    return trial.result(
        "The binding probe's predictions",
        "The binding probe tells which depths are usable.",
        holds=(is_clear & right["probe"]).all() and has_both,
        fails=(is_clear & ~right["probe"]).any(),
        evidence=(
            f"it is right at {right['probe'].sum()} of {len(right)} depths, and the depth-only "
            f"rule at {right['depth_rule'].sum()}; "
            f"{details['usable'].sum()} of the depths are usable"
        ),
        read_in=[(REFERENCE, TEXT), *((f"Write at {depth:g}", WRITE) for depth in layer_of)],
        contrasts=trial.contrasts(
            ((f"Write at {depth:g}", WRITE), (REFERENCE, TEXT)) for depth in layer_of
        ),
        details=details,
        obstacle=None if has_both else "Probe both earlier and later depths.",
    )
