"""A command's `--out` folder, which keeps the results that it held before."""

import shutil
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

import typer

from intent_interp.core import files
from intent_interp.core.storage import (
    MANIFEST,
    Savable,
    encoded,
    replace_result,
    replaceable_files,
    saving_to,
)

EARLIER = "earlier"


def require_savable(folder: Path, kind: str | None = None) -> None:
    """Find out before the long run, not after it, that a result of `kind` can be saved here."""
    if kind is not None:
        replaceable_files(folder.expanduser(), kind)
        if (earlier := folder.expanduser() / EARLIER).exists():
            files.require_writable(earlier)
    files.require_writable(folder)


def save_with_page(
    result: Savable, folder: Path, page_name: str, write_page: Callable[[Path], object]
) -> Path:
    """Save to `folder`, keeping what it held in `earlier/<number>`. Returns the page's path.

    The new result goes to a subfolder of its own first, and the old one is copied before it is
    replaced. Whatever stops the rest, both are whole on disk.
    """
    folder, contents = folder.expanduser(), encoded(result)
    page, incoming = folder / page_name, folder / f"incoming-{uuid4().hex[:8]}"
    with saving_to(incoming):
        replace_result(incoming, result.kind, contents)
    try:
        with saving_to(folder):
            held = [*replaceable_files(folder, result.kind), page_name]
            if present := [folder / name for name in held if (folder / name).exists()]:
                typer.echo(f"The earlier result is kept in {_keep(present, folder / EARLIER)}")
            # The old page must never stand beside the new result.
            page.unlink(missing_ok=True)
            replace_result(folder, result.kind, contents)
            write_page(page)
    except BaseException:
        typer.echo(f"The new result is kept in {incoming}", err=True)
        raise
    # First, so that a half-removed copy is not taken for a damaged result.
    (incoming / MANIFEST).unlink()
    shutil.rmtree(incoming, ignore_errors=True)
    return page


def _keep(paths: list[Path], archive: Path) -> Path:
    """Copy the files to the next numbered subfolder, which appears whole or not at all."""
    partial = archive / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    for path in paths:
        files.write_atomically(partial / path.name, path.read_bytes())
    numbers = [int(each.name) for each in archive.iterdir() if each.name.isdecimal()]
    return partial.rename(archive / str(max(numbers, default=0) + 1))
