"""`Experiment`: what each of the further experiments returns."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import Claim, display
from sync_comm import plots


@dataclass(frozen=True, eq=False, repr=False)
class Experiment(Claim, kind="sync-experiment"):
    """A claim, tested on conditions that all answer the same scenes.

    Attributes:
        outcome: "held", "failed" (the data speak against the claim) or "inconclusive".
        verdict: The outcome and its evidence, in words.
        next_step: What would settle an inconclusive outcome, or else `None`.
        table: A row per `condition` and `route` ("write", "text" or "reassigned"), with the columns
            of `Evaluation.table`.
        contrasts: The paired `lead` (`low`, `high`) of a `condition` `against` another, with
            `p_value` and `p_holm`.
        details: What else the experiment measures, as its function describes; or `None`.
        answers: Every question, raw reply and answer.
    """

    name: str
    claim: str
    table: pd.DataFrame
    contrasts: pd.DataFrame
    details: pd.DataFrame | None
    answers: pd.DataFrame
    provenance: dict[str, Any]
    _: KW_ONLY
    outcome: str
    verdict: str
    next_step: str | None = None

    def plot(self) -> Figure:
        return plots.experiment_figure(
            self.provenance["experiment"],
            self.table,
            self.contrasts,
            self.details,
            **self._heading(),
        )

    def _title(self) -> str:
        return display.title(self.provenance, self.name)

    def _body(self) -> str:
        tables = [self.table] if self.details is None else [self.table, self.details]
        return "".join(map(display.table, tables))
