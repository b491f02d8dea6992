"""The ways a message can reach the receiver: the write, text, and the controls between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from intent_interp import checks
from intent_interp.errors import InputError, ModelError
from intent_interp.runtime import Edit
from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT, Message
from sync_comm.receiving.channel import Channel, Delivery
from sync_comm.receiving.dictionary import describe
from sync_comm.receiving.store import DirectionStore


@dataclass(frozen=True)
class Write:
    """Where and how strongly to write."""

    layers: tuple[int, ...]
    gamma: float = 1.0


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

    def describe(self) -> dict[str, Any]:
        """The receiver's part of a result's provenance."""
        record = describe(self.channel)
        if record["fingerprint"] != self.store.record["fingerprint"]:
            raise ModelError(
                "The model's weights have changed since this receiver was made, so its word "
                "directions and cached prompt are out of date. Make a new Receiver."
            )
        return record | {"inventory": self.inventory.fingerprint, "dictionary": self.store.adopted}

    def text(self, messages: Sequence[Message]) -> list[Delivery]:
        """The words themselves in the slots. Unless weights are printed, weight 0 is left out."""
        prints_weights = "{weight}" in self.channel.layout.slot
        return [
            self.channel.spell(
                {
                    name: [
                        (word if weight or prints_weights else None, weight)
                        for word, weight in words.items()
                    ]
                    for name, words in message.words.items()
                }
            )
            for message in messages
        ]

    def none(self, messages: Sequence[Message]) -> list[Delivery]:
        """The filler in every slot."""
        return [
            self.channel.spell(
                {name: [(None, FULL_WEIGHT)] * len(words) for name, words in message.words.items()}
            )
            for message in messages
        ]

    def descriptions(self, worlds: Sequence[Mapping[str, str]]) -> list[Delivery]:
        """What the sender saw, in place of a message."""
        opening, layout = self.channel.opening, self.channel.layout
        return [Delivery(tuple(each), opening + layout.descriptions(each)) for each in worlds]

    def write(self, messages: Sequence[Message], write: Write) -> list[Delivery]:
        return self._add(self.none(messages), write, self._offsets(messages, write))

    def identity(self, messages: Sequence[Message], write: Write) -> list[Delivery]:
        """Each slot overwritten with its own state. It must change nothing."""
        neutral = self.none(messages)
        distinct = list(dict.fromkeys(neutral))
        states = self.channel.slot_states(distinct, write.layers)
        written = dict(zip(distinct, _written(distinct, states, write, "set"), strict=True))
        return [written[delivery] for delivery in neutral]

    def native(self, messages: Sequence[Message], write: Write) -> list[Delivery]:
        """Each slot overwritten with the receiver's state on reading the word there."""
        states = self.channel.slot_states(self.text(messages), write.layers)
        return _written(self.none(messages), states, write, "set")

    def reassigned(self, messages: Sequence[Message], write: Write, seed: int) -> list[Delivery]:
        """Every word given another word's direction, at the write's own total norm."""
        if len(self.inventory) < 2:
            raise InputError("Reassignment needs an inventory of two words or more.")
        # One cycle through a shuffled inventory leaves no word with its own direction.
        order = torch.from_numpy(np.random.default_rng(seed).permutation(len(self.inventory)))
        substitutes = order.roll(1)[order.argsort()]
        pairs = zip(
            self._offsets(messages, write), self._offsets(messages, write, substitutes), strict=True
        )
        offsets = [wrong * (right.norm() / wrong.norm()).nan_to_num(0, 0) for right, wrong in pairs]
        return self._add(self.none(messages), write, offsets)

    def _offsets(
        self,
        messages: Sequence[Message],
        write: Write,
        substitutes: Int[Tensor, " word"] | None = None,
    ) -> list[Float[Tensor, "_ layer d_model"]]:
        """For each slot: γ × (weight / the object's largest weight) × the word's direction."""
        directions = rearrange(self.store.directions(write.layers), "layer word d -> word layer d")
        directions = directions if substitutes is None else directions[substitutes]
        offsets = []
        for message in messages:
            objects = message.words.values()
            indices = [self.inventory.index(word) for words in objects for word in words]
            shares = [w / max(1, *words.values()) for words in objects for w in words.values()]
            offsets.append(write.gamma * torch.tensor(shares)[:, None, None] * directions[indices])
        return offsets

    def _add(
        self, neutral: list[Delivery], write: Write, offsets: list[Float[Tensor, "_ layer d_model"]]
    ) -> list[Delivery]:
        if len(write.layers) == 1:
            return _written(neutral, offsets, write, "add")
        # In a band, each layer starts from the neutral run's state, not from an earlier write.
        states = self.channel.slot_states(neutral, write.layers)
        return _written(
            neutral, [a + b for a, b in zip(states, offsets, strict=True)], write, "set"
        )


def _written(
    neutral: list[Delivery],
    values: list[Float[Tensor, "_ layer d_model"]],
    write: Write,
    operation: str,
) -> list[Delivery]:
    def edits(delivery: Delivery, vectors: Tensor) -> tuple[Edit, ...]:
        return tuple(
            Edit(layer, vectors[:, column], operation=operation, positions=delivery.positions)
            for column, layer in enumerate(write.layers)
            if delivery.slots
        )

    return [
        replace(each, edits=edits(each, vectors))
        for each, vectors in zip(neutral, values, strict=True)
    ]
