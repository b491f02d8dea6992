"""What the two commands share: options, error reports, and writing a result out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from intent_interp.core import display, files
from intent_interp.core.errors import IntentInterpError
from intent_interp.core.out_folder import save_with_page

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


def report(result: Any, folder: Path, package: str) -> None:
    """Print the verdict, and save the result with its interactive figure."""

    def write_figure(path: Path) -> None:
        files.write_atomically(path, result.plot().to_html(include_plotlyjs=True).encode())

    for line in display.with_next_step(result.verdict, getattr(result, "next_step", None)):
        typer.echo(line)
    page = save_with_page(result, folder, "figure.html", write_figure)
    typer.echo(f"Figure: {page}\nResult: {package}.load({str(page.parent)!r})")
