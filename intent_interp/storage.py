"""Saves results as a folder of JSON, Parquet and safetensors files, and reopens them.

`result.json` holds the format version and every plain field, and names the file of each table and
tensor. A file's name carries a hash of its bytes, and `result.json` is replaced last and in one
step, so an interrupted save leaves the earlier result whole and a damaged file is noticed.
"""

import io
import json
import os
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import safetensors.torch
from torch import Tensor

from intent_interp.errors import StorageError
from intent_interp.files import as_json, digest, read_manifest, verified, write_atomically
from intent_interp.stimuli import Stimuli

FORMAT_VERSION = 1
MANIFEST = "result.json"

_kinds: dict[str, type["Savable"]] = {}


class Savable:
    """A dataclass that can be saved. `kind` names it in saved files, so it must never change."""

    kind: ClassVar[str]

    def __init_subclass__(cls, *, kind: str) -> None:
        cls.kind = kind
        _kinds[kind] = cls

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write to the folder `path`, replacing a result of the same kind. `load` reopens it."""
        folder, files = Path(path).expanduser(), dict[str, bytes]()
        result = _encode(self, self.kind, files)
        manifest = {"format_version": FORMAT_VERSION, "files": list(files), "result": result}
        replaced = replaceable_files(folder, self.kind)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                write_atomically(folder / name, content)
            write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1).encode())
            for old in folder.iterdir():
                if old.name in replaced and old.name not in files:
                    old.unlink()
        except OSError as error:
            raise StorageError(f"Cannot save to the folder {folder}: {error}") from error
        return folder


def load(path: str | os.PathLike[str]) -> Any:
    """Reopen a saved result, direction or set of activations. No model is needed."""
    folder = Path(path).expanduser()
    if folder.name == MANIFEST:
        folder = folder.parent
    manifest = read_manifest(folder / MANIFEST, FORMAT_VERSION, "Restore it from a copy.")
    try:
        return _decode(manifest["result"], folder)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise StorageError(f"{folder / MANIFEST} is damaged: {error!r}") from error


def provenance(source: dict[str, Any], /, **settings: Any) -> dict[str, Any]:
    """What a result came from, the settings that made it, and the library versions, as JSON."""
    libraries = ("intent-interp", "torch", "transformers", "transformer-lens", "scikit-learn")
    record = {**source, **settings, "versions": {name: version(name) for name in libraries}}
    return as_json(record)


def replaceable_files(folder: Path, kind: str) -> list[str]:
    """The files of the result of this kind that a save would replace. Any other is refused."""
    if not (folder / MANIFEST).exists():
        return []
    manifest = read_manifest(folder / MANIFEST, FORMAT_VERSION, "Restore it from a copy.")
    if (found := manifest["result"]["kind"]) != kind:
        raise StorageError(f"{folder} holds a {found}, not a {kind}. Choose another folder.")
    return manifest["files"]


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
    if isinstance(value, Stimuli):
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


def _decode(node: dict[str, Any], folder: Path) -> Any:
    match node:
        case {"kind": kind, "fields": parts}:
            if kind not in _kinds:
                raise StorageError(
                    f"{folder} holds a {kind!r}, which is unknown here. "
                    "For a SYNC result, import sync_comm first."
                )
            return _kinds[kind](**{name: _decode(part, folder) for name, part in parts.items()})
        case {"results": results}:
            return {key: _decode(result, folder) for key, result in results.items()}
        case {"stimuli": table, "name": name}:
            columns = {f"{key}s": values for key, values in _decode(table, folder).items()}
            return Stimuli(**columns, name=name)
        case {"parquet": file}:
            return pd.read_parquet(io.BytesIO(_part(folder, file)))
        case {"safetensors": file}:
            return safetensors.torch.load(_part(folder, file))["values"]
        case {"tuple": values}:
            return tuple(values)
    return node["value"]


def _part(folder: Path, name: str) -> bytes:
    return verified(folder / Path(name).name, "Copy a result's folder whole.")
