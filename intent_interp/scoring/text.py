"""One spelling of a reply, so that patterns need not repeat its typographic variants."""

import re
import unicodedata

_PLAIN_QUOTES = str.maketrans("’‘\u02bc“”", "'''\"\"")


def normalize(reply: str) -> str:
    """Lower-case `reply`, compose its accents and straighten its quotes."""
    return unicodedata.normalize("NFKC", reply).lower().translate(_PLAIN_QUOTES)


def any_of(*patterns: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of `patterns`, as whole words."""
    return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")
