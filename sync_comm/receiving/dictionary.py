"""A receiver's own direction for each word of an inventory."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from intent_interp import display
from intent_interp.analyses.activations import column_of
from intent_interp.progress import progress_bar
from intent_interp.runtime import Row
from intent_interp.runtime.active import require_clean
from intent_interp.storage import Savable, provenance
from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT
from sync_comm.receiving.channel import Channel, Delivery

DUMMY_NAMES = ("QUEB", "XALO")
# Slots per object, the object, and its slot that holds the word: twelve contexts.
CONTEXTS = [(n, name, slot) for n in (2, 4) for name in DUMMY_NAMES for slot in range(n)]


@dataclass(frozen=True, eq=False, repr=False)
class Dictionary(Savable, kind="sync-dictionary"):
    """What putting a word in a slot, in place of the filler, adds to a block's output.

    Attributes:
        values: The mean over twelve contexts, not rescaled.
        provenance: Includes the `layout` and the model, with a `fingerprint` of its weights.
    """

    values: Float[Tensor, "layer word d_model"]
    layers: list[int]
    words: list[str]
    provenance: dict[str, Any]

    def at(self, layer: int) -> Float[Tensor, "word d_model"]:
        return self.values[column_of(layer, self.layers, self.provenance)]

    def __repr__(self) -> str:
        return f"Dictionary({len(self.words)} words, layers={self.layers})"

    def _repr_html_(self) -> str:
        return display.card(display.title(self.provenance, "Dictionary"), repr(self))


def fit_dictionary(channel: Channel, inventory: Inventory, layers: Sequence[int]) -> Dictionary:
    """All layers in one pass. Nothing after a slot affects it, so a word costs only its tokens."""
    require_clean(channel.runtime.backend, "Fitting a dictionary")
    total = torch.zeros(len(inventory), len(layers), channel.runtime.backend.d_model).double()
    with progress_bar(len(CONTEXTS), "Fitting word directions", "context") as bar:
        for context in CONTEXTS:
            total += _differences(channel, inventory.words, layers, *context)
            bar.update()
    values = rearrange(total / len(CONTEXTS), "word layer d -> layer word d").float().contiguous()
    return Dictionary(values, list(layers), list(inventory.words), describe(channel))


def describe(channel: Channel) -> dict[str, Any]:
    fingerprint = channel.runtime.backend.fingerprint()
    return provenance(
        channel.runtime.describe(), layout=asdict(channel.layout), fingerprint=fingerprint
    )


def _differences(
    channel: Channel,
    words: Sequence[str],
    layers: Sequence[int],
    n_slots: int,
    name: str,
    slot: int,
) -> Float[Tensor, "word layer d_model"]:
    def spelled(word: str | None) -> Delivery:
        empty = [(None, FULL_WEIGHT)] * slot
        slots = {
            each: [*empty, (word, FULL_WEIGHT)] if each == name else [] for each in DUMMY_NAMES
        }
        whole = channel.spell(slots, n_slots)
        return Delivery(whole.names, whole.text, whole.lead, whole.slots[-1:])

    neutral, filled = spelled(None), [spelled(word) for word in words]
    filler = neutral.lead[neutral.slots[0].start :]
    blanked = [_blanked(each, filler) for each in filled]
    before = [Row(each.lead[: each.slots[0].start]) for each in [neutral, *filled]]
    prefix = channel.cached(before, channel.prefix)
    states = torch.cat(channel.slot_states(filled + blanked, layers, prefix)).double()
    return states[: len(words)] - states[len(words) :]


def _blanked(filled: Delivery, filler: tuple[int, ...]) -> Delivery:
    """Each of the word's tokens replaced by the filler, whole even if it is several tokens."""
    [slot] = filled.slots
    lead = filled.lead[: slot.start] + filler * len(slot)
    return Delivery(filled.names, filled.text, lead, (range(slot.start, len(lead)),))
