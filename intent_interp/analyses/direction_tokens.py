"""`direction_tokens`: the tokens that a direction would promote, were it read out at once."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import Result, checks, display, provenance
from intent_interp.runtime import AnyModel, runtime_of
from intent_interp.vectors import Direction, steering_edit, warn_if_foreign


@dataclass(frozen=True, eq=False, repr=False)
class DirectionTokens(Result, kind="direction-tokens"):
    """`table` has the most promoted tokens, then the most suppressed: `token_id, token, logit`."""

    subject = "A direction's tokens"

    table: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        tokens, count = self.table["token"].map(repr).tolist(), min(len(self.table) // 2, 3)
        return (
            f"At layer {self.provenance['layer']}, the direction most promotes "
            f"{', '.join(tokens[:count])}, and most suppresses {', '.join(tokens[::-1][:count])}."
        )

    def plot(self) -> Figure:
        title = f"A direction's tokens: {display.title(self.provenance, 'a vector')}"
        return plots.token_bars(self.table, title=title, subtitle=self.verdict)


def direction_tokens(
    model: AnyModel, direction: Any, layer: int, *, top: int = 10
) -> DirectionTokens:
    """Read a direction, or a bare vector, through the logit lens.

    A token's `logit` is half the difference between the two signs' readings, which cancels the
    readout's bias, less its mean over the vocabulary, which no probability depends on.
    """
    runtime = runtime_of(model)
    warn_if_foreign(runtime, direction)
    layer = checks.block(layer, runtime.backend.n_layers)
    vector = steering_edit(runtime, direction, layer, 1).values
    toward, away = runtime.readout(torch.stack([vector, -vector]))
    logits = (toward - away) / 2 - (toward - away).mean() / 2
    top = min(checks.integer(top, "top", at_least=1), len(logits) // 2)
    order = logits.argsort(descending=True).tolist()
    ids = order[:top] + order[-top:]
    table = {"token_id": ids, "token": runtime.encoder.pieces(ids), "logit": logits[ids].tolist()}
    stimuli = direction.provenance.get("stimuli") if isinstance(direction, Direction) else None
    record = provenance(runtime.describe(), stimuli=stimuli, layer=layer)
    return DirectionTokens(pd.DataFrame(table), record)
