"""`python -m benchmarks [WORK...]`, with nothing else running."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated

import pandas as pd
import torch
import typer

from benchmarks import decoding, layers, patching, probing, profiling, scale, steering, sync
from benchmarks.models import RANDOM_SHAPES, Models
from intent_interp.core import checks

RACES = {
    "sweep": steering.sweep,
    "reply": steering.reply,
    "margins": layers.margins,
    "heads": layers.heads,
    "collect": probing.collect,
    "probe": probing.probe,
    "dictionary": sync.dictionary,
    "delivery": sync.delivery,
    "patch": patching.heads,
    "localize": steering.localize,
    "long": steering.long_sweep,
}
WORKS = RACES | {"decode": decoding.decode, "profile": profiling.profile, "scale": scale.scale}


def _agreeing(table: pd.DataFrame) -> pd.Series:
    return table["same"] + table.get("tied", 0)


def main(
    works: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(WORKS)}. By default, all up to long.")
    ] = None,
    model: Annotated[
        str, typer.Option(help=f"A Llama-style chat model, or one of {', '.join(RANDOM_SHAPES)}.")
    ] = "HuggingFaceTB/SmolLM2-360M-Instruct",
    long_model: Annotated[
        str, typer.Option(help="The model for long.")
    ] = "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
    dtype: str = "float32",
    out: Path = Path("results/benchmarks"),
) -> None:
    """Print each work's table, and save it as CSV. Fail if a float32 output differs from ours."""
    works = [checks.choice(work, "A work", WORKS) for work in works or RACES]
    load, differing = lru_cache(maxsize=1)(Models.load), []
    out.mkdir(parents=True, exist_ok=True)
    typer.echo(f"{dtype}, {device}, {torch.get_num_threads()} threads")
    for work in works:
        name = {"long": long_model, "patch": patching.MODEL}.get(work, model)
        table = pd.DataFrame(WORKS[work](load(name, device, dtype))).dropna(
            axis="columns", how="all"
        )
        if work in RACES:
            table.insert(2, "times_first", table["seconds"] / table["seconds"].iloc[0])
        table.to_csv(out / f"{work}.csv", index=False)
        typer.echo(f"\n{work}, {name}\n{table.round(3).to_string(index=False, na_rep='')}")
        if dtype == "float32" and "same" in table and _agreeing(table).min() < 1 - 1e-9:
            differing.append(work)
    if differing:
        raise SystemExit(f"A baseline's output differs from ours in: {', '.join(differing)}.")


typer.run(main)
