"""Keeps a call's finished work, in a folder or in memory, so that it can carry on if repeated.

Each piece of work is a tensor, filed under a hash of all that decides it. Saved work can therefore
only ever answer the question that it was computed for, whatever else has changed.
"""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import safetensors.torch
import torch
from torch import Tensor

from intent_interp.core import (
    StorageError,
    digest,
    verified,
    write_atomically,
)

MAX_KEPT_BYTES = 256 * 2**20
# What a tensor and its key take besides their numbers.
_ENTRY_BYTES = 1024

Folder = str | os.PathLike[str]


class Journal(ABC):
    """One call's view of the work kept."""

    def __init__(self) -> None:
        # Hashing a model's weights takes a moment, so a call does it once.
        self.fingerprints = WeakKeyDictionary[Any, dict[str, str]]()

    @abstractmethod
    def saved(self, keys: Iterable[str]) -> Iterator[tuple[str, Tensor]]:
        """Those of `keys` that are finished."""

    @abstractmethod
    def save(self, work: Mapping[str, Tensor]) -> None: ...


class InMemory(Journal):
    """The work of calls that were stopped, for as long as the process lasts."""

    _kept: ClassVar[dict[str, Tensor]] = {}

    def __init__(self) -> None:
        super().__init__()
        self._used: set[str] = set()

    def saved(self, keys: Iterable[str]) -> Iterator[tuple[str, Tensor]]:
        found = {key: self._kept[key] for key in keys if key in self._kept}
        self._used.update(found)
        return iter(found.items())

    def save(self, work: Mapping[str, Tensor]) -> None:
        self._used.update(work)
        self._kept.update((key, each.clone()) for key, each in work.items())
        sizes = {key: each.nbytes + _ENTRY_BYTES for key, each in self._kept.items()}
        if (excess := sum(sizes.values()) - MAX_KEPT_BYTES) > 0:
            # The largest go first: replies are the smallest, and by far the slowest to make.
            for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
                del self._kept[key]
                if (excess := excess - sizes[key]) <= 0:
                    break

    def finish(self) -> None:
        """The call has its result, so there is nothing left to carry on from."""
        for key in self._used:
            self._kept.pop(key, None)


class RunFolder(Journal):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._files = {
            key: path.name for path in folder.glob("work.*.safetensors") for key in self._read(path)
        }

    def saved(self, keys: Iterable[str]) -> Iterator[tuple[str, Tensor]]:
        wanted = self._files.keys() & set(keys)
        for name in {self._files[key] for key in wanted}:
            work = self._read(self._folder / name)
            # Two runs in one folder may both have saved a key.
            yield from ((key, work[key]) for key in wanted & set(work) if self._files[key] == name)

    def save(self, work: Mapping[str, Tensor]) -> None:
        content = safetensors.torch.save(
            {key: each.clone(memory_format=torch.contiguous_format) for key, each in work.items()}
        )
        name = f"work.{digest(content)}.safetensors"
        write_to_run_folder(self._folder / name, content)
        self._files |= dict.fromkeys(work, name)

    def _read(self, path: Path) -> dict[str, Tensor]:
        return safetensors.torch.load(verified(path, "Delete it, and only its work is run again."))


_open_journal: ContextVar[Journal | None] = ContextVar("journal", default=None)


def open_journal() -> Journal | None:
    return _open_journal.get()


@contextmanager
def keeping_work(folder: Folder | None = None) -> Iterator[None]:
    """In `folder`, else where an enclosing call keeps its own, else in memory."""
    if folder is not None:
        with using(RunFolder(Path(folder).expanduser())):
            yield
    elif open_journal() is None:
        with using(memory := InMemory()):
            yield
        memory.finish()
    else:
        yield


@contextmanager
def using(journal: Journal | None) -> Iterator[None]:
    token = _open_journal.set(journal)
    try:
        yield
    finally:
        _open_journal.reset(token)


def remembered(compute: Callable[[], Tensor], *question: Any) -> Tensor:
    """For work that is one tensor. `question` is all that decides the result."""
    if (journal := open_journal()) is None:
        return compute()
    key = key_of(*question)
    if (result := dict(journal.saved([key])).get(key)) is None:
        journal.save({key: (result := compute())})
    return result


def key_of(*parts: Any) -> str:
    """A hash of plain data, tensors and dataclasses."""

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor):
            return [value.shape, hashlib.sha256(value.numpy().tobytes()).hexdigest()]
        if isinstance(value, Mapping):
            return dict(value)
        return value.tolist() if hasattr(value, "tolist") else vars(value)

    return hashlib.sha256(json.dumps(parts, default=plain).encode()).hexdigest()[:32]


def write_to_run_folder(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise StorageError(
            f"Cannot write to the run folder {path.parent}: {error.strerror}. What it holds is "
            "unharmed: put that right and call again."
        ) from error
