"""The bases of all that a user gets back. They have no fields, so they add none to a saved file."""

from dataclasses import fields
from typing import Any, ClassVar

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import display
from intent_interp.core.storage import Savable

HELD, FAILED, INCONCLUSIVE, NOT_RUN = "held", "failed", "inconclusive", "not run"
OUTCOMES = (HELD, FAILED, INCONCLUSIVE, NOT_RUN)


class Shown:
    """A notebook shows it as a card: a title, lines of text, and a body made by `display`."""

    __slots__ = ()

    def _title(self) -> str:
        return type(self).__name__

    def _notes(self) -> list[str]:
        return []

    def _body(self) -> str:
        return ""

    def _repr_html_(self) -> str:
        return display.card(self._title(), *self._notes(), body=self._body())


class Result(Shown, Savable):
    """A dataclass with a `table`, a `verdict` and a `provenance`, unless it says otherwise.

    `subject` titles a result that is of no named stimuli.
    """

    subject: ClassVar[str] = "prompts"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._notes()[0]})"

    def _title(self: Any) -> str:
        return display.title(self.provenance, self.subject)

    def _notes(self: Any) -> list[str]:
        """The first is its summary."""
        return [self.verdict]

    def _body(self: Any) -> str:
        return display.table(self.table)

    def _heading(self) -> dict[str, Any]:
        """For its figure."""
        return {"title": self._title(), "subtitle": self._notes()[0]}


class Claim(Result):
    """A result that rules on a `claim`, with a short `name`. Its `outcome` is one of `OUTCOMES`.

    An inconclusive one has a `next_step`.
    """

    name: str
    claim: str
    outcome: str
    verdict: str
    next_step: str | None = None

    def plot(self) -> Figure | None:
        return None

    def _title(self) -> str:
        return f"{self.name}: {super()._title()}"

    def _notes(self) -> list[str]:
        return display.with_next_step(display.claimed(self.claim, self.verdict), self.next_step)

    def _evidence(self: Any) -> dict[str, pd.DataFrame]:
        """Its tables, by caption."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name.replace("_", " ").capitalize(): part
            for name, part in parts.items()
            if isinstance(part, pd.DataFrame)
        }
