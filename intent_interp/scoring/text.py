"""One spelling of a reply, so that patterns need not repeat its typographic variants."""

import re
import unicodedata

_PLAIN_QUOTES = str.maketrans("’‘\u02bc“”", "'''\"\"")

# In order: the irregular ones first. Other "'s" are left alone, since they may be possessives.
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
    "it's": "it is",
    "that's": "that is",
    "here's": "here is",
    "what's": "what is",
    "let's": "let us",
}

_SENTENCE_END = re.compile(r"(?<=[.!?…])(?<!\d\.)(?<!e\.g\.) |\n")
_WORD = re.compile(r"[^\W_]+")


def normalize(reply: str) -> str:
    """Lower-case `reply`, compose its accents, straighten its quotes and shorten runs of spaces."""
    text = unicodedata.normalize("NFKC", reply).lower().translate(_PLAIN_QUOTES)
    return re.sub(r"[ \t]+", " ", text).strip()


def plain_english(reply: str) -> str:
    """Normalize `reply`, drop bold marks and spell out contractions: "I can’t" is "i cannot"."""
    text = normalize(reply.replace("**", ""))
    for short, full in _CONTRACTIONS.items():
        text = text.replace(short, full)
    return text


def sentences(text: str) -> list[str]:
    """The sentences of normalized `text`. A line ends one too."""
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def words_of(text: str) -> list[str]:
    """The runs of letters and digits in `text`."""
    return _WORD.findall(text)


def any_of(*patterns: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of `patterns`, as whole words."""
    return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")


def gap(n_words: int) -> str:
    """A pattern for a space and up to `n_words` words after it, which punctuation interrupts."""
    return rf" (?:[\w'-]{{1,30}} ){{0,{n_words}}}?"


def word_set(words: str) -> frozenset[str]:
    """A lexicon, from its words separated by white space."""
    return frozenset(words.split())
