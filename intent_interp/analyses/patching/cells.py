"""The cells of a map: by token, by head or by component."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from intent_interp.analyses.patching.alignment import (
    Column,
    part_columns,
    tail_length,
    token_columns,
)
from intent_interp.analyses.patching.pairs import Pairs
from intent_interp.analyses.patching.scan import Cell, Scan
from intent_interp.core import InputError, checks
from intent_interp.runtime import STREAM_SITES, Edit, Place

COMPONENTS = {"attention": "attn_out", "mlp": "mlp_out"}
_NAMED_POSITIONS = {"all": "prompt", "last": [-1]}


def cells_of(
    scan: Scan, pairs: Pairs, by: str, layers: Iterable[int] | int | None, site: Any, positions: Any
) -> tuple[pd.DataFrame, list[Cell]]:
    """The columns that name each cell in a table, and the cells."""
    backend = scan.measure.runtime.backend
    if by == "token":
        if positions is not None:
            raise InputError("by='token' tries every position. Leave positions= out.")
        site = checks.choice(site or "resid_post", "site", STREAM_SITES)
        kinds = [
            ({"position": n, "token": column.label}, site, column, None)
            for n, column in enumerate(_columns(scan, pairs))
        ]
    elif site is not None:
        raise InputError(f"by={by!r} has its own site. Leave site= out.")
    elif by == "head":
        column, [n_heads, _] = _chosen(scan, positions), backend.shape("head_output")
        kinds = [({"head": n}, "head_output", column, n) for n in range(n_heads)]  # type: ignore[misc]
    else:
        column = _chosen(scan, positions)
        kinds = [({"component": name}, own, column, None) for name, own in COMPONENTS.items()]
    keys, cells = [], []
    layers = None if layers is None else checks.blocks(layers, backend.n_layers)
    for key, own, column, head in kinds:
        for layer in layers or checks.blocks(backend.layers_with(own), backend.n_layers):
            backend.check(Edit(layer, 0.0, site=own))
            keys.append({"layer": layer, **key})
            cells.append(Cell(Place(own, layer), column, head))
    table = pd.DataFrame(keys).sort_values("layer", kind="stable")
    return table.reset_index(drop=True), [cells[n] for n in table.index]


def has_one_length(scan: Scan) -> bool:
    return len({len(row.prompt) for row in scan.measure.rows(scan.source + scan.target)}) == 1


def _columns(scan: Scan, pairs: Pairs) -> list[Column]:
    measure, encoder = scan.measure, scan.measure.runtime.encoder
    clean, corrupt = measure.rows(pairs.clean), measure.rows(pairs.corrupt)
    if has_one_length(scan):
        return token_columns(encoder, clean, corrupt)
    return part_columns(scan.alignments, tail_length(encoder, clean + corrupt, measure.chat))


def _chosen(scan: Scan, positions: Any) -> Column:
    if positions is None or isinstance(positions, str):
        positions = _NAMED_POSITIONS[
            checks.choice(positions or "all", "positions", _NAMED_POSITIONS)
        ]
    edit, lengths = Edit(0, 0.0, positions=positions), (len(n.sources) for n in scan.alignments)
    return Column("", [edit.targets(length, length) for length in lengths])
