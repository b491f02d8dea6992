"""One spelling of a reply, so that patterns need not repeat its typographic variants."""

import re
import unicodedata

_PLAIN_QUOTES = str.maketrans("’‘\u02bc“”", "'''\"\"")

# In order: the irregular ones first. "'s" is left alone, since it is often a possessive.
_CONTRACTIONS = {
    "can't": "cannot",
    "can not ": "cannot ",
    "won't": "will not",
    "n't": " not",
    "i'm": "i am",
    "i'd": "i would",
    "you'd": "you would",
    "'ll": " will",
    "'re": " are",
    "'ve": " have",
}


def normalize(reply: str) -> str:
    """Lower-case `reply`, compose its accents, straighten its quotes and shorten runs of spaces."""
    text = unicodedata.normalize("NFKC", reply).lower().translate(_PLAIN_QUOTES)
    return re.sub(r"[ \t]+", " ", text).strip()


def plain_english(reply: str) -> str:
    """Normalize `reply` and spell out its contractions: "I can’t" becomes "i cannot"."""
    text = normalize(reply)
    for short, full in _CONTRACTIONS.items():
        text = text.replace(short, full)
    return text


def any_of(*patterns: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of `patterns`, as whole words."""
    return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")


def gap(n_words: int) -> str:
    """A pattern for a space and up to `n_words` words after it, which punctuation interrupts."""
    return rf" (?:[\w'-]{{1,30}} ){{0,{n_words}}}?"


def word_set(words: str) -> frozenset[str]:
    """A lexicon, from its words separated by white space."""
    return frozenset(words.split())
