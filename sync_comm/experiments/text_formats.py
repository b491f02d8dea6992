"""Six ways to print a weight, which a write needs none of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from intent_interp.runtime import Runtime
from sync_comm.message import FULL_WEIGHT, Message
from sync_comm.receiving.channel import Channel, Delivery
from sync_comm.receiving.layout import QUALIFIERS, Layout

# From weight 0 to 255, in even steps.
STRENGTHS = ("none", "weak", "medium", "strong", "strongest")


@dataclass(frozen=True)
class TextFormat:
    """`spell` prints a word with its weight. If `is_sorted`, order alone tells the weights."""

    label: str
    spell: Callable[[str, int], str]
    instruction: str = ""
    is_sorted: bool = False

    def channel(self, runtime: Runtime, layout: Layout) -> Channel:
        """`layout` with this format's instruction, and its worked examples in this format."""
        examples = [
            {**each, "facts": {name: self._firm(words) for name, words in each["facts"].items()}}
            for each in layout.examples
        ]
        instruction = layout.instruction + self.instruction
        return Channel(
            runtime, replace(layout, slot="{word}", examples=examples, instruction=instruction)
        )

    def deliveries(self, channel: Channel, messages: Sequence[Message]) -> list[Delivery]:
        return [
            channel.spell(
                {name: self._slots(words) for name, words in message.words.items()},
                relations=message.relations,
            )
            for message in messages
        ]

    def _firm(self, words: Sequence[str]) -> list[str]:
        return [self.spell(word, FULL_WEIGHT) for word in words]

    def _slots(self, words: dict[str, int]) -> list[tuple[str, int]]:
        pairs = list(words.items())
        if self.is_sorted:
            pairs = sorted((pair for pair in pairs if pair[1]), key=lambda pair: -pair[1])
        return [(self.spell(word, weight), weight) for word, weight in pairs]


def _fraction(word: str, weight: int) -> str:
    return f"{word} [{weight}/{FULL_WEIGHT}]"


def _step(scale: Sequence[str], weight: int) -> str:
    return scale[round(weight / FULL_WEIGHT * (len(scale) - 1))]


FORMATS = {
    "fractions": TextFormat("Fractions", _fraction),
    "instructed": TextFormat(
        "Fractions, with an instruction",
        _fraction,
        "Where two objects have the same word, the one with the higher weight is the answer.\n\n",
    ),
    "percentages": TextFormat("Percentages", lambda word, w: f"{word} ({w / FULL_WEIGHT:.0%})"),
    "labels": TextFormat("Strength labels", lambda word, w: f"{word} ({_step(STRENGTHS, w)})"),
    "sorted": TextFormat(
        "Sorted order",
        lambda word, _: word,
        "An object's words run from the strongest to the weakest.\n\n",
        is_sorted=True,
    ),
    "qualifiers": TextFormat("Qualifiers", lambda word, w: _step(QUALIFIERS, w) + word),
}
