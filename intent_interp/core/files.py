"""Files that are written whole or not at all, and that show when they are damaged."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from intent_interp.core.errors import StorageError

LOCK = ".result.lock"


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other thread or process that is writing to `folder`. Not re-entrant."""
    with FileLock(folder / LOCK):
        try:
            yield
        finally:
            # Safe only while it is held: filelock starts over if the file that it wins is gone.
            with suppress(OSError):
                (folder / LOCK).unlink()


def set_aside(path: Path) -> None:
    """Rename any file there to the first free `<name>.<number>.<suffix>`."""
    if path.is_file():
        numbered = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
        path.rename(next(each for each in numbered if not each.exists()))


def require_writable(folder: Path) -> None:
    folder = folder.expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise StorageError(f"Cannot write to the folder {folder}: {error.strerror}.") from error


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def verified(path: Path, fix: str) -> bytes:
    """The bytes of a file named `<name>.<digest>.<suffix>`."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise StorageError(f"{path} cannot be read. {fix}") from error
    if digest(content) != path.name.split(".")[-2]:
        raise StorageError(f"{path} is damaged: it differs from the file that was saved. {fix}")
    return content


def as_json(record: dict[str, Any]) -> dict[str, Any]:
    """As it will be when reopened: arrays become lists, and anything stranger becomes text."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps(record, default=plain))


def read_manifest(path: Path, newest_version: int, fix: str) -> dict[str, Any]:
    """A JSON object with a `format_version` that this release knows."""
    foreign = f"{path} is damaged, or is not a file of intent-interp. {fix}"
    try:
        manifest = json.loads(path.read_bytes())
        found = manifest["format_version"]
    except (FileNotFoundError, NotADirectoryError) as error:
        raise StorageError(f"No saved result at {path.parent}: cannot read {path.name}.") from error
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise StorageError(foreign) from error
    if type(found) is not int or found < 1:
        raise StorageError(foreign)
    if found > newest_version:
        raise StorageError(
            f"{path} has format version {found}, and this release "
            f"reads up to {newest_version}. Upgrade intent-interp."
        )
    return manifest
