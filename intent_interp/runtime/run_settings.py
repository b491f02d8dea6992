"""A run folder's `run.json`, which tells its owner what was last run there."""

import json
import warnings
from pathlib import Path
from typing import Any

from intent_interp.core import StorageError, as_json, read_manifest
from intent_interp.runtime.journal import Folder, write_to_run_folder

FORMAT_VERSION = 1
SETTINGS = "run.json"


def note_settings(folder: Folder, settings: dict[str, Any]) -> None:
    """Write them down, and warn of any that differ from those last run."""
    path, settings = Path(folder).expanduser() / SETTINGS, as_json(settings)
    before = _last_settings(path) if path.exists() else settings
    if changes := [
        f"{name} was {before.get(name)!r:.60} and is {settings.get(name)!r:.60}"
        for name in settings | before
        if settings.get(name) != before.get(name)
    ]:
        warnings.warn(
            f"The settings differ from those last run in {path.parent}: {'; '.join(changes)}. "
            "Only work that is the same under both is reused.",
            stacklevel=5,
        )
    record = {"format_version": FORMAT_VERSION, "settings": settings}
    write_to_run_folder(path, json.dumps(record, indent=1).encode())


def _last_settings(path: Path) -> dict[str, Any]:
    fix = "If this is a run folder, delete that file: the saved work does not depend on it."
    if not isinstance(found := read_manifest(path, FORMAT_VERSION, fix).get("settings"), dict):
        raise StorageError(f"{path} is damaged: it has no settings. {fix}")
    return found
