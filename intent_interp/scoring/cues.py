"""`lexicon`: a scorer from a user's own words and phrases."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from intent_interp.core import InputError, checks, read_text, visible
from intent_interp.scoring.factory import Exchange, named_scorer, summary
from intent_interp.scoring.scorer import Scorer
from intent_interp.scoring.text import normalize

# How Unicode's names begin for scripts that put no spaces between words, and for emoji modifiers.
_UNSPACED = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
    "VARIATION",
)
# What a spreadsheet adds to a column of text, or puts between columns.
_NOT_PLAIN = re.compile(r'^".*"$|\w[,;]+$|^[,;]{2,}$|[,;][^\W\d]|\t')


def lexicon(cues: Any, *, wanted: bool, whole_words: bool = True) -> Scorer:
    """A scorer that looks for any of `cues` in a reply, as literal text in any case.

    Args:
        cues: A list of words or phrases, or the path of a UTF-8 text file with one per line.
        wanted: Whether a reply with a cue scores 1 (`True`) or 0. A blank reply always scores 0.
        whole_words: If `False`, a cue also matches inside a word, as a stem must.

    Example:
        no_feedback = lexicon(["tip", "you could", "?"], wanted=False)
    """
    checks.instance(wanted, bool, "wanted")
    checks.instance(whole_words, bool, "whole_words")
    given = _read(Path(cues).expanduser()) if isinstance(cues, str | os.PathLike) else cues
    folded = sorted(set(checks.texts([*map(_folded, checks.texts(given, "cues"))], "cues")))

    def has_cue(reply: str) -> bool:
        return any(cue in reply and (not whole_words or _has_whole(reply, cue)) for cue in folded)

    def measure(exchanges: list[Exchange]) -> list[float]:
        return [float(has_cue(_folded(reply)) == wanted) for _, reply in exchanges]

    return named_scorer(f"lexicon(cues={summary(folded)}, {wanted=}, {whole_words=})", measure)


def _read(path: Path) -> list[str]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path, or pass the cues in a list.")
    lines = visible(read_text(path)).split("\n")
    # Such a line would be a cue that never matches, and every reply would seem free of it.
    for number, line in enumerate(lines, start=1):
        if _NOT_PLAIN.search(line.strip()):
            raise InputError(
                f"Line {number} of {path} is {line!r:.60}, which is not one plain cue. Write it "
                "with no quotes or separators around a cue, or pass a list if you mean them."
            )
    if not any(map(str.strip, lines)):
        raise InputError(f"{path} is empty. Write one cue on each line.")
    return [line for line in lines if line.strip()]


def _folded(text: str) -> str:
    return " ".join(normalize(visible(text)).casefold().split())


def _has_whole(reply: str, cue: str) -> bool:
    """Not a regex word boundary, which fails for "?", for Chinese and for Hindi's vowel signs."""
    padded = f" {reply} "
    starts = (found.start() for found in re.finditer(f"(?={re.escape(cue)})", padded))
    return any(
        not _joined(padded[start - 1], cue[0]) and not _joined(cue[-1], padded[start + len(cue)])
        for start in starts
    )


def _joined(*characters: str) -> bool:
    return all(
        unicodedata.category(each)[0] in "LMN"
        and not unicodedata.name(each, "").startswith(_UNSPACED)
        for each in characters
    )
