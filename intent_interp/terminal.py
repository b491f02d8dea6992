"""What the two commands share: options, error reports, and writing a result out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from intent_interp import files
from intent_interp.errors import IntentInterpError
from intent_interp.storage import replaceable_files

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


def require_writable(folder: Path, kind: str | None = None) -> None:
    """Find out before the long run, not after it, that a result of `kind` can be saved here."""
    if kind is not None:
        replaceable_files(folder.expanduser(), kind)
    files.require_writable(folder)


def report(result: Any, folder: Path, package: str) -> None:
    """Print the verdict, and save the result with its interactive figure."""
    typer.echo(result.verdict)
    folder = result.save(folder)
    files.write_atomically(
        folder / "figure.html", result.plot().to_html(include_plotlyjs=True).encode()
    )
    typer.echo(f"Figure: {folder / 'figure.html'}\nResult: {package}.load({str(folder)!r})")
