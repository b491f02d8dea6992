"""`Agreement`: the result of `rater_agreement`, in a table, a sentence and a figure."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import Result


@dataclass(frozen=True, eq=False, repr=False)
class Agreement(Result, kind="agreement"):
    """How far raters agree with one another, and scorers with the raters' majority.

    Attributes:
        table: A row per `comparison`, of two "raters" or of a "scorer" with the majority: `name`,
            `against`, the `n` distinct replies that both rated and their `n_groups`, `accuracy`
            (`accuracy_low`, `accuracy_high`) and Cohen's `kappa` (`low`, `high`). Kappa is NaN if
            both give one answer throughout. Its interval is NaN if the resamples do not vary.
        fleiss_kappa: Over the replies that every rater rated. `None` under three raters, and NaN
            where it is undefined.
        ratings: The rows of `replies` that were rated, repeats included, with `sheet_id`,
            `rater_<name>`, `majority` (NaN for a tie) and `scorer_<name>`.
    """

    table: pd.DataFrame
    fleiss_kappa: float | None
    ratings: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        """The result in one sentence."""
        n_raters = len(self.provenance["raters"])
        pairs = self.table[self.table["comparison"] == "raters"].to_dict("records")
        clauses = [f"the two raters {_agree(pairs[0], 'agree')}"] if n_raters == 2 else []
        if self.fleiss_kappa is not None:
            clauses.append(self._among_raters(self.fleiss_kappa))
        against = "the rater" if n_raters == 1 else "their majority"
        for row in self.table[self.table["comparison"] == "scorer"].to_dict("records"):
            clause = f"{row['name']!r} {_agree(row, f'agrees with {against}')}"
            if row["kappa"] < 0 and not row["high"] >= 0:
                clause += ", which is worse than chance, so check that yes means a score of 1"
            clauses.append(clause)
        sentence = "; ".join(clauses)
        return f"{sentence[0].upper()}{sentence[1:]}."

    def plot(self) -> Figure:
        """Each comparison's kappa, with its interval."""
        labels = self.table["name"] + " and " + self.table["against"]
        labels = labels.where(self.table["kappa"].notna(), labels + " (undefined)")
        rows = self.table.assign(label=labels, value=self.table["kappa"])
        panel = plots.Panel(
            axis="Cohen's kappa",
            rows=rows[["label", "value", "low", "high"]],
            scale="number",
            reference=0.0,
        )
        return plots.forest_figure([panel], **self._heading())

    def _notes(self) -> list[str]:
        asked = [f"Asked: {question}"] if (question := self.provenance["question"]) else []
        return [self.verdict, *asked]

    def _title(self) -> str:
        return f"Agreement on {self.ratings['sheet_id'].nunique()} rated replies"

    def _among_raters(self, kappa: float) -> str:
        columns = [f"rater_{name}" for name in self.provenance["raters"]]
        n = self.ratings.dropna(subset=columns)["sheet_id"].nunique()
        if math.isnan(kappa):
            reason = "they gave one answer throughout" if n else "no reply was rated by all"
            return f"Fleiss' kappa of the {len(columns)} raters is undefined, as {reason}"
        return f"the {len(columns)} raters agree at Fleiss' kappa {kappa:.2f} on {n} replies"


def _agree(row: dict[Any, Any], verb: str) -> str:
    if not row["n"]:
        return "cannot be compared on any reply, so kappa is undefined"
    if math.isnan(row["kappa"]):
        kappa = "kappa is undefined, as both gave one answer throughout"
    elif math.isnan(row["low"]):
        kappa = f"Cohen's kappa {row['kappa']:.2f}, with no interval, as the resamples do not vary"
    else:
        kappa = (
            f"Cohen's kappa {row['kappa']:.2f}, 95% interval {row['low']:.2f} to {row['high']:.2f}"
        )
    return f"{verb} on {round(row['accuracy'] * row['n'])} of {row['n']} replies ({kappa})"
