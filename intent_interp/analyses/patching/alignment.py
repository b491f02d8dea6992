"""Which token of one prompt stands for each token of its partner, and a map's columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intent_interp.core import InputError
from intent_interp.runtime import Encoder, Row, shared_opening

DIFFERING, ENDING, TAIL, LAST = "differing part", "shared ending", "template's tail", "last token"


class Alignment(NamedTuple):
    """`sources` has, for each token of the target, the position in the source that stands for it.

    Before `differing`, the two prompts have the same tokens, and so the same activations.
    """

    sources: list[int]
    differing: range


class Column(NamedTuple):
    """A label, and the positions that it stands for in each target."""

    label: str
    positions: Sequence[Sequence[int]]


def aligned(source: Row, target: Row) -> Alignment:
    """Parts of unequal length are stretched to fit, with the last token of each on the other's."""
    first, second = source.prompt, target.prompt
    if first == second:
        raise InputError(
            f"{target.name} has the same prompt as its partner, so nothing differs. Patching needs "
            "two prompts, and not two responses to one."
        )
    start = len(shared_opening([first, second]))
    ending = len(shared_opening([first[start:][::-1], second[start:][::-1]]))
    if len(first) != len(second) and not ending:
        raise InputError(
            f"{source.name} has {len(first)} tokens and its partner {len(second)}, and after "
            "they part they share no ending, so they cannot be aligned. Give them one length, or "
            "one ending."
        )
    # Where one only inserts words, the next token joins in, so that neither part is empty.
    ending -= start + ending == min(len(first), len(second))
    differing, stop = range(start, len(second) - ending), len(first) - ending
    stretched = np.linspace(stop - 1, start, len(differing)).round().astype(int)[::-1].tolist()
    return Alignment([*range(start), *stretched, *range(stop, len(first))], differing)


def token_columns(encoder: Encoder, clean: Sequence[Row], corrupt: Sequence[Row]) -> list[Column]:
    """For prompts that are all of one length. Labels are the first pair's tokens."""
    pieces = zip(*(encoder.pieces(own[0].prompt) for own in (clean, corrupt)), strict=True)
    return [
        Column(one if one == other else f"{one}/{other.lstrip(' ')}", [[position]] * len(clean))
        for position, (one, other) in enumerate(pieces)
    ]


def part_columns(alignments: Sequence[Alignment], n_tail_tokens: int) -> list[Column]:
    """The parts that any pair has. The tail is counted with the last token."""
    parts = []
    for sources, differing in alignments:
        last = len(sources) - 1
        ending = min(differing.stop, last)
        tail = max(last + 1 - max(n_tail_tokens, 1), ending)
        parts.append(
            [range(differing.start, ending), range(ending, tail), range(tail, last), [last]]
        )
    columns = map(Column, (DIFFERING, ENDING, TAIL, LAST), zip(*parts, strict=True))
    return [column for column in columns if any(column.positions)]


def tail_length(encoder: Encoder, rows: Sequence[Row], chat: bool | None) -> int:
    """How many tokens the chat template has put after every one of these texts."""
    templated = [encoder.row(text, chat=chat) for text in "xy"]
    return len(shared_opening(row.prompt[::-1] for row in [*templated, *rows]))
