"""`load_scenes`: the built-in tasks. All but the paper's main one are tables in a data file."""

import tomllib
from dataclasses import replace
from importlib import resources
from itertools import product
from random import Random
from typing import Any

import pandas as pd

from intent_interp.core import InputError, checks
from sync_comm.tasks.banks import attribute_scenes
from sync_comm.tasks.scenes import Scene, World
from sync_comm.tasks.tables import NAMES, make_scenes, shuffled

MAIN_TASK = "attributes"
BANKS: dict[str, dict[str, Any]] = {
    "confirmation": {"n": 192, "seed": 1, "names": NAMES},
    "development": {"n": 48, "seed": 2, "names": ("BD", "CG", "FM", "HL", "MW", "NR", "PK", "SV")},
}


def load_scenes(bank: str = "confirmation", n: Any = None, *, task: str = MAIN_TASK) -> list[Scene]:
    """A built-in task's scenes, the same on every machine.

    Args:
        bank: "development" for choosing settings, or "confirmation" for reporting them. The main
            task has 96 and 576 scenes, which share no name, template or family. Each other task
            has 48 and 192.
        n: Keep the first `n`. In the main task, multiples of 24 development or 72 confirmation
            scenes take equally from every family, and are balanced within each.
        task: "attributes" (two blocks, candies or coats), "four-objects", "conjunctions",
            "countries", "open-vocabulary", "relations" or "hedged".
    """
    file = resources.files("sync_comm.tasks") / "data" / "tasks.toml"
    tasks = tomllib.loads(file.read_text("utf-8"))
    checks.choice(bank, "bank", BANKS)
    if checks.choice(task, "task", [MAIN_TASK, *tasks]) == MAIN_TASK:
        scenes = attribute_scenes(bank)
    else:
        build = _relation_scenes if task == "relations" else _table_scenes
        scenes = build(f"{bank}-{task}", tasks[task] | tasks[task].get(bank, {}), **BANKS[bank])
    count = len(scenes) if n is None else checks.integer(n, "n", at_least=1)
    if count > len(scenes):
        raise InputError(f"The {bank} bank has {len(scenes)} scenes: n cannot be {count}.")
    return scenes[:count]


def _table_scenes(domain: str, task: dict[str, Any], **bank: Any) -> list[Scene]:
    if "rows" in task:
        table = pd.DataFrame(task["rows"], columns=task["columns"])
    else:
        table = pd.DataFrame(product(*task["values"].values()), columns=list(task["values"]))
    options = {key: task[key] for key in task.keys() & {"n_objects", "conjunction", "descriptions"}}
    scenes = make_scenes(table, task["questions"], domain=domain, **options, **bank)
    if "hedges" not in task:
        return scenes
    # Attributes take turns to be swapped, so a hedge serves one scene of each.
    hedges = [hedge for hedge in task["hedges"] for _ in task["questions"]]
    return [_hedged(scene, task, hedges[n % len(hedges)]) for n, scene in enumerate(scenes)]


def _hedged(scene: Scene, task: dict[str, Any], hedge: str) -> Scene:
    """Each object's swapped value becomes likely, and the other object's possible."""
    swapped = scene.changed.index(True)
    sentence = list(task["descriptions"].values())[swapped]

    def world(firm: World) -> World:
        values = [words[swapped] for words in firm.facts.values()]
        doubts = {
            name: sentence.format(hedge.format(likely=likely, rival=rival))
            for name, likely, rival in zip(firm.facts, values, values[::-1], strict=True)
        }
        views = [doubts if n == swapped else view for n, view in enumerate(firm.views)]
        told = {name: " ".join(view[name] for view in views) for name in firm.facts}
        return replace(firm, descriptions=told, views=tuple(views))

    return replace(scene, template=hedge, worlds=(world(scene.worlds[0]), world(scene.worlds[1])))


def _relation_scenes(
    domain: str, task: dict[str, Any], *, n: int, seed: int, names: tuple[str, ...]
) -> list[Scene]:
    """Two coloured objects in a relation, which then exchange their roles."""
    rng, families, scenes = Random(seed), list(product(task["words"], task["roles"])), []
    for number in range(n):
        word, role = families[number % len(families)]
        colours = shuffled(task["colours"], rng)[:2]
        facts = {
            name: (colour,) for name, colour in zip(shuffled(names, rng), colours, strict=False)
        }
        related, steady = shuffled(facts, rng), shuffled(facts, rng)[0]
        first, second = (
            World(facts, {}, {}, (a if role == "subject" else b, steady), ((a, word, b),))
            for a, b in (related, related[::-1])
        )
        questions = (task["roles"][role].format(word), task["question"].format(*facts[steady]))
        family = f"{domain}: {word}, {role}"
        key = f"{domain}-s{number:03}"
        scenes.append(Scene(key, domain, family, family, questions, (first, second)))
    return scenes
