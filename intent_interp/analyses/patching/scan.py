"""Copies each cell's activations from one run into another: exactly, or to first order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy import ndarray

from intent_interp.analyses.patching.alignment import Alignment, Column, aligned
from intent_interp.runtime import Edit, Place, States, odds_gradients
from intent_interp.study import Measure, Odds, PromptSet

# Of the activations held at a time.
MAX_BYTES = 2**28


class Cell(NamedTuple):
    place: Place
    column: Column
    head: int | None = None


@dataclass(frozen=True)
class Scan:
    measure: Measure
    source: PromptSet
    target: PromptSet
    alignments: list[Alignment]

    @classmethod
    def of(cls, measure: Measure, source: PromptSet, target: PromptSet) -> "Scan":
        return cls(measure, source, target, [*map(aligned, *map(measure.rows, (source, target)))])

    def exact(self, cells: Sequence[Cell]) -> list[pd.DataFrame]:
        """For each cell, the measure's rows for the patched targets, and their `change`."""
        parts = []
        for pairs in self._chunks(cells):
            targets = self.target.take(pairs)
            edits = map(self._edits, pairs, self._sources(pairs, cells), [cells] * len(pairs))
            conditions = [
                dict(zip(targets.groups, own, strict=True)) for own in zip(*edits, strict=True)
            ]
            plain, *patched = self.measure.scores(targets, [(), *conditions], "Patching")
            parts.append([own.assign(change=values_of(own) - values_of(plain)) for own in patched])
        return [pd.concat(own, ignore_index=True) for own in zip(*parts, strict=True)]

    def estimated(self, cells: Sequence[Cell]) -> Float[ndarray, "cell pair"]:
        """Each change as the gradient times the difference in activations."""
        assert isinstance(self.measure, Odds)
        runtime, places = self.measure.runtime, _places(cells)
        changes = np.empty((len(cells), len(self.target)))
        for pairs in self._chunks(cells):
            targets = self.target.take(pairs)
            own = runtime.states(self.measure.rows(targets), places)
            slopes = odds_gradients(runtime.backend, self.measure.rivals(targets), places)
            for pair, *each in zip(pairs, self._sources(pairs, cells), own, slopes, strict=True):
                source, target, slope = each
                gains = {at: ((source[at] - target[at]) * slope[at]).sum(dim=-1) for at in places}
                for number, cell in enumerate(cells):
                    gain = gains[cell.place][list(self._positions(cell.column, pair))].sum(dim=0)
                    changes[number, pair] = gain if cell.head is None else gain[cell.head]
        return changes

    def _edits(self, pair: int, source: States, cells: Sequence[Cell]) -> list[list[Edit]]:
        @cache
        def edit(place: Place, positions: tuple[int, ...]) -> Edit:
            values = source[place][list(positions)]
            return Edit(place.layer, values, operation="set", positions=positions, site=place.site)

        def edits(cell: Cell) -> list[Edit]:
            if not (positions := self._positions(cell.column, pair)):
                return []
            whole = edit(cell.place, positions)
            return [whole if cell.head is None else whole.of_head(cell.head)]

        return list(map(edits, cells))

    def _positions(self, column: Column, pair: int) -> tuple[int, ...]:
        """Those that a patch can change."""
        start = self.alignments[pair].differing.start
        return tuple(position for position in column.positions[pair] if position >= start)

    def _sources(self, pairs: Sequence[int], cells: Sequence[Cell]) -> list[States]:
        """Laid out as the targets are."""
        rows, runtime = self.measure.rows(self.source.take(pairs)), self.measure.runtime
        found = runtime.states(rows, _places(cells), batch_size=self.measure.batch_size)
        return [
            {place: own[self.alignments[pair].sources] for place, own in states.items()}
            for pair, states in zip(pairs, found, strict=True)
        ]

    def _chunks(self, cells: Sequence[Cell]) -> Iterator[range]:
        width = sum(prod(self.measure.runtime.backend.shape(site)) for site, _ in _places(cells))
        longest = max(len(each.sources) for each in self.alignments)
        size, pairs = max(MAX_BYTES // (4 * width * longest), 1), range(len(self.target))
        return (pairs[start : start + size] for start in pairs[::size])


def values_of(scores: pd.DataFrame) -> Float[ndarray, " pair"]:
    """The log-odds, where a measure has them: a share of probability flattens near 0 and 1."""
    return scores.get("log_odds", scores["score"]).to_numpy()


def _places(cells: Sequence[Cell]) -> list[Place]:
    return list(dict.fromkeys(cell.place for cell in cells))
