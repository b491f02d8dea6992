"""Text for figures: escaping, wrapping and number formats.

Plotly reads every string as markup and wraps none. Users' text goes through `plain`, which wraps
first and escapes second, so that no line break falls inside an entity.
"""

import math
import re
import textwrap
import unicodedata

from intent_interp.core import percent

# Tags and entities, hover templates (%{x}) and MathJax ($x$).
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})

_BLANKS = {" ": "␣", "\n": "↵", "\t": "⇥"}

# Stand-ins that textwrap counts and never breaks at. `_one_line` leaves neither in users' text.
_PAD, _GLUE = "\0", "\1"
_UNBROKEN = re.compile(r"\bp [=<] |\(percentage points\)")


def escape(text: str) -> str:
    """One line of text that Plotly displays as it is written."""
    return _one_line(text).translate(_ENTITIES)


def length(text: str) -> int:
    """The characters in unescaped text. Capitals and CJK count twice, as they do in `wrap`."""
    return len(_padded(text))


def wrap(text: str, width: int, max_lines: int | None = None) -> list[str]:
    """Unescaped lines of at most `width` characters. An ellipsis marks any text that was cut."""
    glued = _UNBROKEN.sub(lambda found: found[0].replace(" ", _GLUE), _one_line(text))
    wrapped = textwrap.wrap(_padded(glued), width, break_on_hyphens=False)
    lines = [line.replace(_PAD, "").replace(_GLUE, " ").strip() for line in wrapped]
    if max_lines is None or len(lines) <= max_lines:
        return lines
    *kept, last = lines[:max_lines]
    return [*kept, (last if length(last) < width else last[:-1]) + "…"]


def plain(text: str, width: int, max_lines: int | None = None) -> str:
    """Users' text, wrapped and escaped."""
    return "<br>".join(map(escape, wrap(text, width, max_lines)))


def is_wide(character: str) -> bool:
    """Whether a character fills two columns of a monospaced font, as CJK and emoji do."""
    return unicodedata.east_asian_width(character) in ("W", "F")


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


def _padded(text: str) -> str:
    return "".join(_PAD + c if c.isupper() or is_wide(c) else c for c in text)
