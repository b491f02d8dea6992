"""The rules for words, which a packet may put in the receiver's prompt."""

import re
import reprlib
import unicodedata

from intent_interp.core import InputError

MAX_WORD_LENGTH = 32


# Unicode counts these as letters or marks, but they print as nothing: fillers and selectors.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def check_word(word: object) -> None:
    shown = reprlib.repr(word)
    if not isinstance(word, str):
        raise InputError(f"A word must be a string, not {shown}.")
    if not 1 <= len(word) <= MAX_WORD_LENGTH:
        raise InputError(f"A word has 1 to {MAX_WORD_LENGTH} characters; {shown} has {len(word)}.")
    if not is_plain(word, " -'’"):
        raise InputError(
            f"The word {shown} could alter a prompt. Use letters and digits, with single spaces, "
            "hyphens or apostrophes between them."
        )
    if word != word.lower():
        raise InputError(f"Words are lower-case: write {word!r} as {word.lower()!r}.")


def is_word(text: str) -> bool:
    try:
        check_word(text)
    except InputError:
        return False
    return True


def is_plain(text: str, joiners: str) -> bool:
    """Whether `text` is runs of visible letters and digits, with one of `joiners` between runs."""
    runs = re.split(f"[{re.escape(joiners)}]", text)
    return all(map(_is_run, runs)) and not _INVISIBLE.search(text)


def _is_run(text: str) -> bool:
    # Hindi, Thai and others write vowels as combining marks, which `str.isalnum` rejects.
    kinds = [unicodedata.category(character) for character in text]
    return text[:1].isalnum() and all(
        kind[0] == "L" or kind in {"Nd", "Mn", "Mc"} for kind in kinds
    )
