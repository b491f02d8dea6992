"""`python -m benchmarks [WORK...]`, with nothing else running."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import torch
import typer

from benchmarks import probing, profiling, scale, steering, sync
from benchmarks.models import RANDOM_QWEN, Models
from intent_interp.core import checks

RACES = {
    "sweep": steering.sweep,
    "reply": steering.reply,
    "collect": probing.collect,
    "probe": probing.probe,
    "dictionary": sync.dictionary,
    "delivery": sync.delivery,
}
WORKS = RACES | {"profile": profiling.profile, "scale": scale.scale}


def main(
    works: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(WORKS)}. By default, the first six.")
    ] = None,
    model: Annotated[
        str, typer.Option(help=f"A Llama-style chat model, or {RANDOM_QWEN}: no download.")
    ] = "HuggingFaceTB/SmolLM2-360M-Instruct",
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
    dtype: str = "float32",
    out: Path = Path("results/benchmarks"),
) -> None:
    """Print each work's table, and save it as CSV. Fail if a float32 output differs from ours."""
    works = [checks.choice(work, "A work", WORKS) for work in works or RACES]
    models, differing = Models.load(model, device, dtype), []
    out.mkdir(parents=True, exist_ok=True)
    typer.echo(f"{model}, {dtype}, {device}, {torch.get_num_threads()} threads")
    for work in works:
        table = pd.DataFrame(WORKS[work](models)).dropna(axis="columns", how="all")
        if work in RACES:
            table.insert(2, "times_first", table["seconds"] / table["seconds"].iloc[0])
        table.to_csv(out / f"{work}.csv", index=False)
        typer.echo(f"\n{work}\n{table.round(3).to_string(index=False, na_rep='')}")
        if dtype == "float32" and "same" in table and table["same"].min() < 1:
            differing.append(work)
    if differing:
        raise SystemExit(f"A baseline's output differs from ours in: {', '.join(differing)}.")


typer.run(main)
