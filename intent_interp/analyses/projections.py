"""Texts coloured token by token: by `project_tokens`, or by a fitted probe."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from plotly.graph_objects import Figure
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp import plots
from intent_interp.core import InputError, Result, checks, display, provenance
from intent_interp.runtime import AnyModel, Place, Runtime, as_prompts, runtime_of
from intent_interp.stimuli import Stimuli
from intent_interp.vectors import Direction, steering_edit, warn_if_foreign

MAX_TOKENS = 5_000


@dataclass(frozen=True, eq=False, repr=False)
class TokenProjections(Result, kind="token-projections"):
    """Texts whose tokens are coloured by a direction.

    Attributes:
        table: A row per `text` (its number) and `position`: the `token`, its `projection` on the
            unit direction, its `cosine` with it, and `relative`, the projection less the median of
            all tokens. That leaves out each text's first, whose norm is huge, and is what is drawn.
    """

    subject = "Tokens"

    table: pd.DataFrame
    provenance: dict[str, Any]

    def plot(self) -> Figure:
        return plots.coloured_tokens(self.table, **self._heading())

    def __repr__(self) -> str:
        return f"TokenProjections({len(self.table)} tokens at layer {self.provenance['layer']})"

    def _body(self) -> str:
        return _shaded(self.table, plots.strengths(self.table["relative"]), "projection")

    def _notes(self) -> list[str]:
        toward = self.provenance["toward"]
        aim = "along the direction" if toward is None else f"toward {toward}"
        return [
            f"At layer {self.provenance['layer']}, blue tokens lie further {aim} than the median "
            "token, and orange ones less far."
        ]


@dataclass(frozen=True, eq=False, repr=False)
class TokenProbabilities(Result, kind="token-probabilities"):
    """Texts whose tokens are coloured by a probe.

    Attributes:
        table: A row per `text` (its number) and `position`: the `token`, whether it is
            `in_response`, and the `probability` of the label.
    """

    subject = "Tokens"

    table: pd.DataFrame
    provenance: dict[str, Any]

    def plot(self) -> Figure:
        return plots.coloured_tokens(self.table, value="probability", **self._heading())

    def _body(self) -> str:
        return _shaded(self.table, 2 * self.table["probability"] - 1, "probability")

    def _notes(self) -> list[str]:
        return [
            f"At layer {self.provenance['layer']}, the probe reads blue tokens as "
            f"{self.provenance['toward']}, and orange ones as not."
        ]


def project_tokens(
    model: AnyModel,
    prompts: Any,
    direction: Any,
    layer: int,
    *,
    chat: bool | None = None,
    batch_size: int | None = None,
) -> TokenProjections:
    """Project every token of each prompt on a direction, under any active edits.

    Args:
        prompts: Strings or conversations; or `Stimuli`, whose responses are read too. Up to 5,000
            tokens in all.
        direction: A `Direction`, or a bare `d_model` vector.
        chat: As for `collect`, as is `batch_size`.
    """
    runtime = runtime_of(model)
    warn_if_foreign(runtime, direction)
    block = checks.block(layer, runtime.backend.n_layers)
    axis = steering_edit(runtime, direction, block, 1)
    if not axis.values.any():
        raise InputError("A zero vector has no direction to project on.")
    table, states = token_states(runtime, prompts, Place(axis.site, block), chat, batch_size)
    unit = normalize(axis.values.double(), dim=0)
    table = table.assign(
        projection=(states @ unit).numpy(), cosine=(normalize(states, dim=1) @ unit).numpy()
    )
    later = table["projection"].where(table["position"] > 0)
    toward = direction.toward if isinstance(direction, Direction) else None
    record = provenance(runtime.describe(), layer=block, site=axis.site, toward=toward)
    return TokenProjections(table.assign(relative=later - later.median()), record)


def token_states(
    runtime: Runtime, prompts: Any, place: Place, chat: bool | None, batch_size: int | None = None
) -> tuple[pd.DataFrame, Float[Tensor, "token d_model"]]:
    given = prompts if isinstance(prompts, Stimuli) else None
    prompts, _ = as_prompts(given.prompts if given else prompts)
    rows = runtime.encoder.rows(prompts, given.responses if given else None, chat=chat)
    if (count := sum(len(row.tokens) for row in rows)) > MAX_TOKENS:
        raise InputError(f"These are {count:,} tokens, and the limit is {MAX_TOKENS:,}.")
    tokens = [
        (number, position, token, position >= len(row.prompt))
        for number, row in enumerate(rows)
        for position, token in enumerate(runtime.encoder.pieces(row.tokens))
    ]
    states = torch.cat([own[place] for own in runtime.states(rows, [place], batch_size=batch_size)])
    return pd.DataFrame(
        tokens, columns=["text", "position", "token", "in_response"]
    ), states.double()


def _shaded(table: pd.DataFrame, strengths: pd.Series, value: str) -> str:
    return "".join(
        display.shaded_tokens(*(own[column].tolist() for column in ("token", "strength", value)))
        for _, own in table.assign(strength=strengths).groupby("text")
    )
