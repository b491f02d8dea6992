"""How much `load_stimuli` reads. Each limit is checked before the work that it bounds."""

from pathlib import Path

from intent_interp.core import InputError

MAX_FILE_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 300_000_000
MAX_ROWS = 100_000
MAX_CHARACTERS = 131_072  # the csv module's own limit, which is global and so left alone

_SAMPLE = "Keep a sample of the rows, and only the columns that you need."


def check_file(path: Path) -> None:
    _check(path.stat().st_size if path.is_file() else 0, MAX_FILE_BYTES, "bytes", str(path))


def check_unpacked(size: int, source: str) -> None:
    _check(size, MAX_UNPACKED_BYTES, "bytes", f"Unpacked, {source}")


def check_rows(count: int, source: str) -> None:
    _check(count, MAX_ROWS, "rows", source)


def check_characters(count: int, noun: str, place: str) -> None:
    _check(count, MAX_CHARACTERS, "characters", f"The {noun} in {place}", "Shorten it or drop it.")


def _check(count: int, limit: int, unit: str, subject: str, fix: str = _SAMPLE) -> None:
    if count > limit:
        raise InputError(f"{subject} is over the limit of {limit:,} {unit}. {fix}")
