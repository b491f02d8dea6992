"""Notebook displays. All text passes through here, so that none of it is read as HTML or maths."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("intent_interp", "core"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Macros give `Markup`, which would escape any text added to it, so callers get a plain `str`.
_MACROS: Any = _TEMPLATES.get_template("display.html.jinja").module


def card(title: str, *notes: str, body: str = "") -> str:
    """A heading and lines of plain text over `body`, which is HTML made by this module."""
    return str(_MACROS.card(title, notes, body))


def title(provenance: Mapping[str, Any], fallback: str) -> str:
    subject = provenance.get("stimuli") or fallback
    if subject.endswith((".", "!", "?")):  # An instruction, which names the set that it made.
        subject = f"“{subject}”"
    return (
        f"{subject} on {provenance['model'].split('/')[-1]}" if "model" in provenance else subject
    )


def claimed(claim: str, verdict: str) -> str:
    return f"Claim: {claim} {verdict}"


def with_next_step(verdict: str, next_step: str | None) -> list[str]:
    return [verdict, *([f"Next: {next_step}"] if next_step else [])]


def name_of(function: object) -> str:
    # Not its repr, which can hold an address, a path or a key.
    return getattr(function, "__name__", type(function).__name__)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def layers(blocks: Sequence[int]) -> str:
    """As "layer 9", or "layers 5, 9 and 13"."""
    *others, last = map(str, blocks)
    return f"layers {', '.join(others)} and {last}" if others else f"layer {last}"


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
    return str(_MACROS.text_table(frame))


def tokens(pieces: Sequence[str], read: Sequence[int]) -> str:
    return str(_MACROS.tokens(pieces, read))


def shaded_tokens(
    pieces: Sequence[str], strengths: Sequence[float], values: Sequence[float]
) -> str:
    """Blue for a strength of 1 and orange for −1. Pointing at a token shows its value."""
    return str(_MACROS.shaded_tokens(zip(pieces, strengths, values, strict=True)))
