"""A report: claims with their verdicts, figures and tables, as one HTML page that works offline."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from .display import claimed
from .errors import InputError
from .plots.frame import without_subtitle
from .stimuli.columns import counted

OUTCOMES = ("held", "failed", "inconclusive", "not run")

# The browser itself refuses every request, whatever a figure or plotly.js may ask for.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
_PLOTLY = {"displayModeBar": False, "responsive": False}
# Browsers drop control characters, and a lone surrogate cannot be written as UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_PROSE = 40  # characters from which a cell is given room to wrap


@dataclass(frozen=True, eq=False)
class Section:
    """One claim: its short `name`, how it came out, and the evidence.

    `outcome` is "held", "failed", "inconclusive" or "not run". `tables` maps captions to tables.
    """

    name: str
    claim: str
    outcome: str
    verdict: str
    figure: go.Figure | None
    tables: Mapping[str, pd.DataFrame]

    def __post_init__(self) -> None:
        if self.outcome not in OUTCOMES:
            raise InputError(f"Unknown outcome {self.outcome!r}: use one of {list(OUTCOMES)}.")


def render(
    title: str,
    sections: Sequence[Section],
    *,
    notes: Mapping[str, Sequence[str]],
    provenance: Mapping[str, Any],
) -> str:
    """The page, to be written as UTF-8: a summary, each claim, the notes and the provenance.

    `notes` maps headings to bullet lines. Every string is shown as text, never read as HTML.
    """
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    drawn = any(section.figure is not None for section in sections)
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(title)}</title>\n<style>\n{style}</style>",
        f"<script>{get_plotlyjs()}</script>" if drawn else "",
        f"</head>\n<body>\n<main>\n<h1>{_text(title)}</h1>",
        _summary(sections) if sections else "",
        *(_section(number, section) for number, section in enumerate(sections, 1)),
        *(_notes(heading, lines) for heading, lines in notes.items() if lines),
        f"<section><h2>Provenance</h2>{_facts(provenance)}</section>" if provenance else "",
        "</main>\n</body>\n</html>\n",
    ]
    return "\n".join(filter(None, parts))


def _summary(sections: Sequence[Section]) -> str:
    counts = Counter(section.outcome for section in sections)
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome])
    rows = "".join(
        f"<tr><td>{number}</td><td>{_text(section.claim)}</td><td>{_badge(section.outcome)}</td>"
        f'<td><a href="#claim-{number}">{_text(section.name)}</a></td></tr>'
        for number, section in enumerate(sections, 1)
    )
    return (
        f'<p class="tally">{counted(len(sections), "claim")}: {tally}.</p><table class="summary">'
        "<thead><tr><th></th><th>Claim</th><th>Outcome</th><th>Evidence</th></tr></thead>"
        f"<tbody>{rows}</tbody></table>"
    )


def _section(number: int, section: Section) -> str:
    figure = ""
    if section.figure is not None:
        shown = without_subtitle(section.figure, section.verdict)
        plot = without_subtitle(shown, claimed(section.claim, section.verdict)).to_html(
            config=_PLOTLY, include_plotlyjs=False, full_html=False, div_id=f"figure-{number}"
        )
        figure = f"<figure>{plot}</figure>"
    tables = "".join(_table(caption, table) for caption, table in section.tables.items())
    return (
        f'<section id="claim-{number}"><div class="finding">'
        f'<p class="name">{number} · {_text(section.name)}</p>'
        f"<header><h2>{_text(section.claim)}</h2>{_badge(section.outcome)}</header>"
        f'<p class="verdict">{_text(section.verdict)}</p>{figure}</div>{tables}</section>'
    )


def _badge(outcome: str) -> str:
    return f'<span class="outcome {outcome.replace(" ", "-")}">{outcome}</span>'


def _table(caption: str, table: pd.DataFrame) -> str:
    if any(name is not None and name not in table for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = [[_cell(value) for value in column] for _, column in table.items()]
    kinds = [
        _kind(column, cells) for (_, column), cells in zip(table.items(), columns, strict=True)
    ]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        inner = "".join(f'<{tag} class="{kind}">{_text(cell)}</{tag}>' for kind, cell in pairs)
        return f"<tr>{inner}</tr>"

    body = "\n".join(row("td", cells) for cells in zip(*columns, strict=True))
    return (
        f"<details><summary>{_text(caption)} <small>{counted(len(table), 'row')}</small></summary>"
        f'<div class="rows"><table><thead>{row("th", list(map(str, table.columns)))}</thead>'
        f"<tbody>{body}</tbody></table></div></details>"
    )


def _kind(column: pd.Series, cells: list[str]) -> str:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return "number"
    return "prose" if any(len(cell) >= _PROSE for cell in cells) else "word"


def _cell(value: object) -> str:
    if value is None or value is pd.NA:
        return "n/a"
    if not isinstance(value, float | np.floating):
        return str(value)
    number = float(value)
    if math.isnan(number):
        return "n/a"
    return f"{number:.0f}" if 100 <= abs(number) < 1e9 else f"{number:z.3g}"


def _notes(heading: str, lines: Sequence[str]) -> str:
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return f"<section><h2>{_text(heading)}</h2><ul>{items}</ul></section>"


def _facts(facts: object) -> str:
    """Nested settings, unrounded, since they are what a rerun needs."""
    if isinstance(facts, Mapping):
        pairs = (f"<dt>{_text(key)}</dt><dd>{_facts(value)}</dd>" for key, value in facts.items())
        return f"<dl>{''.join(pairs)}</dl>"
    if isinstance(facts, list | tuple):
        nested = any(isinstance(fact, Mapping) for fact in facts)
        return ("" if nested else ", ").join(map(_facts, facts))
    return _text(facts)


def _text(value: object) -> str:
    return escape(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value)))
