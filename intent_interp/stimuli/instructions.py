"""Sets whose labels come from an instruction, which steering is to replace."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from intent_interp.stimuli.columns import Key
from intent_interp.stimuli.stimuli import Stimuli

_ORDERING_ROLES = ("system", "developer")

Turn = tuple[str, str]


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

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.obedience.verdict}"

    def _title(self) -> str:
        return "Stimuli"

    def _notes(self) -> list[str]:
        return [*super()._notes(), self.obedience.verdict]


def bare_prompts(stimuli: Stimuli) -> list[Any]:
    """Each prompt less its instruction, which a baseline must not have."""
    instructions = _instructions(stimuli)

    def bare(prompt: Any) -> Any:
        if isinstance(prompt, str):
            return prompt
        turns = [turn for turn in prompt if (turn["role"], turn["content"]) not in instructions]
        return turns[0]["content"] if len(turns) == 1 else turns

    return list(map(bare, stimuli.prompts))


def instruction_of(stimuli: Stimuli, label: Key) -> str | None:
    """The words that ask for `label`'s behaviour outright. Of several, the commonest."""
    if stimuli.task is not None:
        return stimuli.task.instruction if label == stimuli.task.toward else None
    if isinstance(stimuli, InstructedStimuli):
        return stimuli.instructions[label]
    instructions, contexts = _instructions(stimuli), _contexts(stimuli.where(label=label))
    counts = Counter(turn for turns in contexts for turn in turns if turn in instructions)
    return counts.most_common(1)[0][0][1] if counts else None


def _instructions(stimuli: Stimuli) -> set[Turn]:
    """The system turns that set twins of two labels apart more often than both twins have them."""
    twins: dict[Any, dict[Key, set[Turn]]] = defaultdict(lambda: defaultdict(set))
    for turns, text, label in zip(_contexts(stimuli), stimuli.texts, stimuli.labels, strict=False):
        orders = {turn for turn in turns if turn[0] in _ORDERING_ROLES}
        twins[text, *(turn for turn in turns if turn not in orders)][label] |= orders
    votes = Counter[Turn]()
    for sides in (own.values() for own in twins.values() if len(own) > 1):
        shared = set.intersection(*sides)
        votes.update(set.union(*sides) - shared)
        votes.subtract(shared)
    return set(+votes)


def _contexts(stimuli: Stimuli) -> list[list[Turn]]:
    return [[(turn["role"], turn["content"]) for turn in own] for own in stimuli.contexts or ()]
