"""Layouts: the receiver's prompt, as data."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from string import Formatter
from typing import Any

from intent_interp.core import InputError, checks
from sync_comm.message import FULL_WEIGHT

# For each object, the words in its slots with their weights. `None` leaves a slot to the filler.
Slots = Mapping[str, Sequence[tuple[str | None, int]]]
Span = tuple[int, int]

# From weight 0 to 255, in even steps.
QUALIFIERS = ("not ", "possibly ", "maybe ", "probably ", "")

_ROLES = ("subject", "word", "object")
_FIELDS = {
    "line": ({"name", "slots"}, set()),
    "slot": ({"word"}, {"weight"}),
    "relation": (set(_ROLES), set()),
    "description": ({"name", "text"}, set()),
    "declaration": (set(), {"name"}),
    "question": ({"question"}, set()),
    "answer": ({"answer"}, set()),
}


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The prompt is `instruction`, the worked examples, the message and the question.

    Start from `Layout.named("compact")` or another, and change it with `dataclasses.replace`.

    Attributes:
        instruction: Opens the prompt.
        examples: Each has `facts` (name to words), a `question`, an `answer` and perhaps
            `relations`. They are set out exactly as a message is.
        declined_examples: Alike, but answered with "neither". `Reading.ask` shows them among the
            `examples` in a second prompt, to learn whether any object fits.
        word_examples: Answered with a word. `Reading.ask_word` shows these alone. By default, those
            of the "compact" layout.
        heading: Opens each message.
        line: One object, with `{name}` and `{slots}`.
        slot: One slot, with `{word}` and perhaps `{weight}`.
        separator: Stands between slots.
        filler: The word in a slot that is empty or is to be written to.
        n_slots: The fewest slots per object. A longer message gets more.
        reverse: Whether words fill an object's slots from the last backwards.
        relation: One relation, with a slot for each of `{subject}`, `{word}` and `{object}`.
        description: In place of `line` on the "descriptions" route, with `{name}` and `{text}`.
        declaration: Follows the lines, once per object, with `{name}`.
        question: With `{question}`. The receiver continues from here.
        answer: Closes a worked example, with `{answer}`.
        chat: Whether the prompt is a user's turn. `None` makes it one if there is a chat template.
    """

    instruction: str = ""
    examples: Sequence[Mapping[str, Any]] = ()
    declined_examples: Sequence[Mapping[str, Any]] = ()
    word_examples: Sequence[Mapping[str, Any]] = ()
    heading: str = ""
    line: str = "{name}: {slots}\n"
    slot: str = "{word}"
    separator: str = ", "
    filler: str = "unknown"
    n_slots: int = 2
    reverse: bool = False
    relation: str = "{subject} is {word} {object}.\n"
    description: str = "{name}: {text}\n"
    declaration: str = ""
    question: str = "Question: {question}\nAnswer:"
    answer: str = " {answer}\n\n"
    chat: bool | None = None

    def __post_init__(self) -> None:
        checks.integer(self.n_slots, "n_slots", at_least=1)
        if not self.filler.strip():
            raise InputError("A layout's filler cannot be empty.")
        for example in (*self.examples, *self.declined_examples, *self.word_examples):
            parts = set(example) - {"relations"} if isinstance(example, Mapping) else None
            if parts != {"facts", "question", "answer"}:
                raise InputError(
                    f"An example needs facts, a question and an answer, not {example!r:.80}."
                )
        for part, (needed, optional) in _FIELDS.items():
            found = [
                field
                for _, field, _, _ in Formatter().parse(getattr(self, part))
                if field is not None
            ]
            if sorted(field for field in found if field not in optional) != sorted(needed):
                raise InputError(
                    f"A layout's {part} must hold each of {sorted(needed)} once in braces, "
                    f"and no other field but {sorted(optional)}, not {found}."
                )

    @classmethod
    def named(cls, name: str) -> "Layout":
        """One of "compact", "paper", "list", "conjunctions", "places" or "relations"."""
        known = tomllib.loads((files("sync_comm") / "data" / "layouts.toml").read_text("utf-8"))
        return cls(**known[checks.choice(name, "layout", known)])

    @property
    def example_words(self) -> set[str]:
        return {w for each in self.examples for words in each["facts"].values() for w in words}

    def _for_declining(self) -> "Layout":
        """With its `declined_examples` spread among the rest. More than one to two would make it
        decline most questions."""
        places = [
            ((n + 0.5) / len(kind), example)
            for kind in (self.examples, self.declined_examples[: len(self.examples) // 2])
            for n, example in enumerate(kind)
        ]
        mixed = [example for _, example in sorted(places, key=lambda pair: pair[0])]
        return replace(self, examples=mixed)

    def _for_words(self) -> "Layout":
        """Among examples of names, they would draw words in answer to "Which object...?"."""
        examples = self.word_examples or Layout.named("compact").word_examples
        return replace(self, instruction="", examples=examples)

    def opening(self) -> str:
        """All that comes before the message."""
        worked = (
            self.message(
                {n: [(w, FULL_WEIGHT) for w in words] for n, words in each["facts"].items()},
                relations=each.get("relations", ()),
            )[0]
            + self.question.format(question=each["question"])
            + self.answer.format(answer=each["answer"])
            for each in self.examples
        )
        return self.instruction + "".join(worked)

    def message(
        self, slots: Slots, n_slots: int | None = None, relations: Sequence[Sequence[str]] = ()
    ) -> tuple[str, list[Span]]:
        """A message's text, and where in it each slot stands, in the order given."""
        count = max(n_slots or self.n_slots, *map(len, slots.values()))
        text, spans = self.heading, []
        for name, given in slots.items():
            before, after = _around(self.line, "slots", name=name)
            padded = list(enumerate([*given, *[(None, FULL_WEIGHT)] * count][:count]))
            text += before
            found: dict[Any, Span] = {}
            for index, (word, weight) in reversed(padded) if self.reverse else padded:
                left, right = _around(self.slot, "word", weight=weight)
                text += (self.separator if found else "") + left
                found[index] = len(text), len(text) + len(word or self.filler)
                text += (word or self.filler) + right
            text += after
            spans += [found[index] for index in range(len(given))]
        for relation in relations:
            parts, found = dict(zip(_ROLES, relation, strict=True)), {}
            for literal, role, _, _ in Formatter().parse(self.relation):
                text += literal
                if role:
                    found[role] = len(text), len(text) + len(parts[role])
                    text += parts[role]
            spans += [found[role] for role in _ROLES]
        return text + self._declarations(list(slots)), spans

    def descriptions(self, descriptions: Mapping[str, str]) -> str:
        """A message with sentences in place of its slots."""
        lines = (self.description.format(name=n, text=text) for n, text in descriptions.items())
        return self.heading + "".join(lines) + self._declarations(list(descriptions))

    def _declarations(self, names: list[str]) -> str:
        return "".join(self.declaration.format(name=name) for name in names)


def _around(template: str, field: str, **values: object) -> tuple[str, str]:
    before, _, after = template.partition(f"{{{field}}}")
    return before.format(**values), after.format(**values)
