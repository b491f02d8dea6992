"""Lays token sequences out for one forward pass, computing what they share only once.

In a tree packing, a lane holds a prefix tree: each distinct prefix has one slot, and a mask lets a
token see only its ancestors. Where that would be wrong (a sliding window, a recurrent layer), a
lane holds one left-padded sequence, and only exact repeats are shared.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from intent_interp.runtime.edits import Edit, Row

PADDING = -1
# Attention grows with the square of a lane's width; the prefix repeated per lane, with its inverse.
LANE_WIDTH = 384
# What a lane has beyond its longest sequence, for others to branch from that.
BRANCH_ROOM = LANE_WIDTH // 2


class Mark(NamedTuple):
    """An edit that acts on a token, by its number, and which of its vectors does."""

    first_block: int
    edit: int
    vector: int


class Key(NamedTuple):
    """Equal prefixes of these have equal states."""

    token: int
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class Packing:
    """Tokens that follow `n_cached` tokens already in a cache.

    `paths` holds, for each sequence, the slot of each of its tokens, counted across lanes.
    `visible` covers the cached tokens and then the slots.
    """

    tokens: Int[Tensor, "lane slot"]
    positions: Int[Tensor, "lane slot"]
    owners: Int[Tensor, "lane slot"]
    visible: Bool[Tensor, "lane slot key"] | None
    paths: list[list[int]]
    n_cached: int = 0

    @property
    def real(self) -> Bool[Tensor, "lane slot"]:
        return self.positions != PADDING

    def slots(self, sequence: int, positions: range) -> list[int]:
        return self.paths[sequence][
            positions.start - self.n_cached : positions.stop - self.n_cached
        ]

    def last_slots(self) -> Int[Tensor, " row"]:
        return torch.tensor([path[-1] for path in self.paths], device=self.tokens.device)

    def padded_paths(self) -> Int[Tensor, "row position"]:
        """Left-padded with `PADDING`: to a lane's width, unless the lanes hold trees."""
        width = self.tokens.shape[1] if self.visible is None else max(map(len, self.paths))
        padded = [[PADDING] * (width - len(path)) + path for path in self.paths]
        return torch.tensor(padded, device=self.tokens.device)


def keys_of(rows: Sequence[Row], n_layers: int) -> list[list[Key]]:
    numbers: dict[Edit, int] = {}
    sequences, unmarked = [], cache(Key)
    for row in rows:
        keys: list[Key] = list(map(unmarked, row.tokens))
        for edit in row.edits:
            block, number = edit.first_block(n_layers), numbers.setdefault(edit, len(numbers))
            for nth, position in enumerate(edit.targets(len(row.prompt), len(keys))):
                mark = Mark(block, number, 0 if isinstance(edit.positions, str) else nth)
                keys[position] = Key(keys[position].token, (*keys[position].marks, mark))
        sequences.append(keys)
    return sequences


def shared_lengths(sequences: Sequence[Sequence[object]], *, tree: bool) -> list[int]:
    """How many of each sequence's tokens the one before it has already paid for."""
    shared = [0]
    for before, keys in pairwise(sequences):
        differences = (i for i, (a, b) in enumerate(zip(before, keys, strict=False)) if a != b)
        common = next(differences, min(len(before), len(keys)))
        shared.append(common if tree or before == keys else 0)
    return shared


def pack(
    sequences: Sequence[list[Key]], *, tree: bool, device: torch.device, n_cached: int = 0
) -> Packing:
    """Pack sequences that are sorted so that neighbours share the most."""
    lengths = [len(keys) for keys in sequences]
    shared = shared_lengths(sequences, tree=tree)
    if tree and not n_cached:
        lanes = _even_lanes(lengths, shared)
    else:
        # A tree that follows a cached prefix takes one lane, as each lane needs a copy of it.
        lanes = _fill_lanes(lengths, shared, capacity=sum(lengths) if tree else 0)
    width = max(size for _, size in lanes)
    tokens, owners = np.zeros((2, len(lanes), width), dtype=np.int64)
    positions = np.full_like(tokens, PADDING)
    visible = np.tile(np.eye(width, dtype=bool), (len(lanes), 1, 1)) if tree else None
    paths = []
    for lane, (members, size) in enumerate(lanes):
        path: list[int] = []
        free = width - size
        for member in members:
            path = path[: shared[member]]
            new = slice(free, free + lengths[member] - len(path))
            tokens[lane, new] = [key.token for key in sequences[member][len(path) :]]
            positions[lane, new] = range(n_cached + len(path), n_cached + lengths[member])
            owners[lane, new] = member
            path += range(new.start, new.stop)
            if visible is not None:
                visible[lane][new, path] = True
            paths.append([lane * width + slot for slot in path])
            free = new.stop
    if visible is not None:
        visible = np.pad(np.tril(visible), [(0, 0), (0, 0), (n_cached, 0)], constant_values=True)
    return Packing(
        tokens=torch.tensor(tokens, device=device),
        positions=torch.tensor(positions, device=device),
        owners=torch.tensor(owners, device=device),
        visible=None if visible is None else torch.tensor(visible, device=device),
        paths=paths,
        n_cached=n_cached,
    )


def _even_lanes(lengths: list[int], shared: list[int]) -> list[tuple[list[int], int]]:
    """As few lanes as fit, made as narrow as possible, since all are padded to the widest."""
    n_lanes = len(_fill_lanes(lengths, shared, lane_width(max(lengths))))
    capacity = math.ceil((sum(lengths) - sum(shared)) / n_lanes)
    while len(lanes := _fill_lanes(lengths, shared, capacity)) > n_lanes:
        capacity += 1 + capacity // 100
    return lanes


def lane_width(longest: int) -> int:
    return max(LANE_WIDTH, longest + BRANCH_ROOM)


def _fill_lanes(
    lengths: list[int], shared: list[int], capacity: int
) -> list[tuple[list[int], int]]:
    """Each lane's sequences and its number of slots."""
    members: list[list[int]] = []
    sizes: list[int] = []
    for index, (length, reused) in enumerate(zip(lengths, shared, strict=True)):
        if sizes and (reused == length or sizes[-1] + length - reused <= capacity):
            members[-1].append(index)
            sizes[-1] += length - reused
        else:
            members.append([index])
            sizes.append(length)
    return list(zip(members, sizes, strict=True))
