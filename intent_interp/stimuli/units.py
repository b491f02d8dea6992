"""Which rows must stay on one side of every fold."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

Columns = Mapping[str, tuple[Any, ...]]


def assign_units(columns: Columns) -> Int[np.ndarray, " stimulus"]:
    """Groups, else items, else prompts, merged wherever a pair or a repeat would span two."""
    prompts = shared_parts(columns)
    declared = rows_by(columns.get("group") or columns.get("item") or prompts)
    together = [*declared, *repeats(columns), *_pairs(columns, prompts)]
    firsts = [rows[0] for rows in together for _ in rows]
    others = [row for rows in together for row in rows]
    links = coo_matrix((np.ones(len(firsts)), (firsts, others)), shape=(len(prompts),) * 2)
    return pd.factorize(connected_components(links, directed=False)[1])[0].astype(np.int64)


def shared_parts(columns: Columns) -> list[Hashable]:
    """What each row is about: its prompt, or its response where many follow a few personas."""
    prompts, responses = _joined(columns, "context", "text"), _joined(columns, "response")
    of_prompts, of_responses = (
        [len({columns["label"][row] for row in rows}) for rows in rows_by(keys)]
        for keys in (prompts, responses)
    )
    is_crossed = len(of_responses) > len(of_prompts) and max(of_prompts) == 1 < min(of_responses)
    return responses if is_crossed else prompts


def repeats(columns: Columns) -> list[list[int]]:
    """The sets of rows that a model cannot tell apart."""
    shown = _joined(columns, "context", "text", "response")
    return [rows for rows in rows_by(shown) if len(rows) > 1]


def rows_by(keys: Iterable[Hashable]) -> list[list[int]]:
    """The rows of each distinct key."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return list(rows.values())


def _pairs(columns: Columns, prompts: list[Hashable]) -> Iterator[list[int]]:
    """The rows of each pair, and of all the pairs that have one prompt."""
    if "item" in columns:
        shown = _joined(columns, "context", "text", "response")
        # A larger item is crossed with the groups, as an object is with phrasings. Only its rows
        # on one prompt are pairs.
        sets = [rows for rows in rows_by(columns["item"]) if len({shown[r] for r in rows}) == 2]
        sets += rows_by(zip(columns["item"], prompts, strict=True))
    else:
        # A text under two personas is a pair too. What every row has ties no row to another.
        shared = (prompts, columns["text"])
        sets = [rows for keys in shared if len(set(keys)) > 1 for rows in rows_by(keys)]
    pairs = [rows for rows in sets if len({columns["label"][row] for row in rows}) > 1]
    yield from pairs
    paired = [row for rows in pairs for row in rows]
    for places in rows_by(prompts[row] for row in paired):
        yield [paired[place] for place in places]


def _joined(columns: Columns, *nouns: str) -> list[Hashable]:
    return list(zip(*(columns[noun] for noun in nouns if noun in columns), strict=True))
