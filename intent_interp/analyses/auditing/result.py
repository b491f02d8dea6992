"""`Audit`: every claim with its outcome, and the report."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import display
from intent_interp.analyses.auditing.chain import chain_sections
from intent_interp.analyses.auditing.protocol import departures
from intent_interp.analyses.findings import Finding
from intent_interp.analyses.lens import LogitLens
from intent_interp.analyses.localization import Localization
from intent_interp.errors import StorageError
from intent_interp.files import write_atomically
from intent_interp.report import OUTCOMES, Section, render
from intent_interp.storage import Savable

# Longer tables would swell the page. The saved result has them.
MAX_REPORTED_ROWS = 500
READING = [
    "Held: the data support the claim. Failed: they speak against it. Inconclusive: neither.",
    "Intervals are 95% and treat a group of stimuli as the unit. Each claim is tested at 0.05, "
    "with no correction across claims.",
    "Directions and settings come from a third of the groups. The controls share the rest.",
    "A scorer can be wrong. Read some replies before you publish a rate.",
]
CREDIT = [
    "The experiments follow Kwon, They Infer What You Meant: Models Represent Communicative "
    "Intent More Reliably Than They Act On It, arXiv:2607.03598."
]


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Savable, kind="audit"):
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
        """A row per claim: `name`, `claim`, `outcome` and `verdict`."""
        columns = ["name", "claim", "outcome", "verdict"]
        return pd.DataFrame([vars(own) for own in self._sections(draws=False)], columns=columns)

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
        sections = self._sections(draws=True)
        if self.provenance["preset"] == "paper":
            notes["What still differs from the paper"] = departures(self.provenance)
            sections = [_with_paper_layers(section) for section in sections]
        page = render(
            self._title(), sections, notes=notes | {"Credit": CREDIT}, provenance=self.provenance
        )
        file = Path(path).expanduser()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, page.encode())
        except OSError as error:
            raise StorageError(f"Cannot write the report {file}: {error.strerror}.") from error
        return file

    def __repr__(self) -> str:
        return f"Audit({self.verdict})"

    def _repr_html_(self) -> str:
        return display.card(
            self._title(), body=display.text_table(self.table.drop(columns="outcome"))
        )

    def _title(self) -> str:
        return f"Audit of {display.title(self.provenance, 'stimuli')}"

    def _sections(self, *, draws: bool) -> list[Section]:
        ran = [
            Section(
                name,
                own.claim,
                own.outcome,
                own.verdict,
                own.plot() if draws else None,
                _tables(own),
            )
            for name, own in self.findings.items()
        ]
        skipped = [
            Section(name, claim, "not run", f"Not run: {reason}.", None, {})
            for name, claim, reason in self.skipped.itertuples(index=False)
        ]
        return [*chain_sections(self.localization, self.lens, draws=draws), *ran, *skipped]


def _tables(finding: Finding) -> dict[str, pd.DataFrame]:
    parts = {field.name: getattr(finding, field.name) for field in fields(finding)}
    return {
        name.replace("_", " ").capitalize(): part
        for name, part in parts.items()
        if isinstance(part, pd.DataFrame) and (name == "table" or len(part) <= MAX_REPORTED_ROWS)
    }


def _with_paper_layers(section: Section) -> Section:
    """The paper counts layers from 1."""
    tables = {caption: table.copy() for caption, table in section.tables.items()}
    for table in tables.values():
        if "layer" in table:
            table.insert(list(table).index("layer") + 1, "paper_layer", table["layer"] + 1)
    return replace(section, tables=tables)
