"""Stands in for an object's attribute for a while, out of sight of its `__setattr__`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def shadowed(owner: object, name: str, value: Any) -> Iterator[None]:
    """A bridge's parts would pass an ordinary assignment on to the modules that they wrap."""
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    try:
        own[name] = value
        yield
    finally:
        own.pop(name, None)
        own.update(before)
