"""The ways a message can reach the receiver: the write, text, and the controls between them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import InputError, checks
from intent_interp.runtime import Edit, running
from sync_comm.inventory import Inventory
from sync_comm.message import Message
from sync_comm.receiving.channel import Channel, Delivery
from sync_comm.receiving.layout import QUALIFIERS, Layout
from sync_comm.receiving.store import DirectionStore

Slotwise = Float[Tensor, "_ layer d_model"]
Directions = Mapping[str, Slotwise]


@dataclass(frozen=True)
class Write:
    """Where and how strongly to write, and whether each token of a word has a slot of its own."""

    layers: tuple[int, ...]
    gamma: float = 1.0
    per_token: bool = True
    site: str = "resid_post"

    @property
    def settings(self) -> dict[str, Any]:
        """For a result's provenance."""
        return {"gamma": self.gamma, "slot_per": "token" if self.per_token else "word"}

    def at(self, *layers: int) -> "Write":
        return replace(self, layers=layers)


def layers_at(depths: object, n_layers: int) -> tuple[int, ...]:
    """The distinct blocks at these relative depths."""
    layers = set()
    for depth in checks.listed(depths, "depth"):
        layer = round(checks.number(depth, "A depth", at_least=0) * n_layers)
        if layer >= n_layers - 1:
            raise InputError(
                f"Depth {depth} is block {layer} of 0 to {n_layers - 1}. A write at the last block "
                f"or beyond cannot reach the question: "
                f"give a share under {(n_layers - 1.5) / n_layers:.2f}."
            )
        layers.add(layer)
    return tuple(sorted(layers))


@dataclass(frozen=True)
class Routes:
    """Each method turns messages into deliveries."""

    channel: Channel
    inventory: Inventory
    store: DirectionStore

    @contextmanager
    def running(self, analysis: str, **options: Any) -> Iterator[dict[str, Any]]:
        """The runtime's `running`, with this receiver in the provenance."""
        receiver: dict[str, Any] = {
            "layout": asdict(self.channel.layout),
            "inventory": self.inventory.fingerprint,
            "dictionary": self.store.adopted,
        }
        with running(analysis, self.channel.runtime, **receiver, **options) as record:
            self.channel.require_unchanged()
            yield record

    def in_layout(self, layout: Layout) -> "Routes":
        """Another prompt, with the directions that were fitted in this one."""
        return replace(self, channel=Channel(self.channel.runtime, layout))

    def text(self, messages: Sequence[Message], *, qualified: bool = True) -> list[Delivery]:
        """The words themselves in the slots.

        Where the layout prints no weights, a lighter word is qualified, as in "maybe red", and one
        of next to no weight is left out.
        """

        def slot(word: str, weight: int, most: int) -> tuple[str | None, int]:
            if "{weight}" in self.channel.layout.slot:
                return word, weight
            step = round(weight / most * (len(QUALIFIERS) - 1)) if qualified else -bool(weight)
            return QUALIFIERS[step] + word if step else None, weight

        return [
            self.channel.spell(
                {
                    name: [slot(*each, max(1, *words.values())) for each in words.items()]
                    for name, words in message.words.items()
                },
                relations=message.relations,
            )
            for message in messages
        ]

    def none(self, messages: Sequence[Message], write: Write) -> list[Delivery]:
        """The filler in every slot that `write` would write to."""
        width = self.store.n_tokens if write.per_token else lambda _: 1
        return [
            self.channel.blank(message, [width(word) for word, _ in symbols(message)])
            for message in messages
        ]

    def descriptions(self, worlds: Sequence[Mapping[str, str]]) -> list[Delivery]:
        """What the sender saw, in place of a message."""
        opening, layout = self.channel.opening, self.channel.layout
        return [Delivery(tuple(each), opening + layout.descriptions(each)) for each in worlds]

    def write(self, messages: Sequence[Message], write: Write) -> list[Delivery]:
        return self.added(self.none(messages, write), self.offsets(messages, write), write)

    def identity(self, messages: Sequence[Message], write: Write) -> list[Delivery]:
        """Each slot overwritten with its own state. It must change nothing."""
        neutral = self.none(messages, write)
        distinct = list(dict.fromkeys(neutral))
        states = self.channel.slot_states(distinct, write.layers)
        found = dict(zip(distinct, written(distinct, states, write, "set"), strict=True))
        return [found[delivery] for delivery in neutral]

    def native(self, messages: Sequence[Message], write: Write) -> list[Delivery]:
        """Each slot overwritten with the receiver's state on reading the word there."""
        read = self.text(messages, qualified=False)
        neutral = self.none(messages, replace(write, per_token=False))
        if write.per_token:
            pairs = zip(messages, read, strict=True)
            neutral = [self.channel.blank(m, [*map(len, each.slots)]) for m, each in pairs]
            read = [each.by_token() for each in read]
        states = self.channel.slot_states(read, write.layers, site=write.site)
        return written(neutral, states, write, "set")

    def reassigned(self, messages: Sequence[Message], write: Write, seed: int) -> list[Delivery]:
        """Every word given another word's direction, at the write's own total norm."""
        substitutes = _substitutes(self.inventory, messages, np.random.default_rng(seed))
        own = self._directions(messages, write)
        others = self.store.by_token(
            [substitutes[word] for word in own], write.layers, last_only=not write.per_token
        )
        swapped = {word: _stretched(others[substitutes[word]], len(own[word])) for word in own}
        pairs = zip(
            self.offsets(messages, write, own), self.offsets(messages, write, swapped), strict=True
        )
        offsets = [wrong * (right.norm() / wrong.norm()).nan_to_num(0, 0) for right, wrong in pairs]
        return self.added(self.none(messages, write), offsets, write)

    def offsets(
        self, messages: Sequence[Message], write: Write, directions: Directions | None = None
    ) -> list[Slotwise]:
        """For each slot: γ × (weight / the object's largest weight) × the word's direction."""
        found = self._directions(messages, write) if directions is None else directions
        nothing = torch.empty(0, len(write.layers), self.channel.runtime.backend.d_model)
        return [
            torch.cat([nothing, *(write.gamma * share * found[w] for w, share in symbols(message))])
            for message in messages
        ]

    def added(
        self, neutral: list[Delivery], offsets: list[Slotwise], write: Write
    ) -> list[Delivery]:
        if len(write.layers) == 1:
            return written(neutral, offsets, write, "add")
        # In a band, each layer starts from the neutral run's state, not from an earlier write.
        states = self.channel.slot_states(neutral, write.layers)
        return written(neutral, [a + b for a, b in zip(states, offsets, strict=True)], write, "set")

    def _directions(self, messages: Sequence[Message], write: Write) -> Directions:
        words = {word for message in messages for word, _ in symbols(message)}
        if (filler := self.channel.layout.filler) in words:
            raise InputError(
                f"The word {filler!r} fits no slot: it is the filler, so writing it would add "
                "nothing. Send another word, or give the layout another filler."
            )
        return self.store.by_token(words, write.layers, last_only=not write.per_token)


def symbols(message: Message) -> list[tuple[str, float]]:
    """All that goes in a slot, in order, with its share of a full write.

    A relation's names are written too, or the prompt would give their roles away.
    """
    return [
        (word, weight / max(1, *words.values()))
        for words in message.words.values()
        for word, weight in words.items()
    ] + [(part, 1.0) for relation in message.relations for part in relation]


def written(
    neutral: Sequence[Delivery], values: Sequence[Slotwise], write: Write, operation: str
) -> list[Delivery]:
    def edits(delivery: Delivery, vectors: Tensor) -> tuple[Edit, ...]:
        where = {"positions": delivery.positions, "site": write.site}
        return tuple(
            Edit(layer, vectors[:, column], operation=operation, **where)  # type: ignore[arg-type]
            for column, layer in enumerate(write.layers)
            if delivery.slots
        )

    return [
        replace(each, edits=edits(each, vectors))
        for each, vectors in zip(neutral, values, strict=True)
    ]


def _substitutes(
    inventory: Inventory, messages: Sequence[Message], rng: np.random.Generator
) -> dict[str, str]:
    """Another of its own kind for each inventory word, open word, and name in a relation."""
    if len(inventory) < 2:
        raise InputError("Reassignment needs an inventory of two words or more.")
    open_words = {word for message in messages for word in message.open_words}
    names = {name for each in messages for a, _, b in each.relations for name in (a, b)}
    substitutes: dict[str, str] = {}
    for kind in (inventory.words, sorted(open_words), sorted(names)):
        # One cycle through a shuffled list leaves no word with its own direction.
        order = [kind[index] for index in rng.permutation(len(kind))]
        cycle = order if len(order) > 1 else [inventory.words[0]]
        substitutes |= dict(zip(order, [cycle[-1], *cycle], strict=False))
    return substitutes


def _stretched(directions: Slotwise, n_slots: int) -> Slotwise:
    """A word's tokens spread over another number of slots, still ending with its last."""
    return directions[torch.linspace(len(directions) - 1, 0, n_slots).round().long().flip(0)]


def layer_by_depth(depths: object, channel: Channel) -> dict[float, int]:
    """Rising depths with their blocks. Of two depths that share a block, the first stands."""
    depth_of: dict[int, float] = {}
    for depth in sorted(checks.number(each, "A depth") for each in checks.listed(depths, "depths")):
        [layer] = layers_at(depth, channel.runtime.backend.n_layers)
        depth_of.setdefault(layer, depth)
    return {depth: layer for layer, depth in depth_of.items()}
