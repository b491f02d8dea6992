"""How much `load_stimuli` reads. Each limit is checked before the work that it bounds."""

from pathlib import Path

from intent_interp.core import InputError

MAX_FILE_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 300_000_000
MAX_ROWS = 100_000
MAX_CHARACTERS = 131_072  # the csv module's own limit, which is global and so left alone

_FIX = "Keep a sample of the rows, and only the columns that you need."


def check_file(path: Path) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, over the limit of {MAX_FILE_BYTES / 1e6:g} MB. {_FIX}"
        )


def check_unpacked(size: int, source: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"Unpacked, {source} is over the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB. {_FIX}"
        )


def check_rows(count: int, source: str, fix: str = "Keep a sample of them.") -> None:
    if count > MAX_ROWS:
        raise InputError(f"The rows of {source} are over the limit of {MAX_ROWS:,}. {fix}")


def check_characters(count: int, noun: str, place: str) -> None:
    if count > MAX_CHARACTERS:
        raise InputError(
            f"The {noun} in {place} has {count:,} characters, over the limit of "
            f"{MAX_CHARACTERS:,}. Shorten it or drop the row."
        )
