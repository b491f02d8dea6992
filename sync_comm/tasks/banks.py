"""The paper's main task as two scene banks, laid out so that their first scenes are balanced too.

A bank goes round its families, taking one scene from each, with the domains in turn.
"""

import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import resources
from itertools import product
from operator import xor
from typing import Any

from sync_comm.tasks.scenes import Scene, World

# A scene is five binary choices: the attribute that swaps; the first object's value of each
# attribute; the value asked of each. Each set bit of its number flips the choices in one mask.
#
# The low two bits count families, so any four neighbours are balanced. The others count rounds:
# two rounds balance every choice within a family, and four also where its answers are. No
# product of the round masks flips one held value alone, which would give an earlier scene again
# with its worlds exchanged.
_FAMILY_FLIPS = (0b1_01_11, 0b1_10_11)
_ROUND_FLIPS = (0b1_11_11, 0b0_10_01, 0b1_10_00, 0b0_00_10)


@dataclass(frozen=True)
class _Choices:
    swapped: int
    held: tuple[int, int]
    asked: tuple[int, int]

    @property
    def steady_answer(self) -> int:
        """Which object, first or second, answers the question that does not change."""
        kept = 1 - self.swapped
        return self.held[kept] ^ self.asked[kept]


@dataclass(frozen=True)
class _Family:
    id: str
    domain: str
    template: str
    sentence: str
    attributes: list[dict[str, Any]]
    values: list[list[str]]  # Two for each attribute.


def attribute_scenes(bank: str) -> list[Scene]:
    """Two-object scenes about blocks, candy and coats."""
    file = resources.files("sync_comm.tasks") / "data" / "scenes.toml"
    data = tomllib.loads(file.read_text("utf-8"))
    return list(_scenes(bank, data["banks"][bank], data["domains"]))


def _scenes(bank: str, design: dict[str, Any], domains: list[dict[str, Any]]) -> Iterator[Scene]:
    n_families, pairs = len(design["families"]), design["names"]
    uses: Counter[tuple[int, int]] = Counter()
    grid = product(range(design["scenes_per_family"]), range(n_families), range(len(domains)))
    for position, (round_, family, domain) in enumerate(grid):
        choices = _choices(position % 4, round_)
        # Every two rounds give each domain every pair alike; then the pairs move on a family.
        pair = (round_ * n_families + family + round_ // 2 + 2 * domain) % len(pairs)
        # A pair's names take turns to be first, and so to be the answer that does not change.
        uses[pair, choices.steady_answer] += 1
        names = pairs[pair][:: 1 if (uses[pair, choices.steady_answer] + pair) % 2 else -1]
        yield _scene(_family(bank, design, domains[domain], family), round_, names, choices)


def _choices(start: int, round_: int) -> _Choices:
    number = start | round_ << len(_FAMILY_FLIPS)
    flips = (mask for bit, mask in enumerate(_FAMILY_FLIPS + _ROUND_FLIPS) if number >> bit & 1)
    bits = [int(digit) for digit in f"{reduce(xor, flips, 0):05b}"]
    return _Choices(bits[0], (bits[1], bits[2]), (bits[3], bits[4]))


def _family(bank: str, design: dict[str, Any], domain: dict[str, Any], index: int) -> _Family:
    sentences, attributes = domain["templates"][bank], domain["attributes"]
    template = index * len(sentences) // len(design["families"])
    values = [
        [list(attribute["values"])[value] for value in pair]
        for attribute, pair in zip(attributes, design["families"][index], strict=True)
    ]
    stem = f"{bank}-{domain['name']}"
    return _Family(
        id=f"{stem}-f{index:02}",
        domain=domain["name"],
        template=f"{stem}-t{template}",
        sentence=sentences[template],
        attributes=attributes,
        values=values,
    )


def _scene(family: _Family, round_: int, names: Sequence[str], choices: _Choices) -> Scene:
    asked = [pair[value] for pair, value in zip(family.values, choices.asked, strict=True)]
    questions = (a["question"].format(w) for a, w in zip(family.attributes, asked, strict=True))
    swapped = [value ^ (index == choices.swapped) for index, value in enumerate(choices.held)]
    return Scene(
        id=f"{family.id}-s{round_:02}",
        domain=family.domain,
        family=family.id,
        template=family.template,
        questions=tuple(questions),
        worlds=(_world(family, names, choices.held, asked), _world(family, names, swapped, asked)),
    )


def _world(family: _Family, names: Sequence[str], held: Sequence[int], asked: list[str]) -> World:
    facts = {
        name: tuple(pair[value ^ place] for pair, value in zip(family.values, held, strict=True))
        for place, name in enumerate(names)
    }
    phrases = {word: phrase for a in family.attributes for word, phrase in a["values"].items()}
    return World(
        facts=facts,
        descriptions={name: family.sentence.format(*words) for name, words in facts.items()},
        paraphrases={
            name: family.sentence.format(*map(phrases.get, words)) for name, words in facts.items()
        },
        answers=tuple(name for word in asked for name in names if word in facts[name]),
    )
