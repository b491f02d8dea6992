"""Text for figures: escaping, wrapping and number formats.

Plotly reads every string as markup and wraps none. Users' text goes through `plain`, which wraps
first and escapes second, so that no line break falls inside an entity.
"""

import math
import re
import unicodedata
from collections.abc import Iterator

from ..display import percent as percent

# Tags and entities, hover templates (%{x}) and MathJax ($x$).
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})

_BLANKS = {" ": "␣", "\n": "↵", "\t": "⇥"}

# Widths in ems of the theme's font, rounded up so that a wrapped line never overruns.
_WIDTHS = {
    character: ems
    for characters, ems in [
        ("ijl'’‘|", 0.23),
        (" ftI.,:;!/[]", 0.28),
        ("r()-“”", 0.34),
        ("cksvxyzJ", 0.5),
        ("abdeghnopqu0123456789L?–", 0.56),
        ("+−±=<>α", 0.59),
        ("wABCDEFHKNPRSTUVXYZ", 0.73),
        ("mM%", 0.89),
        ("W@—…", 1.02),
    ]
    for character in characters
}


def escape(text: str) -> str:
    """One line of text that Plotly displays as it is written."""
    return _one_line(text).translate(_ENTITIES)


def width_of(text: str, size: int) -> float:
    """About how many pixels wide unescaped text is, at a font size."""
    return size * sum(map(_ems, text))


def wrap(text: str, width: int, size: int, max_lines: int | None = None) -> list[str]:
    """Unescaped lines at most `width` pixels wide. An ellipsis marks any text that was cut."""
    lines: list[str] = []
    for word in _words(text, width, size):
        if lines and width_of(f"{lines[-1]} {word}", size) <= width:
            lines[-1] += f" {word}"
        elif len(lines) == max_lines:
            last = lines.pop()
            while last and width_of(last + "…", size) > width:
                last = last[:-1]
            return [*lines, last + "…"]
        else:
            lines.append(word)
    return lines


def plain(text: str, width: int, size: int, max_lines: int | None = None) -> str:
    """Users' text, wrapped and escaped."""
    return "<br>".join(map(escape, wrap(text, width, size, max_lines)))


def visible(token: str) -> str:
    """A token, still unescaped, with a sign or a code for each character that leaves no ink."""
    signs = (_BLANKS.get(c) or (c if c.isprintable() else ascii(c)[1:-1]) for c in token)
    return "".join(signs) or "∅"


def with_interval(share: float, low: float, high: float) -> str:
    """0.25, 0.2 and 0.3 as "25% (20% to 30%)"."""
    return f"{percent(share)} ({percent(low)} to {percent(high)})"


def signed(value: int | float) -> str:
    """Three significant digits behind a plus or a true minus sign; zero has neither."""
    return f"{value:+.3g}".replace("-", "−") if value else "0"


def points(gain: float) -> str:
    """A difference of shares in whole percentage points: 0.25 as "+25"."""
    return "n/a" if math.isnan(gain) else signed(round(100 * gain))


def _one_line(text: str) -> str:
    # Control characters and lone surrogates make an exported SVG invalid.
    kept = (" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
    return " ".join("".join(kept).split())


def _ems(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1.25 if unicodedata.category(character) == "So" else 1.0
    return _WIDTHS.get(character, 0.78)


def _words(text: str, width: int, size: int) -> Iterator[str]:
    """The words, with "p = 0.01" as one, and any that is wider than a line (a path) in pieces."""
    for word in re.findall(r"p [=<] \S+|\S+", _one_line(text)):
        piece = ""
        for character in word:
            if piece and width_of(piece + character, size) > width:
                yield piece
                piece = ""
            piece += character
        yield piece
