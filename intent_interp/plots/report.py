"""A report: claims with their verdicts, figures and tables, as one HTML page that works offline."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from plotly.offline import get_plotlyjs

from intent_interp.core import OUTCOMES, Claim, InputError, claimed, counted

from .frame import without_subtitle

Tables = dict[str, pd.DataFrame]

_PLOTLY = {"displayModeBar": False, "responsive": False}
# Browsers drop control characters, and a lone surrogate cannot be written as UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_PROSE = 40  # characters from which a cell is given room to wrap


def render(
    title: str,
    claims: Sequence[Claim],
    *,
    notes: Mapping[str, Sequence[str]],
    provenance: Mapping[str, Any],
    with_tables: Callable[[Tables], Tables] = lambda tables: tables,
) -> str:
    """The page, to be written as UTF-8: a summary, each claim, the notes and the provenance.

    `notes` maps headings to bullet lines. `with_tables` takes a claim's tables, by caption, and
    gives those to show. Every string is shown as text, never read as HTML.
    """
    counts = Counter(claim.outcome for claim in claims)
    if unknown := [outcome for outcome in counts if outcome not in OUTCOMES]:
        raise InputError(f"Unknown outcome {unknown[0]!r}: use one of {list(OUTCOMES)}.")
    return _template().render(
        title=title,
        tally=", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome]),
        claims=claims,
        figures=[_figure(number, claim) for number, claim in enumerate(claims, 1)],
        evidence=[with_tables(claim._evidence()) for claim in claims],
        notes=notes,
        provenance=provenance,
    )


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("intent_interp", "plots"),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=_cell, counted=counted)
    environment.globals.update(columns=_columns, plotly_js=get_plotlyjs)
    environment.tests["listed"] = lambda value: isinstance(value, list | tuple)
    return environment.get_template("report.html.jinja")


def _printable(value: object) -> object:
    """Markup passes untouched, or it would be escaped a second time."""
    if hasattr(value, "__html__"):
        return value
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def _figure(number: int, claim: Claim) -> str | None:
    if (figure := claim.plot()) is None:
        return None
    for subtitle in (claim.verdict, claimed(claim.claim, claim.verdict)):
        figure = without_subtitle(figure, subtitle)
    return figure.to_html(
        config=_PLOTLY, include_plotlyjs=False, full_html=False, div_id=f"figure-{number}"
    )


def _columns(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table with any named index among its columns, and each column's CSS class."""
    if any(name is not None and name not in table for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    return table, [_kind(column) for _, column in table.items()]


def _kind(column: pd.Series) -> str:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return "number"
    return "prose" if any(len(_cell(value)) >= _PROSE for value in column) else "word"


def _cell(value: object) -> str:
    if value is None or value is pd.NA:
        return "n/a"
    if not isinstance(value, float | np.floating):
        return str(value)
    number = float(value)
    if np.isnan(number):
        return "n/a"
    return f"{number:.0f}" if 100 <= abs(number) < 1e9 else f"{number:z.3g}"
