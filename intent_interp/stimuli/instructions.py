"""Sets whose labels come from an instruction, which steering is to replace."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from intent_interp.stimuli.columns import Key
from intent_interp.stimuli.stimuli import Stimuli

_ORDERING_ROLES = ("system", "developer")
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|$)\s*", re.MULTILINE)


class InstructedStimuli(Stimuli):
    """What `contrast` returns.

    Attributes:
        instructions: By label.
        obedience: How often the model obeyed, with every reply, kept or not.
    """

    __slots__ = ("instructions", "obedience")

    def __init__(
        self, *columns: Any, instructions: Mapping[Key, str], obedience: Any, **named: Any
    ) -> None:
        super().__init__(*columns, **named)
        self.instructions, self.obedience = instructions, obedience

    def take(self, indices: object) -> "InstructedStimuli":
        part = super().take(indices)
        return InstructedStimuli(
            part.prompts,
            part.labels,
            responses=part.responses,
            items=part.items,
            name=self.name,
            instructions=self.instructions,
            obedience=self.obedience,
        )

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.obedience.verdict}"

    def _title(self) -> str:
        return "Stimuli"

    def _notes(self) -> list[str]:
        return [*super()._notes(), self.obedience.verdict]


def bare_prompts(stimuli: Stimuli) -> list[Any]:
    """Each prompt less its instruction, which a baseline must not have."""
    orders = _ordering_sentences(stimuli)

    def bare(prompt: Any) -> Any:
        if isinstance(prompt, str):
            return prompt
        turns = []
        for turn in prompt:
            if orders.isdisjoint(map(str.strip, own := _sentences(turn))):
                turns.append(turn)
            elif rest := "".join(each for each in own if each.strip() not in orders).strip():
                turns.append({**turn, "content": rest})
        return turns[0]["content"] if len(turns) == 1 else turns

    return list(map(bare, stimuli.prompts))


def instruction_of(stimuli: Stimuli, label: Key) -> str | None:
    """The words that ask for `label`'s behaviour outright. Of several, the commonest."""
    if stimuli.task is not None:
        return stimuli.task.instruction if label == stimuli.task.toward else None
    if isinstance(stimuli, InstructedStimuli):
        return stimuli.instructions[label]
    orders = _ordering_sentences(stimuli)
    found = (
        "".join(each for each in _sentences(turn) if each.strip() in orders).strip()
        for turns in stimuli.where(label=label).contexts or ()
        for turn in turns
    )
    return next((text for text, _ in Counter(filter(None, found)).most_common(1)), None)


def _ordering_sentences(stimuli: Stimuli) -> set[str]:
    """Those of the system turns that tell the labels apart. The rest is context, and stays."""
    contexts = stimuli.contexts or []
    said = [{each.strip() for turn in own for each in _sentences(turn)} for own in contexts]
    if isinstance(stimuli, InstructedStimuli):
        return set().union(*said)
    twins: dict[Any, dict[Key, set[str]]] = defaultdict(lambda: defaultdict(set))
    by_label: dict[Key, Counter[str]] = defaultdict(Counter)
    for turns, own, text, label in zip(contexts, said, stimuli.texts, stimuli.labels, strict=False):
        rest = (turn["content"] for turn in turns if turn["role"] not in _ORDERING_ROLES)
        twins[text, *rest][label] |= own
        by_label[label].update(own)
    # One that sets twins apart more often than both have it, as a pair may be mislabelled.
    votes = Counter[str]()
    for sides in (own.values() for own in twins.values() if len(own) > 1):
        shared = set.intersection(*sides)
        votes.update(set.union(*sides) - shared)
        votes.subtract(shared)
    # With no twins, one that most of a label's rows have, and no others.
    total, sizes = sum(by_label.values(), Counter[str]()), Counter(stimuli.labels)
    return set(+votes) | {
        sentence
        for label, counts in by_label.items()
        for sentence, count in counts.items()
        if len(sizes) > 1 and count == total[sentence] > max(sizes[label] / 2, 1)
    }


def _sentences(turn: Mapping[str, str]) -> list[str]:
    """Of a turn that can give orders, each with the spaces after it."""
    return _SENTENCE.findall(turn["content"]) if turn["role"] in _ORDERING_ROLES else []
