"""`Receiver`: a model that writes messages into its own hidden states."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from intent_interp.core import InputError, checks
from intent_interp.runtime import AnyModel, Folder, runtime_of
from sync_comm.inventory import Inventory
from sync_comm.message import Message
from sync_comm.receiving.binding import BindingProbe, probe_binding
from sync_comm.receiving.channel import Channel, Delivery
from sync_comm.receiving.check import Check, run_check
from sync_comm.receiving.dictionary import Dictionary
from sync_comm.receiving.layout import Layout
from sync_comm.receiving.reading import Reading
from sync_comm.receiving.routes import Routes, Write, layers_at
from sync_comm.receiving.store import DirectionStore, default_cache

AUTO_DEPTHS = (0.1, 0.2, 0.35, 0.5)
AUTO_PAIRS = 48
SLOT_UNITS = ("token", "word")


class Receiver:
    """Fits its own direction for each word on first use, and writes them into a prompt's slots.

    Args:
        depth: A relative depth, meaning block `round(depth * n_layers)`; several, for a band; or
            "auto", for the depth that does best in a short `binding_probe`.
        gamma: The strength of a write.
        layout: A `Layout`, or the name of a built-in one.
        slot_per: "token" gives each token of a word a slot. "word" is the paper's write: one slot,
            with the direction of the word's last token.
        dictionary: Directions loaded from a file, in place of a fit.
        cache: A folder in which to keep fitted directions. `True` is `intent-interp` in the user's
            cache folder, and `False` keeps nothing.

    Attributes:
        probe: The binding probe that chose the depth, if one did.
    """

    def __init__(
        self,
        model: AnyModel,
        inventory: Inventory,
        *,
        depth: float | Iterable[float] | str = 0.2,
        gamma: float = 1.0,
        layout: str | Layout = "compact",
        slot_per: str = "token",
        dictionary: Dictionary | None = None,
        cache: bool | Folder = True,
    ) -> None:
        checks.instance(inventory, Inventory, "inventory")
        runtime = runtime_of(model)
        n_layers = runtime.backend.n_layers
        self.gamma = checks.number(gamma, "gamma")
        self.slot_per = checks.choice(slot_per, "slot_per", SLOT_UNITS)
        self._layers: tuple[int, ...] = ()
        layout = layout if isinstance(layout, Layout) else Layout.named(layout)
        channel = Channel(runtime, layout)
        folder = default_cache() if cache is True else Path(cache).expanduser() if cache else None
        self._routes = Routes(channel, inventory, DirectionStore(channel, inventory, folder))
        self._by_opening = {channel.opening: self._routes}
        if dictionary is not None:
            self._routes.store.adopt(checks.instance(dictionary, Dictionary, "dictionary"))
        self.probe: BindingProbe | None = None
        if isinstance(depth, str):
            checks.choice(depth, "A depth that is not a number", ["auto"])
            early = [each for each in AUTO_DEPTHS if round(each * n_layers) < n_layers - 1]
            self.probe = probe_binding(self._routes, early, self._write, AUTO_PAIRS, seed=0)
            if not self.probe.table["usable"].any():
                warnings.warn(self.probe.verdict, stacklevel=2)
            depth = self.probe.depth
        self.depth = depth

    @property
    def depth(self) -> Any:
        """As given, or as chosen. Setting it moves the write."""
        return self._depths if len(self._depths) > 1 else self._depths[0]

    @depth.setter
    def depth(self, depth: float | Iterable[float]) -> None:
        depths = tuple(checks.listed(depth, "depth"))
        self._layers = layers_at(depths, self._routes.channel.runtime.backend.n_layers)
        self._depths = depths

    @property
    def layers(self) -> tuple[int, ...]:
        """The blocks written to."""
        return self._layers

    @property
    def layout(self) -> Layout:
        return self._routes.channel.layout

    @property
    def inventory(self) -> Inventory:
        return self._routes.inventory

    @property
    def dictionary(self) -> Dictionary:
        """The word directions at this receiver's layers."""
        self._routes.channel.require_unchanged()
        return self._routes.store.dictionary(self.layers)

    def read(self, message: Message, *, route: str = "write") -> Reading:
        """Take a message in: by "write", or spelled out as "text"."""
        checks.choice(route, "route", ["write", "text"])
        messages, write = [require_message(message, self.inventory)], self._write

        def deliver(layout: Layout) -> tuple[Channel, Delivery]:
            self._routes.channel.require_unchanged()
            routes = self._in(layout)
            [found] = routes.text(messages) if route == "text" else routes.write(messages, write)
            return routes.channel, found

        return Reading(deliver, self.layout, message)

    def check(self) -> Check:
        """Compare cached with uncached, and an identity write with no message."""
        self._routes.channel.require_unchanged()
        return run_check(self._routes, self._write)

    def _in(self, layout: Layout) -> Routes:
        """The same directions after other examples, which are run once for all messages."""
        if (opening := layout.opening()) not in self._by_opening:
            self._by_opening[opening] = self._routes.in_layout(layout)
        return self._by_opening[opening]

    @property
    def _write(self) -> Write:
        per_token = checks.choice(self.slot_per, "slot_per", SLOT_UNITS) == "token"
        return Write(self.layers, self.gamma, per_token)

    def __repr__(self) -> str:
        name = self._routes.channel.runtime.backend.name
        return f"Receiver({name!r}, depth={self.depth}, layers={self.layers}, gamma={self.gamma:g})"


def binding_probe(
    receiver: Receiver,
    depths: float | Iterable[float] = AUTO_DEPTHS,
    *,
    n_pairs: int | None = None,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> BindingProbe:
    """Test which depths a receiver can use, with no task data.

    The inventory is paired at random, less the words of the layout's examples. Each pair's words
    are written to two objects, and the receiver is asked which object has each.

    Args:
        n_pairs: How many pairs to use. By default, all.
        run_folder: As for `evaluate`, as is `cluster`.
    """
    routes = checks.instance(receiver, Receiver, "receiver")._routes
    return probe_binding(
        routes, depths, receiver._write, n_pairs, seed, run_folder=run_folder, cluster=cluster
    )


def require_message(message: object, inventory: Inventory) -> Message:
    if not isinstance(message, Message):
        raise InputError(
            f"Expected a Message, not {type(message).__name__}. "
            "Use Message.from_bytes or Message.from_words."
        )
    if message.inventory != inventory:
        raise InputError("This message uses another inventory than the receiver's.")
    return message
