"""Saves results as a folder of JSON, Parquet and safetensors files, and reopens them.

`result.json` holds the format version and every plain field, and names the file of each table and
tensor. A file's name carries a hash of its bytes, and `result.json` is replaced last and in one
step, so an interrupted save leaves the earlier result whole and a damaged file is noticed.
Saves to one folder take turns under a lock. A load takes none, so it needs no right to write.
"""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import safetensors.torch
from torch import Tensor

from intent_interp.core.errors import StorageError
from intent_interp.core.files import (
    as_json,
    digest,
    locked,
    read_manifest,
    verified,
    write_atomically,
)
from intent_interp.core.schema import Mismatch, UnknownKind, files_named

FORMAT_VERSION = 1
MANIFEST = "result.json"

# Both hold for a damaged file and for another program's.
FIX_TO_LOAD = (
    "Restore it from a copy, or compute the result again and save it to another folder. Any tables "
    "beside it still open with pandas.read_parquet."
)
FIX_TO_SAVE = "Choose another folder, or rename that file: the files beside it are then left alone."

_kinds: dict[str, type["Savable"]] = {}


class NamedTable:
    """The base of `Stimuli`, which this folder cannot import but must save as a result's field."""

    __slots__ = ()
    kind: ClassVar[Any]
    table: Any
    name: Any

    def __init_subclass__(cls) -> None:
        NamedTable.kind = getattr(NamedTable, "kind", cls)


class Savable:
    """A dataclass that can be saved. `kind` names it in saved files, so it must never change."""

    kind: ClassVar[str]

    def __init_subclass__(cls, *, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            _kinds[kind] = cls

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write to the folder `path`, replacing a result of the same kind. `load` reopens it."""
        folder = Path(path).expanduser()
        contents = encoded(self)
        with saving_to(folder):
            replace_result(folder, self.kind, contents)
        return folder


def load(path: str | os.PathLike[str]) -> Any:
    """Reopen a saved result, direction or set of activations. No model is needed."""
    folder = Path(path).expanduser()
    if folder.name == MANIFEST:
        folder = folder.parent
    result, files = _read_whole(folder)
    try:
        return _decode(result, files)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise StorageError(f"{folder / MANIFEST} is damaged ({error}). {FIX_TO_LOAD}") from error


def provenance(source: dict[str, Any], /, **settings: Any) -> dict[str, Any]:
    """What a result came from, the settings that made it, and the library versions, as JSON."""
    libraries = ("intent-interp", "torch", "transformers", "transformer-lens", "scikit-learn")
    record = {**source, **settings, "versions": {name: version(name) for name in libraries}}
    return as_json(record)


def encoded(result: Savable) -> dict[str, bytes]:
    """The bytes of each file of a result, in the order in which to write them."""
    files = dict[str, bytes]()
    tree = _encode(result, result.kind, files)
    manifest = {"format_version": FORMAT_VERSION, "files": list(files), "result": tree}
    return files | {MANIFEST: json.dumps(manifest, indent=1).encode()}


@contextmanager
def saving_to(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other saves out of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            yield
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot save to the folder {folder}: {error}") from error


def replace_result(folder: Path, kind: str, contents: dict[str, bytes]) -> None:
    """Write what `encoded` gave. The caller is inside `saving_to(folder)`."""
    replaced = replaceable_files(folder, kind)
    for name, content in contents.items():
        write_atomically(folder / name, content)
    for name in set(replaced) - set(contents):
        (folder / name).unlink(missing_ok=True)


def replaceable_files(folder: Path, kind: str) -> list[str]:
    """The files of the result of this kind that a save would replace. Any other is refused."""
    if not (path := folder / MANIFEST).exists():
        return []
    manifest = read_manifest(path, FORMAT_VERSION, FIX_TO_SAVE)
    match manifest:
        case {"result": {"kind": str(found)}} if found != kind:
            raise StorageError(f"{path} holds a {found}, not a {kind}. Choose another folder.")
    return [*_checked_files(manifest, path, FIX_TO_SAVE), MANIFEST]


def _checked_files(manifest: dict[str, Any], path: Path, fix: str) -> list[str]:
    try:
        return files_named(manifest, _kinds)
    except UnknownKind as error:
        raise StorageError(
            f"{path} holds a {error}, which is unknown here. For a SYNC result, import sync_comm "
            f"first. Any other is from a later release, or the file is damaged. {fix}"
        ) from error
    except Mismatch as error:
        raise StorageError(f"{path} is damaged: {error}. {fix}") from error


def _read_whole(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """A save may remove the files that were about to be read. Its own are then read instead."""
    path, failed_at, fix = folder / MANIFEST, None, "Copy a result's folder whole."
    while True:
        manifest = read_manifest(path, FORMAT_VERSION, FIX_TO_LOAD)
        names = _checked_files(manifest, path, FIX_TO_LOAD)
        try:
            return manifest["result"], {name: verified(folder / name, fix) for name in names}
        except StorageError:
            # Only a second failure with no save since the first shows damage.
            if (stamp := (_version_of(path), names)) == failed_at:
                raise
            failed_at = stamp


def _version_of(path: Path) -> tuple[int, int] | None:
    """Changes when the file is replaced, even by the same bytes."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _encode(value: Any, name: str, files: dict[str, bytes]) -> dict[str, Any]:
    """A field as JSON, with its bulk added to `files`."""
    if isinstance(value, Savable):
        names = [field.name for field in fields(value)]  # type: ignore[arg-type]
        parts = {part: _encode(getattr(value, part), f"{name}.{part}", files) for part in names}
        return {"kind": value.kind, "fields": parts}
    if isinstance(value, dict) and any(isinstance(each, Savable) for each in value.values()):
        # Files are numbered, as a key may be any text.
        keys = enumerate(value)
        return {"results": {key: _encode(value[key], f"{name}.{n}", files) for n, key in keys}}
    if isinstance(value, NamedTable):
        return {"stimuli": _encode(value.table, name, files), "name": value.name}
    if isinstance(value, pd.DataFrame):
        form, content = "parquet", value.to_parquet(index=False)
    elif isinstance(value, Tensor):
        form, content = "safetensors", safetensors.torch.save({"values": value.contiguous()})
    else:
        return {"tuple" if isinstance(value, tuple) else "value": value}
    file = f"{name}.{digest(content)}.{form}"
    files[file] = content
    return {form: file}


def _decode(node: dict[str, Any], files: dict[str, bytes]) -> Any:
    match node:
        case {"kind": kind, "fields": parts}:
            return _kinds[kind](**{name: _decode(part, files) for name, part in parts.items()})
        case {"results": results}:
            return {key: _decode(result, files) for key, result in results.items()}
        case {"stimuli": table, "name": name}:
            return NamedTable.kind._from_table(_decode(table, files), name)
        case {"parquet": file}:
            return pd.read_parquet(io.BytesIO(files[file]))
        case {"safetensors": file}:
            return safetensors.torch.load(files[file])["values"]
        case {"tuple": values}:
            return tuple(values)
    return node["value"]
