"""A receiver's own direction for each word of an inventory."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import Result, as_json, progress_bar, provenance
from intent_interp.runtime import Row, require_clean
from intent_interp.vectors import column_of
from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT
from sync_comm.receiving.channel import Channel, Delivery
from sync_comm.receiving.layout import Layout

DUMMY_NAMES = ("QUEB", "XALO")
# Slots per object, the object, and its slot that holds the word: twelve contexts.
CONTEXTS = [(n, name, slot) for n in (2, 4) for name in DUMMY_NAMES for slot in range(n)]


@dataclass(frozen=True, eq=False, repr=False)
class Dictionary(Result, kind="sync-dictionary"):
    """What putting a word in a slot, in place of the filler, adds to a block's output.

    Attributes:
        values: The mean over twelve contexts, not rescaled.
        provenance: Includes the `layout` and the model, with a `fingerprint` of its weights.
    """

    subject = "Dictionary"

    values: Float[Tensor, "layer word d_model"]
    layers: list[int]
    words: list[str]
    provenance: dict[str, Any]

    def at(self, layer: int) -> Float[Tensor, "word d_model"]:
        return self.values[column_of(layer, self.layers, self.provenance)]

    def __repr__(self) -> str:
        return f"Dictionary({len(self.words)} words, layers={self.layers})"

    def _notes(self) -> list[str]:
        return [repr(self)]

    def _body(self) -> str:
        return ""


def fit_dictionary(channel: Channel, inventory: Inventory, layers: Sequence[int]) -> Dictionary:
    last = torch.stack([each[-1] for each in fit_tokens(channel, inventory.words, layers)])
    values = rearrange(last, "word layer d -> layer word d").contiguous()
    return Dictionary(values, list(layers), list(inventory.words), describe(channel))


def fit_tokens(
    channel: Channel,
    words: Sequence[str],
    layers: Sequence[int],
    contexts: Sequence[tuple[int, str, int]] = CONTEXTS,
) -> list[Float[Tensor, "_ layer d_model"]]:
    """For each word, a direction for each of its tokens. The last is the word's own.

    All layers take one pass. Nothing after a slot affects it, so a word costs only its tokens.
    """
    require_clean(channel.runtime.backend, "Fitting word directions")
    channel.require_unchanged()
    shape = (len(layers), channel.runtime.backend.d_model)
    totals = [torch.zeros(channel.n_tokens(word), *shape).double() for word in words]
    counts = [torch.zeros(len(total), 1, 1) for total in totals]
    with progress_bar(len(contexts), "Fitting word directions", "context") as bar:
        for context in contexts:
            differences = _differences(channel, words, layers, *context)
            for total, count, found in zip(totals, counts, differences, strict=True):
                # A context that splits a word otherwise speaks only for its last token.
                kept = slice(None) if len(found) == len(total) else slice(-1, None)
                total[kept] += found[kept]
                count[kept] += 1
            bar.update()
    return [
        (total / count.clamp(min=1)).float() for total, count in zip(totals, counts, strict=True)
    ]


def same_layout(record: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Of two provenances. One saved before a layout had some field used that field's default."""
    defaults, unused = as_json(asdict(Layout())), {"declined_examples": (), "word_examples": ()}
    return defaults | record["layout"] | unused == defaults | other["layout"] | unused


def describe(channel: Channel) -> dict[str, Any]:
    return provenance(channel.runtime.describe(), layout=asdict(channel.layout))


def _differences(
    channel: Channel,
    words: Sequence[str],
    layers: Sequence[int],
    n_slots: int,
    name: str,
    slot: int,
) -> list[Float[Tensor, "_ layer d_model"]]:
    def spelled(word: str | None) -> Delivery:
        empty = [(None, FULL_WEIGHT)] * slot
        slots = {
            each: [*empty, (word, FULL_WEIGHT)] if each == name else [] for each in DUMMY_NAMES
        }
        whole = channel.spell(slots, n_slots)
        return replace(whole, lead=whole.lead[: whole.slots[-1].stop], slots=whole.slots[-1:])

    neutral, filled = spelled(None), [spelled(word) for word in words]
    filler = neutral.lead[neutral.slots[0].start :]
    both = [*(each.by_token() for each in filled), *(_blanked(each, filler) for each in filled)]
    before = [Row(each.lead[: each.slots[0].start]) for each in [neutral, *filled]]
    states = channel.slot_states(both, layers, channel.cached(before, channel.prefix))
    return [a.double() - b.double() for a, b in zip(states, states[len(words) :], strict=False)]


def _blanked(filled: Delivery, filler: tuple[int, ...]) -> Delivery:
    """Each of the word's tokens replaced by the filler, whole even if it is several tokens."""
    [slot] = filled.slots
    lead = filled.lead[: slot.start] + filler * len(slot)
    starts = range(slot.start, len(lead), len(filler))
    return replace(filled, lead=lead, slots=tuple(range(i, i + len(filler)) for i in starts))
