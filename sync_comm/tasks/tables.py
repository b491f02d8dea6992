"""`make_scenes`: a task from a table with a row per object and a column per attribute."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Any, TypeVar

from intent_interp.core import InputError, checks
from sync_comm.names import check_names
from sync_comm.tasks.scenes import Scene, World
from sync_comm.tasks.wording import Cells, Wording, read_table

MAX_SCENES = 10_000
MAX_DRAWS = 100
UNNAMED_DOMAIN = "custom"
# They mean nothing, so a name gives no fact away. Two letters keep prompts and replies short.
NAMES = ("BL", "CN", "DP", "FS", "GD", "HV", "JC", "KB", "LM", "NW", "PF", "RT")

Item = TypeVar("Item")
# An object, or what a question asks for: each attribute with the row that its value comes from.
Traits = dict[str, Cells]


@dataclass(frozen=True)
class _Design:
    """The first two objects exchange their `swapped` attribute."""

    objects: list[Traits]
    swapped: str
    asked: list[Traits]


def make_scenes(
    table: Any,
    questions: Mapping[str, str] | None = None,
    *,
    n: int = 48,
    n_objects: int | None = None,
    conjunction: str | None = None,
    descriptions: Mapping[str, str] | None = None,
    names: Iterable[str] = NAMES,
    domain: str = UNNAMED_DOMAIN,
    seed: int = 0,
) -> list[Scene]:
    """Scenes about your own objects.

    A scene draws rows that share no value in the columns used, and gives them made-up names. In its
    second world, two of them exchange one attribute. Scenes that exchange the same values are a
    family.

    Args:
        table: A DataFrame, or anything that makes one. Values are sent as lower-case words.
        questions: For each column to send, its question. `{}` stands for the value, and
            `{country}` for another column of the same row. By default every column is sent, and
            asked about with "Which object is {}?".
        n_objects: Objects per scene. The default is two.
        conjunction: A question that names two attributes, such as "Which object is {colour} and
            made of {metal}?". A scene then has four objects, one for each combination.
        descriptions: For each column sent, a sentence for a sender to read. The default is
            "Its colour is {}.".
        names: The names to draw from.
        domain: The task's name, for scene ids and the title of `evaluate`'s figure.

    Example:
        >>> table = {"animal": ["fox", "owl", "eel"], "mood": ["calm", "shy", "bold"]}
        >>> len(make_scenes(table, {"animal": "Which object is a {}?", "mood": "Which is {}?"}))
        48
    """
    rows, wording = read_table(table, questions, descriptions, conjunction)
    count = checks.integer(n, "n", at_least=1)
    if count > MAX_SCENES:
        raise InputError(f"n can be at most {MAX_SCENES:,}, not {count:,}.")
    usual, pool = 4 if conjunction else 2, check_names(names)
    size = usual if n_objects is None else checks.integer(n_objects, "n_objects", at_least=2)
    if conjunction and size != usual:
        raise InputError("A conjunction's scene has four objects. Leave n_objects out.")
    if size > len(pool):
        raise InputError(
            f"Too many objects: a scene of {size} needs as many names, and there are {len(pool)}. "
            "Give more names=."
        )
    rng, uses = Random(checks.integer(seed, "seed", at_least=0)), Counter[int]()
    attributes, scenes = list(wording.questions), []
    for number in range(count):
        drawn = _draw(rows, 2 if conjunction else size, uses, rng)
        design = (_crossed if conjunction else _distinct)(
            drawn, attributes, attributes[number % len(attributes)], rng
        )
        scenes.append(_scene(f"{domain}-s{number:03}", domain, design, wording, pool, rng))
    return scenes


def shuffled(items: Iterable[Item], rng: Random) -> list[Item]:
    """By `random()` alone, the one method whose stream Python keeps from version to version."""
    return sorted(items, key=lambda _: rng.random())


def _draw(rows: Sequence[Cells], size: int, uses: Counter[int], rng: Random) -> list[Cells]:
    """Rows that share no value, the least used first. A message does not say a word's column."""
    values = [{cell.lower() for cell in row.values()} for row in rows]
    for attempt in range(MAX_DRAWS):
        order = shuffled(range(len(rows)), rng)
        chosen: list[int] = []
        for index in order if attempt else sorted(order, key=uses.__getitem__):
            if not any(values[index] & values[other] for other in chosen):
                chosen.append(index)
            if len(chosen) == size:
                uses.update(chosen)
                return [rows[index] for index in shuffled(chosen, rng)]
    raise InputError(
        f"Too many objects for this table: no {size} rows were found that differ in every one of "
        f"{list(rows[0])}, and share no value. Add rows, or ask about fewer columns or objects."
    )


def _distinct(rows: list[Cells], attributes: list[str], swapped: str, rng: Random) -> _Design:
    """An object per row and a question per attribute; for a lone attribute, one per value."""
    asked = [{each: rows[0] if each == swapped else shuffled(rows, rng)[0]} for each in attributes]
    objects = [dict.fromkeys(attributes, row) for row in rows]
    return _Design(objects, swapped, asked if len(asked) > 1 else [*asked, {swapped: rows[1]}])


def _crossed(rows: list[Cells], attributes: list[str], swapped: str, rng: Random) -> _Design:
    """All four combinations of two rows' values. One question's answer moves, and one stays."""
    [kept] = set(attributes) - {swapped}
    objects = [{kept: first, swapped: second} for first, second in product(rows, rows)]
    pairs = (objects[:2], objects[2:])
    return _Design(objects, swapped, [shuffled(pair, rng)[0] for pair in pairs])


def _scene(
    key: str, domain: str, design: _Design, wording: Wording, pool: Sequence[str], rng: Random
) -> Scene:
    (first, second, *rest), swapped = design.objects, design.swapped
    exchanged = [first | {swapped: second[swapped]}, second | {swapped: first[swapped]}, *rest]
    places = dict(zip(shuffled(pool, rng), shuffled(range(len(exchanged)), rng), strict=False))

    def world(objects: list[Traits]) -> World:
        named = {name: objects[place] for name, place in places.items()}
        views = [{n: wording.sentence(a, named[n][a]) for n in named} for a in wording.questions]
        return World(
            facts={n: tuple(named[n][a][a].lower() for a in wording.questions) for n in named},
            descriptions={name: " ".join(view[name] for view in views) for name in named},
            paraphrases={},
            answers=tuple(
                next(n for n in named if all(named[n][a] is row for a, row in traits.items()))
                for traits in design.asked
            ),
            views=tuple(views),
        )

    values = sorted(wording.asked_by(swapped, each[swapped]) for each in (first, second))
    family = f"{domain}: {' / '.join(values)}"
    # One wording serves all scenes, so families are the only clusters.
    questions = tuple(map(wording.question, design.asked))
    return Scene(key, domain, family, family, questions, (world(design.objects), world(exchanged)))
