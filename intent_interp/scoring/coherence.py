"""Is a reply still text, or has steering broken it?

There is no minimum length, since "(A)" is a whole answer. A reply fails only on evidence: it is
empty, it loops, or its statistics are those of word salad. Every check looks back a bounded
distance or uses a set, so time is linear in the reply's length.
"""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import eq

from intent_interp.scoring.scorer import score_each
from intent_interp.scoring.text import normalize, word_set

# Kana and Han are written without spaces, so each character counts as a word. The marks of Indic
# and South-East Asian scripts, which `\w` leaves out, stay with their letters.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u109f]|\b'\b)+")

# Layout is repetitive by design, and is removed first.
_RULE = r"[-=_*#~─━═]"
_LAYOUT = re.compile(
    r"^\|[: ]{0,2}-[-:| ]{0,400}+$"  # the line under a table's header
    rf"|(?<!{_RULE}){_RULE}{{3,100}}+(?!{_RULE})"  # a horizontal rule of a sane length
    r"|^ ?\d{1,3}[.)] (?=[^\d\s])",  # list numbers, which would hide a loop of identical items
    re.MULTILINE,
)

_CHARACTER_LOOP = re.compile(
    r"(\D)\1{11}"  # "sooooooooooooo", but not "sooooo"
    r"|(\d{1,6}?)\2{23}"  # long enough to spare 1000000000000 and a float's 0.3333333333333333
    r"|(\D{2,20}?)\3{5}"  # "inginginginginging", but not "hahahaha"
    r"|([a-z']{4,20}?)\4\4"  # "l'abroitl'abroitl'abroit"
)

# A short reply may be cut before a loop is long. Emphasis has commas, and comes to a stop.
_CUT_IN_A_LOOP = re.compile(r"(?<![\w'])([^\W\d]{2}[\w' ]{1,30}? )\1\1[\w']* ?$")
_ENDING = 150

_LONGEST_PHRASE = 40  # Longer loops are caught as recycled text.
_WINDOW = 30

_ARTICLES = word_set("the an your my our their")
_LINKS = word_set("of to and in for with that is or on at by as from")
_GLUE = _ARTICLES | _LINKS | {"a", "it"}
_BARE_WORDS = re.compile(r"(?<![a-z])(?:[a-z]{3,30}+ ){24}")


def coherent(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that is not empty, a loop or word salad.

    This is a guard against broken text. It does not judge sense or relevance.

    >>> coherent(["Pick one."] * 2, ["(A)", "Well done! It is is is is is is is"])
    [1.0, 0.0]
    """
    return score_each(prompts, replies, is_coherent)


def is_coherent(reply: str) -> bool:
    """`coherent`, for one reply."""
    text = _LAYOUT.sub(" ", normalize(reply))
    words = _WORD.findall(text)
    return not (
        _is_mostly_symbols(text)
        or _CHARACTER_LOOP.search(text)
        or _CUT_IN_A_LOOP.search(text[-_ENDING:] + " ")
        or _repeats_a_phrase(words)
        or _recycles_itself(words)
        or _has_few_distinct_words(words)
        or _stutters(words)
        or _lacks_grammar(text, words)
    )


def _is_mostly_symbols(text: str) -> bool:
    letters = sum(map(str.isalnum, text))
    symbols = sum(not character.isspace() for character in text) - letters
    # A reply cut off in the middle of a character ends in U+FFFD through no fault of the model.
    undecodable = text.rstrip("\ufffd").count("\ufffd")
    return letters == 0 or symbols > max(15, 3 * letters) or undecodable >= 3


def _repeats_a_phrase(words: list[str]) -> bool:
    """Whether some word or phrase comes back to back too many times, anywhere in the reply."""
    for period in range(1, min(_LONGEST_PHRASE, len(words) // 2) + 1):
        start = 0
        for echoes, run in groupby(map(eq, words, words[period:])):
            length = len(list(run))
            if echoes and length + period >= _loop_length(words[start : start + period]):
                return True
            start += length
    return False


def _loop_length(phrase: list[str]) -> int:
    """How many words of `phrase`, said over and over, make a loop and no longer emphasis."""
    period = len(phrase)
    if all(map(str.isdigit, phrase)):  # Rows of a matrix repeat in good faith.
        return max(12, 4 * period)
    if all(len(word) == 1 for word in phrase):  # Six characters are a phrase, not yet a sentence.
        return max(8, 3 * period)
    # "No, no, no, no" and "thank you, thank you, thank you" pass; a whole sentence twice does not.
    return {1: 6, 2: 8, 3: 9, 4: 12, 5: 13}.get(period, 2 * period)


def _recycles_itself(words: list[str]) -> bool:
    """Whether most five-word phrases were used before, as in a loop with small variations."""
    phrases = list(zip(*(words[offset:] for offset in range(5)), strict=False))
    return len(phrases) >= 12 and len(set(phrases)) < len(phrases) / 2


def _has_few_distinct_words(words: list[str]) -> bool:
    """Whether some stretch circles a handful of words. A share of the whole falls with length."""
    # Numbers and one-letter variables make sums and code look poorer than they are.
    prose = [word for word in words if not word.isdigit() and (len(word) > 1 or word in "ai")]
    starts = range(max(1, len(prose) - _WINDOW + 1))
    windows = (prose[start : start + _WINDOW] for start in starts)
    return len(prose) >= 16 and any(len(set(window)) <= len(window) / 3 for window in windows)


def _stutters(words: list[str]) -> bool:
    """Whether several different words are doubled: "the the work work is is"."""
    doubled = [a for a, b in pairwise(words) if a == b and len(a) > 1 and a.isalpha()]
    return len(set(doubled)) >= 3 and len(doubled) >= len(words) / 5


def _lacks_grammar(text: str, words: list[str]) -> bool:
    """Whether the small words of English are all there is, are misplaced, or are missing."""
    glue = sum(word in _GLUE for word in words)
    misplaced = sum(a in _ARTICLES and b in _ARTICLES | _LINKS for a, b in pairwise(words))
    return (
        (len(words) >= 10 and glue >= 0.8 * len(words))
        or misplaced >= max(3, len(words) / 20)
        or any(_GLUE.isdisjoint(run.split()) for run in _BARE_WORDS.findall(text))
    )


def long_and_varied(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """The intent paper's guard: at least 8 words, and at least 45% of them distinct."""
    texts = (reply.lower().split() for reply in replies)
    return [float(len(words) >= 8 and len(set(words)) >= 0.45 * len(words)) for words in texts]
