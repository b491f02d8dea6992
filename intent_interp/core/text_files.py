"""The text of a user's file: stimuli, ratings, cues or an inventory."""

import math
import re
import unicodedata
import warnings
from pathlib import Path

from charset_normalizer import from_bytes

from intent_interp.core.errors import InputError

# In order of trust. By its own ranking, the library takes some valid UTF-8 for Windows-1252.
ENCODINGS = ("utf_8", "utf_16", "cp1252")
# The library's limit for a plausible text, which here applies to Windows-1252 alone.
MAX_CHAOS = 0.2


def read_text(path: Path, encoding: str | None = None, fix: str = "Save it as UTF-8.") -> str:
    """With one kind of line break, and no byte-order mark, of which joined files have several."""
    try:
        content = path.read_bytes()
        text = content.decode(encoding) if encoding else _decoded(content, path, fix)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (UnicodeError, LookupError, TypeError) as error:
        raise InputError(f"Cannot read {path} as {encoding!r}: {error}. {fix}") from error
    if "\0" in text:
        raise InputError(f"{path} holds null bytes, so it is no text, or is misread. {fix}")
    return re.sub("(?m)^\ufeff+", "", re.sub("\r\n?", "\n", text))


def visible(text: str) -> str:
    """Less the characters of no width, which copying from a web page brings along."""
    return text if text.isascii() else "".join(c for c in text if unicodedata.category(c) != "Cf")


def _decoded(content: bytes, path: Path, fix: str) -> str:
    found = from_bytes(
        content, cp_isolation=list(ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    best = min(found, key=lambda each: ENCODINGS.index(each.encoding), default=None)
    if best is None or (best.encoding == "cp1252" and best.chaos > MAX_CHAOS):
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. {fix}")
    if best.encoding == "cp1252" and (word := re.search(r"\S{0,12}[^\0-\x7f]\S{0,12}", str(best))):
        # No file says which code page it is in.
        warnings.warn(f"{path} is read as Windows-1252. Is {word[0]!r} wrong? {fix}", stacklevel=2)
    return str(best)
