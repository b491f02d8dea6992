"""`attribute`: each head's and MLP's direct share of a logit difference or of a projection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float, Int
from plotly.graph_objects import Figure
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp import plots
from intent_interp.core import InputError, ModelError, Result, checks, stats
from intent_interp.runtime import (
    AnyModel,
    Part,
    Place,
    Row,
    Runtime,
    logit_axes,
    places_written,
    running,
    runtime_of,
    shared_opening,
    shares_along,
)
from intent_interp.stimuli import Stimuli
from intent_interp.study import Answers, PromptSet, as_answers
from intent_interp.vectors import steering_edit, warn_if_foreign

# Prompts at a time: each has a row of logits, and every layer's states.
CHUNK = 64
# By dtype, how far the shares may miss the whole, as a share of their summed sizes.
TOLERANCES = {torch.bfloat16: 0.02, torch.float16: 0.005}
EXACT_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(Result, kind="attribution"):
    """What each part writes straight to the output, with every norm's scale held as it was.

    Attributes:
        table: A row per `layer`, `component` and `head`, with its mean `value` (`low`, `high`).
            The values sum to `total`. A component is a "head", an "mlp", the "embedding", a "bias",
            the "attention" of a layer with no heads or, in half precision, "rounding".
        values: The same, for each `prompt` by its number.
        total: The mean logit difference or projection, as the model computes it.
    """

    subject = "Direct attribution"

    table: pd.DataFrame
    values: pd.DataFrame
    total: float
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        sums = self.table.groupby("component")["value"].sum()
        heads, mlps = sums.reindex(["head", "attention"]).sum(), sums.get("mlp", 0.0)
        cells = self._cells()
        top = cells.iloc[cells["effect"].abs().argmax()]
        decimals = plots.decimals_for([self.total, top["effect"]])
        total, attention, mlp, rest, largest = (
            f"{value:+z.{decimals}f}"
            for value in (self.total, heads, mlps, self.total - heads - mlps, top["effect"])
        )
        return (
            f"Of a mean {self.provenance['quantity']} of {total}, attention writes {attention}, "
            f"MLPs {mlp}, and the embedding and biases {rest}. The largest share is at layer "
            f"{top['layer']}, {top['name']}: {largest}."
        )

    def plot(self) -> Figure:
        measure = f"Direct share of the {self.provenance['quantity']}"
        return plots.layer_grid(
            self._cells(),
            x="Head",
            measure=measure,
            scale="number",
            is_tokens=False,
            **self._heading(),
        )

    def _cells(self) -> pd.DataFrame:
        cells = self.table[self.table["component"].isin(["head", "attention", "mlp"])]
        others = cells["component"].map({"attention": "attention", "mlp": "MLP"})
        ticks = others.fillna(cells["head"].astype(str))
        order = sorted(
            set(ticks), key=lambda tick: (not tick.isdigit(), tick == "MLP", len(tick), tick)
        )
        return cells.rename(columns={"value": "effect"}).assign(
            column=ticks.map(order.index), tick=ticks, name=others.fillna("head " + ticks)
        )


def attribute(
    model: AnyModel,
    prompts: Any,
    *,
    answers: Any = None,
    direction: Any = None,
    layer: int = -1,
    groups: Any = None,
    chat: bool | None = None,
    batch_size: int | None = None,
) -> Attribution:
    """Split a logit difference, or a projection, at the last prompt token among all that wrote it.

    Args:
        prompts: Strings or conversations; or `Stimuli`, which bring their groups.
        answers: A `(wanted, unwanted)` pair of texts for each prompt. Answers of several tokens
            are read at the first token in which they differ.
        direction: In place of answers, a `Direction` or a bare vector. The output of block `layer`
            is projected on its unit vector.
        groups: For each prompt, its group of near copies.
        chat: As for `collect`, as is `batch_size`.
    """
    runtime, name = runtime_of(model), prompts.name if isinstance(prompts, Stimuli) else None
    prompts, backend = PromptSet.of(prompts, groups), runtime.backend
    last = checks.block(layer, backend.n_layers)
    if (answers is None) == (direction is None):
        raise InputError("Give either answers= or direction=.")
    if direction is None:
        if last != backend.n_layers - 1:
            raise InputError("Logits are read after the last layer. layer= is for direction=.")
        rows, aims = _at_first_difference(runtime, prompts, answers, chat)
    else:
        rows = prompts.rows(runtime.encoder, chat)
        aims = _unit(runtime, direction, last).expand(len(rows), -1)
    quantity = "logit difference" if direction is None else "projection"
    chat = runtime.encoder.uses_chat(chat)
    with running(
        "attribute", runtime, stimuli=name, quantity=quantity, chat=chat, layer=last
    ) as record:
        chunks = [
            _shares(runtime, rows[n : n + CHUNK], aims[n : n + CHUNK], last, batch_size)
            for n in range(0, len(rows), CHUNK)
        ]
    shares = {part: torch.cat([own[part] for own in chunks]).double().numpy() for part in chunks[0]}
    shares = {part: own for part, own in shares.items() if own.any() or part.component != "bias"}
    parts = pd.DataFrame(list(shares)).astype({"layer": "Int64", "head": "Int64"})
    units = pd.DataFrame({"prompt": range(len(rows)), "unit": prompts.groups})
    values = parts.merge(units, how="cross")
    values["value"] = [value for own in shares.values() for value in own]
    parts[["value", "low", "high"]] = [
        stats.average(own, units["unit"].to_numpy()) for own in shares.values()
    ]
    return Attribution(parts, values, float(parts["value"].sum()), record)


def _at_first_difference(
    runtime: Runtime, prompts: PromptSet, answers: Any, chat: bool | None
) -> tuple[list[Row], Int[Tensor, "row 2"]]:
    """Each prompt with what its two answers open with, and the two tokens that come next."""
    measure = Answers(runtime=runtime, answers=as_answers(answers, len(prompts)), chat=chat)
    rows, tokens = [], []
    for [wanted], [unwanted] in measure.rivals(replace(prompts, groups=range(len(prompts)))):
        shared = shared_opening([wanted.reply, unwanted.reply])
        if shared in (wanted.reply, unwanted.reply):
            raise InputError(
                f"One answer to {wanted.name} is the start of the other, so no logit difference "
                "tells them apart. Add the word or the stop that follows the shorter."
            )
        rows.append(replace(wanted, prompt=wanted.prompt + shared, reply=()))
        tokens.append([own.reply[len(shared)] for own in (wanted, unwanted)])
    return rows, torch.tensor(tokens)


def _unit(runtime: Runtime, direction: Any, layer: int) -> Float[Tensor, " d_model"]:
    warn_if_foreign(runtime, direction)
    axis = steering_edit(runtime, direction, layer, 1)
    if axis.site != "resid_post" or not axis.values.any():
        raise InputError("This needs a direction that is not zero, and was read at 'resid_post'.")
    return normalize(axis.values, dim=0)


def _shares(
    runtime: Runtime, rows: Sequence[Row], aims: Tensor, last: int, batch_size: int | None
) -> dict[Part, Tensor]:
    """`aims` has, for each row, either its two tokens or an axis."""
    backend, places = runtime.backend, places_written(runtime.backend, last)
    spans = [range(len(row.prompt) - 1, len(row.prompt)) for row in rows]
    read = runtime.states(rows, places, spans, batch_size=batch_size)
    states = {place: torch.cat([own[place] for own in read]) for place in places}
    final = states[Place("resid_post", last)]
    if aims.is_floating_point():
        shares, whole = shares_along(backend, states, aims), (final * aims).sum(dim=1)
    else:
        axes, bias = logit_axes(backend, final, aims)
        shares = shares_along(backend, states, axes) | {Part(None, "bias"): bias}
        wanted, unwanted = runtime.readout(final).gather(1, aims).T
        whole = wanted - unwanted
    stacked = torch.stack(list(shares.values()))
    missed = whole - stacked.sum(dim=0)
    allowed = TOLERANCES.get(backend.dtype, EXACT_TOLERANCE) * stacked.abs().sum(dim=0)
    if not (missed.abs() <= allowed + stats.TIE).all():
        raise ModelError(
            f"The parts of {backend.name} do not add up to its output: they miss it by up to "
            f"{missed.abs().max():.3g}. It cannot be attributed exactly. Use `patch`."
        )
    return shares | ({Part(None, "rounding"): missed} if backend.dtype in TOLERANCES else {})
