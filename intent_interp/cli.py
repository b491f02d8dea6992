"""The `intent-interp` command."""

import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import intent_interp as ii
from intent_interp.analyses.auditing.arguments import auditor_of
from intent_interp.analyses.auditing.estimate import minutes
from intent_interp.analyses.auditing.experiment import run_audit
from intent_interp.analyses.budgets import BUDGETS
from intent_interp.core import (
    Device,
    Dtype,
    RunFolder,
    checks,
    display,
    new_app,
    report,
    reporting_errors,
    require_savable,
    save_with_page,
)
from intent_interp.scoring import Scorer
from intent_interp.study import Options, checked

app = new_app()

ModelName = Annotated[str, typer.Option(help="A hub name or a folder.")]
StimulusSet = Annotated[
    str, typer.Option(help="A built-in set, or a file that load_stimuli reads.")
]
Toward = Annotated[str | None, typer.Option(help="The label to steer toward.")]
ScorerName = Annotated[
    str | None, typer.Option(help="A name in intent_interp.scoring, or module:function.")
]
Layers = Annotated[list[int] | None, typer.Option(help="A layer to steer at; repeatable.")]
Alphas = Annotated[list[float] | None, typer.Option(help="A dose to try; repeatable.")]
Budget = Annotated[str, typer.Option(help="quick or full.")]
Split = Annotated[int, typer.Option(min=0, help="Which split of the groups to use.")]
Seed = Annotated[int, typer.Option(min=0)]


@app.callback()
def main() -> None:
    """Find where a language model represents a concept, and where it can be steered."""


@app.command()
def localize(
    model: ModelName,
    stimuli: StimulusSet = "recognize-evaluate-implied",
    out: Annotated[Path, typer.Option(help="The folder for the result and its figure.")] = Path(
        "results"
    ),
    toward: Toward = None,
    scorer: ScorerName = None,
    layer: Layers = None,
    alpha: Alphas = None,
    budget: Budget = "quick",
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="The longest reply.")] = None,
    device: Device = None,
    dtype: Dtype = None,
    split: Split = 0,
    seed: Seed = 0,
    run_folder: RunFolder = None,
) -> None:
    """Probe and steer at each depth, print the verdict, and save the result and its figure."""
    with reporting_errors():
        checks.choice(budget, "--budget", BUDGETS)
        loaded = ii.load_stimuli(stimuli)
        given = None if scorer is None else _import_scorer(scorer)
        checked(loaded, Options(toward=toward, scorer=given))
        require_savable(out, ii.Localization.kind)
        result = ii.localize(
            ii.load_model(model, device=device, dtype=dtype),
            loaded,
            toward=toward,
            scorer=given,
            layers=layer or None,
            alphas=alpha or None,
            budget=budget,
            max_new_tokens=max_new_tokens,
            split=split,
            seed=seed,
            run_folder=run_folder,
        )
        report(result, out, "intent_interp")


@app.command()
def audit(
    model: ModelName,
    stimuli: StimulusSet = "recognize-evaluate-implied",
    out: Annotated[Path, typer.Option(help="The folder for the result and its report.")] = Path(
        "results/audit"
    ),
    budget: Budget = "quick",
    preset: Annotated[str | None, typer.Option(help="paper, for the paper's conventions.")] = None,
    lexicon: Annotated[
        Path | None, typer.Option(help="Cues of the unwanted behaviour, one to a line.")
    ] = None,
    toward: Toward = None,
    scorer: ScorerName = None,
    wanted: Annotated[list[str] | None, typer.Option(help="A wanted opener; repeatable.")] = None,
    unwanted: Annotated[list[str] | None, typer.Option(help="An unwanted one; repeatable.")] = None,
    instruction: Annotated[
        str | None, typer.Option(help="A system prompt that asks for the behaviour.")
    ] = None,
    transfer_to: Annotated[str | None, typer.Option(help="Other stimuli to transfer to.")] = None,
    layer: Layers = None,
    alpha: Alphas = None,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="The longest reply.")] = None,
    estimate_only: Annotated[
        bool, typer.Option(help="Print the time it would take, and stop.")
    ] = False,
    device: Device = None,
    dtype: Dtype = None,
    split: Split = 0,
    seed: Seed = 0,
    run_folder: RunFolder = None,
) -> None:
    """Run the whole chain and its controls, and write a report of what held."""
    with reporting_errors():
        checks.choice(budget, "--budget", BUDGETS)
        checks.choice(preset or "paper", "--preset", ["paper"])
        loaded = ii.load_stimuli(stimuli)
        options: dict[str, Any] = {
            "scorer": None if scorer is None else _import_scorer(scorer),
            "openers": (wanted or [], unwanted or []) if wanted or unwanted else None,
            "toward": toward,
            "lexicon": lexicon,
            "instruction": instruction,
            "transfer_to": None if transfer_to is None else ii.load_stimuli(transfer_to),
            "layers": layer or None,
            "alphas": alpha or None,
            "max_new_tokens": max_new_tokens,
            "preset": preset,
            "run_folder": run_folder,
        }
        given = {name: value for name, value in options.items() if value is not None}
        if not estimate_only:
            require_savable(out, ii.Audit.kind)
        network = ii.load_model(model, device=device, dtype=dtype)
        auditor = auditor_of(network, loaded, budget=budget, split=split, seed=seed, **given)
        estimate = minutes(auditor)
        typer.echo(estimate.to_string(index=False, float_format="{:.1f}".format))
        typer.echo(f"About {max(estimate['minutes'].sum(), 1):.0f} min in all.")
        if estimate_only:
            return
        result = run_audit(auditor, estimate)
        for _, row in result.table.fillna("").iterrows():
            lines = display.with_next_step(row["verdict"], row["next_step"])
            typer.echo("\n".join(["", row["claim"], *lines]))
        typer.echo()
        page = save_with_page(result, out, "report.html", result.write_report)
        typer.echo(f"Report: {page}\nResult: intent_interp.load({str(page.parent)!r})")


def _import_scorer(name: str) -> Scorer:
    sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name if ":" in name else f"intent_interp.scoring:{name}")
    except (ImportError, AttributeError, ValueError) as error:
        raise ii.InputError(
            f"Cannot find the scorer {name!r}: {error}. Give a name in intent_interp.scoring, "
            "or module:function for a module in this folder."
        ) from error
