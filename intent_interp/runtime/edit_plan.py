"""Turns a batch's edits into hooks.

Edits that act alike at one hook point are stacked into a bank, with a table that says which entry
acts on each token of each row. A hook is then one lookup and one tensor operation, however many
conditions the batch holds and however its tokens are laid out.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from einops import reduce
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.runtime.backend import Backend, Hook
from intent_interp.runtime.edits import Edit, Row

Activation = Float[Tensor, "lane slot *width"]
# A direction whose sine with the span of others is under this lies in it, up to rounding.
IN_SPAN = 1e-4


class EditPlan:
    """The edits of `rows`, for sequences of up to `length` tokens."""

    def __init__(self, backend: Backend, rows: Sequence[Row], length: int) -> None:
        members: dict[tuple[int, str, str], list[tuple[int, Edit]]] = defaultdict(list)
        for index, row in enumerate(rows):
            earlier: Counter[str] = Counter()
            for edit in row.edits:
                point = backend.hook_name(edit.site, edit.layer)
                members[earlier[point], point, edit.operation].append((index, edit))
                earlier[point] += 1
        self._banks: dict[str, list[_Bank]] = defaultdict(list)
        # Sorted so that a row's edits of one hook point apply in the order given.
        for (_, point, operation), edits in sorted(members.items()):
            self._banks[point].append(_Bank(backend, operation, edits, rows, length))

    @property
    def hooks(self) -> list[tuple[str, Hook]]:
        return [(point, partial(self.apply, point)) for point in self._banks]

    def aim(self, rows: Int[Tensor, "lane #slot"], positions: Int[Tensor, "lane slot"]) -> None:
        """Say which row and position each token of the coming forward pass stands for."""
        for banks in self._banks.values():
            for bank in banks:
                bank.aim(rows, positions)

    def apply(self, point: str, activation: Activation) -> Activation:
        # At least float32: a projection in half precision can overflow.
        state = activation.to(torch.promote_types(activation.dtype, torch.float32))
        # For each token, orthonormal axes of what the edits just before have removed or clamped.
        held: list[Tensor] = []
        for bank in self._banks[point]:
            values, strength, acts = (each.to(state.device) for each in bank.aimed)
            if bank.operation in ("add", "set"):
                kept = state if bank.operation == "add" else (1 - strength) * state
                state = kept + strength * values
                held = [axis * (strength == 0) for axis in held]
            else:
                state = _projected(state, bank.operation, values, strength, acts, held)
        return state.to(activation.dtype)


def _projected(
    state: Activation,
    operation: str,
    values: Activation,
    strength: Float[Tensor, "..."],
    acts: Float[Tensor, "..."],
    held: list[Tensor],
) -> Activation:
    """Changes the component along `values` by a move that leaves those along `held` as they are.

    Projections in a row so remove their span, and clamps and caps all hold. It adds its own axis
    to `held`.
    """
    unit = free = normalize(values, dim=-1)
    for axis in held:
        free = free - _dot(free, axis) * axis
    sine = free.norm(dim=-1, keepdim=True)
    is_new = sine > IN_SPAN
    axis = is_new * free / sine.clamp(min=IN_SPAN)
    component, level = _dot(state, unit), strength * _dot(values, unit)
    if operation == "project_out":
        share, change = strength, -component
    else:
        share, change = acts, (level - component).clamp(max=0 if operation == "cap" else torch.inf)
    held.append(axis * (share == 1))
    path = torch.where(is_new, axis / sine.clamp(min=IN_SPAN), unit)
    return state + share * change * path


def _dot(first: Activation, second: Activation) -> Float[Tensor, "..."]:
    return reduce(first * second, "... d -> ... 1", "sum")


class _Entries(NamedTuple):
    """`acts` is 1 for the heads that an entry edits, and `strength` is 0 for the others."""

    values: Tensor
    strength: Tensor
    acts: Tensor


class _Bank:
    """Entry 0 does nothing. The table's last column, which `PADDING` indexes, points to it."""

    def __init__(
        self,
        backend: Backend,
        operation: str,
        edits: list[tuple[int, Edit]],
        rows: Sequence[Row],
        length: int,
    ) -> None:
        shape = backend.shape(edits[0][1].site)
        idle = torch.zeros(*shape[:-1], 1)
        entries = [_Entries(torch.zeros(shape), idle, idle)]
        table = torch.zeros(len(rows), length + 1, dtype=torch.long)
        places: dict[Edit, Tensor] = {}
        for index, edit in edits:
            if edit not in places:
                values, acts = edit.tracked_values(), idle.clone()
                acts[slice(None) if edit.heads is None else list(edit.heads)] = 1
                vectors = values if values.ndim > len(shape) else values[None]
                places[edit] = len(entries) + torch.arange(len(vectors))
                entries += [_Entries(v.expand(shape), edit.strength * acts, acts) for v in vectors]
            table[index, list(edit.targets(len(rows[index].prompt), length))] = places[edit]
        self.operation = operation
        self._table = table.to(backend.device)
        self._entries = [
            torch.stack(each).to(backend.device) for each in zip(*entries, strict=True)
        ]

    def aim(self, rows: Int[Tensor, "lane #slot"], positions: Int[Tensor, "lane slot"]) -> None:
        self._places = self._table[rows, positions]

    @property
    def aimed(self) -> _Entries:
        """The entry for each token of this forward pass."""
        return _Entries(*(each[self._places] for each in self._entries))
