"""`Scene`: the same questions about the same objects, in two worlds where the facts differ."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from intent_interp.core import InputError
from sync_comm.message import Relation, check_relations
from sync_comm.names import check_names


@dataclass(frozen=True)
class World:
    """One state of a scene's objects.

    Attributes:
        facts: Each object's words: what a perfect sender would send.
        descriptions: A sentence per object, without its name, that uses those words.
        paraphrases: The same sentence without those words. Either mapping may be left empty.
        answers: The name that answers each of the scene's questions.
        relations: Facts about two objects, such as `("KORV", "inside", "TELM")`.
        views: Descriptions that each tell only some of the facts, one set for each of several
            senders.
    """

    facts: Mapping[str, tuple[str, ...]]
    descriptions: Mapping[str, str]
    paraphrases: Mapping[str, str]
    answers: tuple[str, ...]
    relations: tuple[Relation, ...] = ()
    views: tuple[Mapping[str, str], ...] = ()

    def __post_init__(self) -> None:
        names = check_names(self.facts)
        facts = {name: _strings(self.facts[name], f"The facts of {name}") for name in names}
        object.__setattr__(self, "facts", facts)
        for field in ("descriptions", "paraphrases"):
            object.__setattr__(self, field, _in_order(getattr(self, field), names, field))
        object.__setattr__(self, "views", tuple(_in_order(v, names, "views") for v in self.views))
        object.__setattr__(self, "relations", check_relations(self.relations, names))
        object.__setattr__(self, "answers", _strings(self.answers, "The answers"))
        for answer in self.answers:
            if answer not in names:
                raise InputError(f"The answer {answer!r} is none of the objects {list(names)}.")


@dataclass(frozen=True)
class Scene:
    """Two worlds that a receiver can tell apart only by the message.

    Attributes:
        family: Shared by scenes with the same values. Intervals cluster on it.
        template: Shared by scenes with the same wording. Intervals cluster on it too.
    """

    id: str
    domain: str
    family: str
    template: str
    questions: tuple[str, ...]
    worlds: tuple[World, World]

    def __post_init__(self) -> None:
        object.__setattr__(self, "questions", _strings(self.questions, "The questions"))
        object.__setattr__(self, "worlds", tuple(self.worlds))
        if len(self.worlds) != 2 or not all(isinstance(world, World) for world in self.worlds):
            raise InputError(f"Scene {self.id} needs exactly two Worlds.")
        first, second = self.worlds
        # The order is in the receiver's prompt, where it would give the world away.
        if tuple(first.facts) != tuple(second.facts):
            raise InputError(f"Scene {self.id} needs the same names, in order, in both worlds.")
        if any(len(world.answers) != len(self.questions) for world in self.worlds):
            raise InputError(f"Scene {self.id} needs one answer per question in each world.")
        if not any(self.changed):
            raise InputError(
                f"No answer differs between the worlds of scene {self.id}, so a receiver could "
                "pass it without a message."
            )
        same_words = all(set(first.facts[name]) == set(second.facts[name]) for name in self.names)
        if same_words and set(first.relations) == set(second.relations):
            raise InputError(
                f"The worlds of scene {self.id} have the same facts but different answers, "
                "so no receiver could pass it."
            )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.worlds[0].facts)

    @property
    def changed(self) -> tuple[bool, ...]:
        """For each question, whether its answer differs between the worlds."""
        first, second = self.worlds
        return tuple(a != b for a, b in zip(first.answers, second.answers, strict=True))


def _in_order(texts: Mapping[str, str], names: tuple[str, ...], what: str) -> dict[str, str]:
    """In the facts' order, so that a sender's message lists the objects as they do."""
    if texts and set(texts) != set(names):
        raise InputError(f"The {what} are of {list(texts)}, the facts of {list(names)}.")
    return {name: texts[name] for name in names if texts}


def _strings(values: object, what: str) -> tuple[str, ...]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        found = tuple(values)
        if all(isinstance(value, str) and value.strip() for value in found):
            return found
    raise InputError(f"{what} must be a tuple of non-empty strings, not {values!r}.")
