"""Notebook displays. All text passes through here, so that none of it is read as HTML or maths."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import pandas as pd

# The classes keep MathJax, versions 2 and 3, away from dollar signs.
_FRAME = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'
_CELL = "text-align:left;vertical-align:top;white-space:pre-wrap"
_TOKEN = "white-space:pre-wrap;border-right:1px solid #8884"
_READ = "background:#ffd54f;color:#000"
_BLUE, _ORANGE = "0,114,178", "213,94,0"


def card(title: str, *notes: str, body: str = "") -> str:
    """A heading and lines of plain text over `body`, which is HTML made by this module."""
    lines = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return _FRAME.format(f"<p><b>{escape(title)}</b></p>{lines}{body}")


def title(provenance: Mapping[str, Any], fallback: str) -> str:
    subject = provenance.get("stimuli") or fallback
    return (
        f"{subject} on {provenance['model'].split('/')[-1]}" if "model" in provenance else subject
    )


def claimed(claim: str, verdict: str) -> str:
    return f"Claim: {claim} {verdict}"


def percent(share: float) -> str:
    """0.25 as "25%"."""
    return "n/a" if math.isnan(share) else f"{share:.0%}"


def points(gain: float) -> str:
    """0.25 as "+25"."""
    return "n/a" if math.isnan(gain) else f"{100 * gain:+z.0f}"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def table(frame: pd.DataFrame) -> str:
    return frame.to_html(index=False, float_format="{:.3g}".format, max_rows=100, border=0)


def text_table(frame: pd.DataFrame) -> str:
    """Long texts side by side, whole, with their line breaks."""

    def row(tag: str, cells: Sequence[object]) -> str:
        return "".join(f'<{tag} style="{_CELL}">{escape(str(cell))}</{tag}>' for cell in cells)

    rows = [row("th", list(frame.columns)), *(row("td", cells) for cells in frame.values.tolist())]
    return "<table>" + "".join(f"<tr>{cells}</tr>" for cells in rows) + "</table>"


def tokens(pieces: Sequence[str], read: Sequence[int]) -> str:
    return _spans(pieces, [f'style="{_TOKEN};{_READ * (n in read)}"' for n in range(len(pieces))])


def shaded_tokens(
    pieces: Sequence[str], strengths: Sequence[float], values: Sequence[float]
) -> str:
    """Blue for a strength of 1 and orange for −1. Pointing at a token shows its value."""
    shades = (f"rgba({_BLUE if s > 0 else _ORANGE},{0.7 * abs(s):.2f})" for s in strengths)
    pairs = zip(shades, values, strict=True)
    return _spans(pieces, [f'style="{_TOKEN};background:{s}" title="{v:.3g}"' for s, v in pairs])


def _spans(pieces: Sequence[str], attributes: Sequence[str]) -> str:
    spans = (
        f"<span {own}>{escape(piece.replace(chr(10), '↵' + chr(10)))}</span>"
        for piece, own in zip(pieces, attributes, strict=True)
    )
    return f'<p style="font-family:monospace">{"".join(spans)}</p>'
