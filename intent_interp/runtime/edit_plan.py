"""Turns a batch's edits into hooks.

Edits that act alike at one hook point are stacked into a bank, with a table that says which entry
acts on each token of each row. A hook is then one lookup and one tensor operation, however many
conditions the batch holds and however its tokens are laid out.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch
from einops import reduce
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.runtime.backend import Backend, Hook
from intent_interp.runtime.edits import Edit, Row


class EditPlan:
    """The edits of `rows`, for sequences of up to `length` tokens."""

    def __init__(self, backend: Backend, rows: Sequence[Row], length: int) -> None:
        members: dict[tuple[int, str, str], list[tuple[int, Edit]]] = defaultdict(list)
        steps = {edit: _steps(edit) for edit in {edit for row in rows for edit in row.edits}}
        for index, row in enumerate(rows):
            earlier: Counter[str] = Counter()
            for edit in (step for whole in row.edits for step in steps[whole]):
                point = backend.hook_name(edit.site, edit.layer)
                members[earlier[point], point, edit.operation].append((index, edit))
                earlier[point] += 1
        # Sorted so that a row's edits of one hook point apply in the order given.
        self._banks = [
            (point, _Bank(backend, operation, edits, rows, length))
            for (_, point, operation), edits in sorted(members.items())
        ]

    @property
    def hooks(self) -> list[tuple[str, Hook]]:
        return [(point, bank.apply) for point, bank in self._banks]

    def aim(self, rows: Int[Tensor, "lane #slot"], positions: Int[Tensor, "lane slot"]) -> None:
        """Say which row and position each token of the coming forward pass stands for."""
        for _, bank in self._banks:
            bank.aim(rows, positions)


class _Bank:
    """Entry 0 has no strength. The table's last column, which `PADDING` indexes, points to it."""

    def __init__(
        self,
        backend: Backend,
        operation: str,
        edits: list[tuple[int, Edit]],
        rows: Sequence[Row],
        length: int,
    ) -> None:
        shape = backend.shape(edits[0][1].site)
        values, strengths = [torch.zeros(shape)], [torch.zeros(*shape[:-1], 1)]
        table = torch.zeros(len(rows), length + 1, dtype=torch.long)
        entries: dict[Edit, Tensor] = {}
        for index, edit in edits:
            if edit not in entries:
                vectors = edit.values if edit.values.ndim > len(shape) else edit.values[None]
                entries[edit] = len(values) + torch.arange(len(vectors))
                values += [vector.expand(shape) for vector in vectors]
                strengths += [_strength(edit, shape)] * len(vectors)
            table[index, list(edit.targets(len(rows[index].prompt), length))] = entries[edit]
        self._operation = operation
        self._table = table.to(backend.device)
        self._strengths = torch.stack(strengths).to(backend.device)
        self._values = torch.stack(values).to(backend.device)
        if operation == "project_out":
            self._values = normalize(self._values, dim=-1)

    def aim(self, rows: Int[Tensor, "lane #slot"], positions: Int[Tensor, "lane slot"]) -> None:
        self._entries = self._table[rows, positions]

    def apply(
        self, activation: Float[Tensor, "lane slot *width"]
    ) -> Float[Tensor, "lane slot *width"]:
        values = self._values[self._entries].to(activation.device)
        strength = self._strengths[self._entries].to(activation.device)
        # At least float32: a projection in half precision can overflow.
        state = activation.to(torch.promote_types(activation.dtype, torch.float32))
        if self._operation == "add":
            state = state + strength * values
        elif self._operation == "set":
            state = (1 - strength) * state + strength * values
        else:
            state = state - strength * reduce(state * values, "... d -> ... 1", "sum") * values
        return state.to(activation.dtype)


def _steps(edit: Edit) -> list[Edit]:
    if edit.operation != "clamp":
        return [edit]
    return [replace(edit, operation="project_out", strength=1), replace(edit, operation="add")]


def _strength(edit: Edit, shape: tuple[int, ...]) -> Float[Tensor, "*head 1"]:
    strength = torch.zeros(*shape[:-1], 1)
    strength[slice(None) if edit.heads is None else list(edit.heads)] = edit.strength
    return strength
