"""`Audit`: every claim with its outcome, and the report."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.analyses.auditing.chain import Link, chain
from intent_interp.analyses.auditing.paper import departures
from intent_interp.analyses.lens import LogitLens
from intent_interp.analyses.localization import Localization
from intent_interp.core import (
    NOT_RUN,
    OUTCOMES,
    Claim,
    Result,
    StorageError,
    display,
    write_atomically,
)
from intent_interp.plots.report import render
from intent_interp.study import Finding

# Longer tables would swell the page. The saved result has them.
MAX_REPORTED_ROWS = 500
READING = [
    "Held: the data support the claim. Failed: they speak against it. Inconclusive: neither.",
    "Intervals are 95% and treat a group of stimuli as the unit. Each claim is tested at 0.05, "
    "with no correction across claims.",
    "A third of the groups fit the direction, and up to half choose the setting. The controls "
    "share the rest.",
    "A scorer can be wrong. Read some replies before you publish a rate.",
]
CREDIT = [
    "The experiments follow Kwon, They Infer What You Meant: Models Represent Communicative "
    "Intent More Reliably Than They Act On It, arXiv:2607.03598."
]


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result, kind="audit"):
    """The chain and its controls.

    Attributes:
        localization: The probe, the directions and the steering.
        lens: The logit lens on the held-out prompts.
        findings: Each control that ran, by name.
        skipped: A row per control that did not: its `name`, its `claim` and the `reason`.
        timing: A row per step: its estimated `minutes`, and the `minutes_taken`.
    """

    localization: Localization
    lens: LogitLens
    findings: dict[str, Finding]
    skipped: pd.DataFrame
    timing: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def table(self) -> pd.DataFrame:
        """A row per claim: `name`, `claim`, `outcome`, `verdict` and any `next_step`."""
        columns = ["name", "claim", "outcome", "verdict", "next_step"]
        return pd.DataFrame(
            [[getattr(own, name) for name in columns] for own in self._claims()], columns=columns
        )

    @property
    def verdict(self) -> str:
        names = self.table.groupby("outcome")["name"].agg(", ".join).str.lower()
        return " ".join(f"{own.capitalize()}: {names[own]}." for own in OUTCOMES if own in names)

    def plot(self) -> Figure:
        """The depth figure, with the logit lens where there are openers."""
        return self.localization.plot(lens=None if self.lens.masses is None else self.lens)

    def write_report(self, path: str | os.PathLike[str]) -> Path:
        """One HTML file with every claim and its evidence. It needs no network."""
        notes = {"How to read this": READING}
        if is_paper := self.provenance["preset"] == "paper":
            notes["What still differs from the paper"] = departures(self.provenance)
        page = render(
            self._title(),
            self._claims(),
            notes=notes | {"Credit": CREDIT},
            provenance=self.provenance,
            with_tables=partial(_reported, is_paper=is_paper),
        )
        file = Path(path).expanduser()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, page.encode())
        except OSError as error:
            raise StorageError(f"Cannot write the report {file}: {error.strerror}.") from error
        return file

    def _title(self) -> str:
        return f"Audit of {display.title(self.provenance, 'stimuli')}"

    def _body(self) -> str:
        return display.text_table(self.table.drop(columns="outcome").fillna(""))

    def _claims(self) -> list[Claim]:
        rows = self.skipped.itertuples(index=False)
        skipped = [Link(name, claim, NOT_RUN, f"Not run: {why}.") for name, claim, why in rows]
        return [*chain(self.localization, self.lens), *self.findings.values(), *skipped]


def _reported(tables: dict[str, pd.DataFrame], *, is_paper: bool) -> dict[str, pd.DataFrame]:
    """A claim's first table is its summary, and is shown however long."""
    shown = {
        caption: table.copy()
        for place, (caption, table) in enumerate(tables.items())
        if place == 0 or len(table) <= MAX_REPORTED_ROWS
    }
    for table in shown.values():
        if is_paper and "layer" in table:  # The paper counts layers from 1.
            table.insert(list(table).index("layer") + 1, "paper_layer", table["layer"] + 1)
    return shown
