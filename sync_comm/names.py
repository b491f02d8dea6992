"""The rules for objects' names, which a packet puts in the receiver's prompt as they are."""

import reprlib
import unicodedata
from collections.abc import Iterable
from typing import Any

from intent_interp.core import InputError
from sync_comm.words import is_plain

MAX_OBJECTS = 64
MAX_NAME_LENGTH = 24


def check_names(names: Any) -> tuple[str, ...]:
    """The names of one message's objects, if a receiver can put them in its prompt.

    A name is one short word: letters and digits of any script, with single hyphens or underscores
    between them. Answers are matched without case, so names must differ by more than case.
    """
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise InputError(f"Give a list of names, not {reprlib.repr(names)}.")
    found = list(names)
    if not found:
        raise InputError("The message has no objects: give at least one.")
    if len(found) > MAX_OBJECTS:
        raise InputError(
            f"The message has too many objects: {len(found):,}, and the limit is {MAX_OBJECTS}."
        )
    seen: dict[str, str] = {}
    for name in found:
        _check_name(name)
        key = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
        if key in seen:
            raise InputError(
                f"A name is repeated: {seen[key]!r} and {name!r}. Answers are matched without "
                "case, so rename one."
            )
        seen[key] = name
    return tuple(map(str, found))


def _check_name(name: object) -> None:
    shown = reprlib.repr(name)
    if not isinstance(name, str):
        raise InputError(f"A name must be a string, not {shown}.")
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InputError(f"A name has 1 to {MAX_NAME_LENGTH} characters; {shown} has {len(name)}.")
    if not is_plain(name, "-_"):
        raise InputError(
            f"The name {shown} could alter the receiver's prompt. Use one word of letters and "
            "digits, with single hyphens or underscores between them."
        )
