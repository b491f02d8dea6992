"""The `intent-interp` command."""

import pkgutil
import sys
from pathlib import Path
from typing import Annotated

import typer

import intent_interp as ii
from intent_interp import checks
from intent_interp.analyses.localization.experiment import BUDGETS, target
from intent_interp.scoring import Scorer
from intent_interp.terminal import (
    Device,
    Dtype,
    RunFolder,
    new_app,
    report,
    reporting_errors,
    require_writable,
)

app = new_app()


@app.callback()
def main() -> None:
    """Find where a language model represents a concept, and where it can be steered."""


@app.command()
def localize(
    model: Annotated[str, typer.Option(help="A hub name or a folder.")],
    stimuli: Annotated[
        str, typer.Option(help="A built-in set, or a CSV or JSONL file.")
    ] = "recognize-evaluate",
    out: Annotated[Path, typer.Option(help="The folder for the result and its figure.")] = Path(
        "results"
    ),
    toward: Annotated[str | None, typer.Option(help="The label to steer toward.")] = None,
    scorer: Annotated[
        str | None, typer.Option(help="A name in intent_interp.scoring, or module:function.")
    ] = None,
    layer: Annotated[
        list[int] | None, typer.Option(help="A layer to steer at; repeatable.")
    ] = None,
    alpha: Annotated[list[float] | None, typer.Option(help="A dose to try; repeatable.")] = None,
    budget: Annotated[str, typer.Option(help="quick or full.")] = "quick",
    max_new_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 40,
    device: Device = None,
    dtype: Dtype = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    run_folder: RunFolder = None,
) -> None:
    """Probe and steer at each depth, print the verdict, and save the result and its figure."""
    with reporting_errors():
        checks.choice(budget, "--budget", BUDGETS)
        loaded = ii.load_stimuli(stimuli)
        label, judge = target(loaded, toward, None if scorer is None else _import_scorer(scorer))
        require_writable(out, ii.Localization.kind)
        result = ii.localize(
            ii.load_model(model, device=device, dtype=dtype),
            loaded,
            toward=label,
            scorer=judge,
            layers=layer or None,
            alphas=alpha or None,
            budget=budget,
            max_new_tokens=max_new_tokens,
            seed=seed,
            run_folder=run_folder,
        )
        report(result, out, "intent_interp")


def _import_scorer(name: str) -> Scorer:
    sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name if ":" in name else f"intent_interp.scoring:{name}")
    except (ImportError, AttributeError, ValueError) as error:
        raise ii.InputError(
            f"Cannot find the scorer {name!r}: {error}. Give a name in intent_interp.scoring, "
            "or module:function for a module in this folder."
        ) from error
