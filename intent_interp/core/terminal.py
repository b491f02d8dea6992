"""What the two commands share: options, error reports, and writing a result out."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any
from uuid import uuid4

import typer

from intent_interp.core import files
from intent_interp.core.errors import IntentInterpError
from intent_interp.core.storage import (
    MANIFEST,
    Savable,
    encoded,
    replace_result,
    replaceable_files,
    saving_to,
)

EARLIER = "earlier"

Device = Annotated[str | None, typer.Option(help="cuda, mps or cpu.")]
RunFolder = Annotated[
    Path | None, typer.Option(help="Save work here as it is done, and carry on from it.")
]
Dtype = Annotated[str | None, typer.Option(help="float32, bfloat16 or float16.")]


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Our own errors say all there is to say, so they need no traceback."""
    try:
        yield
    except (IntentInterpError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from error


def require_savable(folder: Path, kind: str | None = None) -> None:
    """Find out before the long run, not after it, that a result of `kind` can be saved here."""
    if kind is not None:
        replaceable_files(folder.expanduser(), kind)
        if (earlier := folder.expanduser() / EARLIER).exists():
            files.require_writable(earlier)
    files.require_writable(folder)


def report(result: Any, folder: Path, package: str) -> None:
    """Print the verdict, and save the result with its interactive figure."""

    def write_figure(path: Path) -> None:
        files.write_atomically(path, result.plot().to_html(include_plotlyjs=True).encode())

    typer.echo(result.verdict)
    if next_step := getattr(result, "next_step", None):
        typer.echo(f"Next: {next_step}")
    page = save_with_page(result, folder, "figure.html", write_figure)
    typer.echo(f"Figure: {page}\nResult: {package}.load({str(page.parent)!r})")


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
