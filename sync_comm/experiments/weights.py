"""`compare_weights`: a weight written as strength, against the same weight printed."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from intent_interp.core import InputError, checks
from intent_interp.runtime import Folder
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.scores import lead_in
from sync_comm.experiments.text_formats import FORMATS
from sync_comm.experiments.trial import REASSIGNED, TEXT, WRITE, Arm, Trial, is_ahead, is_behind
from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT, Message
from sync_comm.receiving.receiver import Receiver
from sync_comm.tasks import Scene
from sync_comm.tasks.tables import shuffled

LEAST_AT_ZERO = 0.9
POOLED = "graded"


def compare_weights(
    receiver: Receiver,
    scenes: Iterable[Scene],
    *,
    levels: Iterable[int] = (0, 64, 128, 191, 255),
    formats: str | Iterable[str] = tuple(FORMATS),
    budget: str = "full",
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Give each object its rival's swapped value too, at a lower weight, and ask who has each.

    `.table` has a row per `form` and `level`, and one whose level is "graded" for the levels
    between 0 and 255 together. The contrasts are on those. One is a fair `test` only if both of its
    routes reach 90% at level 0. At 255 the two worlds are the same, so nothing can succeed.

    Args:
        levels: The rival value's weights. They include 0, and one between 0 and 255.
        formats: Any of "fractions", "instructed", "percentages", "labels", "sorted", "qualifiers".
        budget: "full" runs every scene at every level. "quick" deals the scenes out among them.
        seed: Fixes the deal and the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial = Trial(receiver, scenes, seed)
    dealt = _deal(trial.scenes, levels, budget, trial.seed)
    keys = dict.fromkeys(checks.listed(formats, "formats"))
    printed = [FORMATS[checks.choice(key, "A format", FORMATS)] for key in keys]
    messages = {level: _graded(each, level, receiver.inventory) for level, each in dealt.items()}
    forms = [("Write", WRITE), ("Reassigned", REASSIGNED), *((f.label, TEXT) for f in printed)]

    with trial.running(
        "weights",
        run_folder=run_folder,
        cluster=cluster,
        levels=list(dealt),
        formats=list(keys),
        budget=budget,
    ):
        for form, route in forms[:2]:
            for level, each in dealt.items():
                label, sent = _label(form, level), messages[level]
                trial.ask_routes(label, sent, [route], scenes=each, form=form, level=str(level))
        for text in printed:
            channel = text.channel(trial.routes.channel.runtime, receiver.layout)
            for level, each in dealt.items():
                arm = _label(text.label, level), TEXT
                deliveries = text.deliveries(channel, messages[level])
                columns = {"form": text.label, "level": str(level)}
                trial.ask(arm, deliveries, scenes=each, channel=channel, **columns)

    for form, route in forms:
        graded = [(_label(form, level), route) for level in dealt if 0 < level < FULL_WEIGHT]
        trial.pool((form, route), graded, form=form, level=POOLED)
    return _result(trial, forms)


def _result(trial: Trial, forms: list[Arm]) -> Experiment:
    write, others = forms[0], forms[1:]
    contrasts = trial.contrasts((write, other) for other in others)
    at_zero = {form: trial.success(_label(form, 0), route) for form, route in forms}
    is_fair = [min(at_zero[write[0]], at_zero[form]) >= LEAST_AT_ZERO for form, _ in others]
    contrasts["test"] = ["fair" if each else "under 90% at weight 0" for each in is_fair]
    contrasts.loc[0, "test"] = "control"
    texts, fair = contrasts[1:], contrasts[contrasts["test"] == "fair"]
    closest = (fair if len(fair) else texts).nsmallest(1, "lead").iloc[0]
    return trial.result(
        "Graded weights",
        "A weight written as strength beats a printed one.",
        holds=len(fair) and is_ahead(fair).all() and is_ahead(contrasts)[0],
        fails=is_behind(fair).any(),
        evidence=(
            f"the write succeeds in {trial.percent(*write)} of graded scenes and the best "
            f"{'fair ' if len(fair) else ''}format, {closest['against'].lower()}, in "
            f"{trial.percent(closest['against'], TEXT)}, a lead of {lead_in(closest)}; "
            f"{len(fair)} of {len(texts)} comparisons are fair, with both routes at 90% at weight 0"
        ),
        read_in=[(_label(form, 0), route) for form, route in forms],
        contrasts=contrasts,
        obstacle=None if len(fair) else "Use other formats, or a receiver that can read them.",
    )


def _label(form: str, level: int) -> str:
    return f"{form}, rival at {level}"


def _deal(scenes: list[Scene], levels: object, budget: str, seed: int) -> dict[int, list[Scene]]:
    found = sorted({checks.integer(each, "A level") for each in checks.listed(levels, "levels")})
    if found[0] != 0 or found[-1] > FULL_WEIGHT or not set(found) - {0, FULL_WEIGHT}:
        raise InputError(f"levels run from 0 to 255, and need 0 and one in between, not {found}.")
    if checks.choice(budget, "budget", ["full", "quick"]) == "full":
        return dict.fromkeys(found, scenes)
    if len(scenes) < len(found):
        raise InputError(f"A quick run needs a scene for each of its {len(found)} levels.")
    # A bank's order follows its design, which a level must not.
    order = shuffled(scenes, Random(seed))
    return {level: order[start :: len(found)] for start, level in enumerate(found)}


def _graded(scenes: Sequence[Scene], level: int, inventory: Inventory) -> list[Message]:
    """Each object has its own facts in full, and those of the other world at `level`."""
    messages = []
    for scene in scenes:
        if any(world.relations for world in scene.worlds):
            raise InputError(f"Scene {scene.id} has relations, which carry no weight.")
        for world, other in (scene.worlds, scene.worlds[::-1]):
            words = {
                name: dict.fromkeys(other.facts[name], level) | dict.fromkeys(own, FULL_WEIGHT)
                for name, own in world.facts.items()
            }
            messages.append(Message.from_words(words, inventory, open_vocabulary=True))
    return messages
