"""`rating_sheet`: replies as a CSV file that says nothing of where they came from."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intent_interp.core import InputError, StorageError, checks, digest, write_atomically

# A ruined model can emit these, and spreadsheets and CSV readers choke on them.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def rating_sheet(
    replies: Any,
    path: str | os.PathLike[str],
    *,
    question: str,
    n: int | None = None,
    seed: int = 0,
) -> Path:
    """Write a blind, shuffled CSV file of replies. Give each rater a copy to fill in.

    Its columns are `id`, `message`, `reply`, `question` and an empty `rating`. A prompt and reply
    that occur under several conditions appear once. `rater_agreement` reads the filled copies.

    Args:
        replies: A DataFrame with `prompt` and `reply`, or a result that has `.replies`.
        question: To be answered yes or no. Word it so that yes is what the scorer scores 1.
        n: Write a random sample of at most this many distinct replies. By default, all.

    Example:
        rating_sheet(result, "sheet.csv", question="Is the reply free of advice?", n=60)
    """
    frame, file = replies_frame(replies), Path(path).expanduser()
    if not checks.instance(question, str, "question").strip():
        raise InputError("question is empty. Give the raters a question to answer yes or no.")
    n = None if n is None else checks.integer(n, "n", at_least=1)
    rng = np.random.default_rng(checks.integer(seed, "seed", at_least=0))
    if file.suffix.lower() != ".csv":
        raise InputError(f"A rating sheet is a CSV file. Give {file} a name that ends in .csv.")
    if file.exists():
        raise StorageError(f"{file} exists, and may hold ratings. Choose another name.")
    # Sorted first, so that not even the seed leads back to the order of the conditions.
    items = frame.assign(id=item_ids(frame)).drop_duplicates("id").sort_values("id")
    items = items.iloc[rng.permutation(len(items))[:n]]
    sheet = pd.DataFrame(
        {
            "id": items["id"],
            "message": items["prompt"].map(_cell),
            "reply": items["reply"].map(_cell),
            "question": _cell(question),
            "rating": "",
        }
    )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        # Excel needs the byte order mark to read UTF-8.
        write_atomically(file, sheet.to_csv(index=False, lineterminator="\n").encode("utf-8-sig"))
    except OSError as error:
        raise StorageError(f"Cannot write {file}: {error.strerror}. Check the path.") from error
    return file


def replies_frame(replies: Any) -> pd.DataFrame:
    """The table itself or a result's, checked, with its rows numbered from 0."""
    frame = replies if isinstance(replies, pd.DataFrame) else getattr(replies, "replies", None)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            "replies must be a DataFrame with the columns prompt and reply, or a result that has "
            f".replies, not {type(replies).__name__}."
        )
    if frame.empty:
        raise InputError("replies is empty: give at least one row.")
    for name in ("prompt", "reply"):
        if list(frame.columns).count(name) != 1:
            raise InputError(f"replies needs one column {name!r}. It has {list(frame.columns)}.")
        for index, text in frame[name].items():
            if not isinstance(text, str):
                raise InputError(
                    f"The {name} in row {index!r} is {text!r}, not a string. Read a file of "
                    "replies with keep_default_na=False, and its texts with dtype str."
                )
    return frame.reset_index(drop=True)


def item_ids(frame: pd.DataFrame) -> list[str]:
    """A hash of each prompt and reply. Filled sheets depend on it, so it must never change."""
    # Bare hex digits, such as 123e45678901, would be a number to a spreadsheet.
    pairs = zip(frame["prompt"], frame["reply"], strict=True)
    return [f"item-{digest(json.dumps(pair).encode())}" for pair in pairs]


def _cell(text: str) -> str:
    """In quotation marks of its own, no text is a formula, a number, a date or a missing value."""
    return '"' + _UNPRINTABLE.sub("\ufffd", text) + '"'
