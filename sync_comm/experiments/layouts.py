"""`compare_layouts`: does the write survive a new prompt, with nothing refitted or retuned?"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from intent_interp.core import InputError, checks
from intent_interp.runtime import Folder
from sync_comm.criteria import MARGIN
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.messages import complete_messages
from sync_comm.experiments.trial import REFERENCES, TEXT, WRITE, Trial, both_routes
from sync_comm.receiving.layout import Layout
from sync_comm.receiving.receiver import Receiver
from sync_comm.tasks import Scene, World

STANDARD, THIRD = "Standard", "Third object"
SPARE_NAME = "ZEVK"


def compare_layouts(
    receiver: Receiver,
    scenes: Iterable[Scene],
    *,
    layouts: Mapping[str, str | Layout] | None = None,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Experiment:
    """Test that each new layout's write is no more than 5 points worse than the receiver's own.

    A layout passes if the 95% interval of its paired lead lies above −5 points, and fails if it
    lies below; `.contrasts["test"]` says which. A tie needs 54 scenes to pass, and a loss more.

    Args:
        layouts: Your own, by label. By default the paper's three: the facts in the last of four
            slots, reversed; another template; and an added object that no question is about.
        seed: Fixes the reassignment.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    trial = Trial(receiver, scenes, seed)
    own = receiver.layout
    if layouts is None:
        other = Layout.named("compact" if own.line.startswith("{name}") else "list")
        layouts = {
            "Moved slots": replace(own, n_slots=max(own.n_slots, 4), reverse=not own.reverse),
            "Another template": replace(other, filler=own.filler),
        }
        changed = {THIRD: (own, _with_spare_object(trial.scenes))}
    elif not isinstance(layouts, Mapping) or not layouts or STANDARD in layouts:
        raise InputError(f"Give layouts as {{label: layout}}, with no label {STANDARD!r}.")
    else:
        changed = {}
    given = {str(label): (_layout(each, own), trial.scenes) for label, each in layouts.items()}
    conditions = given | changed

    with trial.running(
        "layouts",
        run_folder=run_folder,
        cluster=cluster,
        layouts={k: vars(v[0]) for k, v in given.items()},
    ):
        trial.ask_routes(STANDARD, complete_messages(trial.scenes, receiver.inventory), REFERENCES)
        for label, (layout, altered) in conditions.items():
            routes = trial.routes if layout is own else trial.routes.in_layout(layout)
            messages = complete_messages(altered, receiver.inventory)
            trial.ask_routes(label, messages, [WRITE, TEXT], scenes=altered, routes=routes)

    contrasts = trial.contrasts(((label, WRITE), (STANDARD, WRITE)) for label in conditions)
    unreadable = np.array([trial.fails_in_all(both_routes(label)) for label in conditions])
    contrasts["test"] = np.select(
        [unreadable, contrasts["low"] > -MARGIN, contrasts["high"] < -MARGIN],
        ["inconclusive", "pass", "fail"],
        "inconclusive",
    )
    found = (
        f"{label.lower()} {trial.percent(label)} ({test})"
        for label, test in zip(conditions, contrasts["test"], strict=True)
    )
    return trial.result(
        "New layouts",
        "The write loses under 5 points in each new layout.",
        holds=(contrasts["test"] == "pass").all(),
        fails=(contrasts["test"] == "fail").any(),
        evidence=f"against {trial.percent(STANDARD)} in the standard layout, {', '.join(found)}",
        read_in=both_routes(STANDARD),
        contrasts=contrasts,
    )


def _layout(given: object, own: Layout) -> Layout:
    layout = Layout.named(given) if isinstance(given, str) else given
    if checks.instance(layout, Layout, "A layout").filler != own.filler:
        raise InputError(
            f"The receiver's directions lead away from the filler {own.filler!r}, so each layout "
            "needs that filler."
        )
    return layout  # type: ignore[return-value]


def _with_spare_object(scenes: Sequence[Scene]) -> list[Scene]:
    """One more object, first, last or between, with values that its scene does not use."""
    values: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
    answering: dict[str, set[str]] = defaultdict(set)
    for scene in scenes:
        for question, name in zip(scene.questions, scene.worlds[0].answers, strict=True):
            answering[question].update(scene.worlds[0].facts[name])
        for words in scene.worlds[0].facts.values():
            for attribute, word in enumerate(words):
                values[scene.domain, attribute][word] = None

    def extended(scene: Scene, number: int) -> Scene:
        used = {word for world in scene.worlds for each in world.facts.values() for word in each}
        n_attributes = len(scene.worlds[0].facts[scene.names[0]])
        if n_attributes == 1:  # Another landmark may lie in the country asked about.
            used = used.union(*(answering[question] for question in scene.questions))
        spare = [[w for w in values[scene.domain, n] if w not in used] for n in range(n_attributes)]
        if not all(spare) or SPARE_NAME in scene.names:
            raise InputError(
                f"No object can be added to scene {scene.id}: the other scenes of its domain have "
                "no value that it leaves unused. Give more scenes, or your own layouts=."
            )
        added = (SPARE_NAME, tuple(each[number % len(each)] for each in spare))

        def world(before: World) -> World:
            facts = list(before.facts.items())
            # Scenes cycle through the domains, so a place serves a whole cycle.
            facts.insert(number // len({d for d, _ in values}) % (len(facts) + 1), added)
            return World(dict(facts), {}, {}, before.answers, before.relations)

        return replace(scene, worlds=(world(scene.worlds[0]), world(scene.worlds[1])))

    return [extended(scene, number) for number, scene in enumerate(scenes)]
