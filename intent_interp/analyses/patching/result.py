"""`Patching`: what `patch` found, in a table, in words and as a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import InputError, Result, checks, display
from intent_interp.study import EFFECT, MIN_TESTABLE_GROUPS, SMALLEST, Effect, measure_in

EXACT = ("exact", "exact_low", "exact_high")
# What each does to the gap.
MODES = {"restore": "restored", "corrupt": "lost"}
MAX_CURVES, MAX_RELAYS = 8, 2


@dataclass(frozen=True, eq=False, repr=False)
class Patching(Result, kind="patching"):
    """The share of the gap between clean and corrupt prompts that each cell carries.

    Attributes:
        table: A row per `layer` and `position` (with its `token`), `head` or `component`. `effect`
            (`low`, `high`) is the share of the gap, and `p_corrected` is corrected for all the
            cells. In an estimate, the largest cells also have `exact` (`exact_low`, `exact_high`).
        pairs: A row per `pair`: its `unit`, its two prompts, and their `clean_score` and
            `corrupt_score`, which are log-odds unless replies were scored.
        replies: A row per cell and pair, with the `change` that the patch made.
    """

    subject = "Patching"

    table: pd.DataFrame
    pairs: pd.DataFrame
    replies: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        if self.provenance["estimate"]:
            found = [self._gap(), self._check(), self._largest()]
        else:
            found = [self._gap(), self._handover() or self._largest(), self._count()]
        return " ".join(f"{each[0].upper()}{each[1:]}." for each in found)

    def plot(self, kind: str = "heatmap") -> Figure:
        """A "heatmap", or "curves" over depth with their intervals, for up to 8 columns."""
        by, cells = self.provenance["by"], self._cells()
        label = f"Share of the gap {MODES[self.provenance['mode']]}"
        label += ", estimated" * self.provenance["estimate"]
        if checks.choice(kind, "kind", ["heatmap", "curves"]) == "heatmap":
            is_tokens = by == "token" and self.provenance["has_one_length"]
            axis = "Part of the prompt" if by == "token" and not is_tokens else by.capitalize()
            return plots.layer_grid(
                cells,
                x=axis,
                measure=label,
                scale="share",
                is_tokens=is_tokens,
                outlined=f"significant, {SMALLEST:.0%} or more",
                **self._heading(),
            )
        if cells["column"].nunique() > MAX_CURVES:
            raise InputError(f"Curves can show {MAX_CURVES} columns at most. Use the heatmap.")
        rows = cells.rename(columns={"layer": "x", "effect": "value", "name": "series"})
        panel = plots.Panel(label, rows, "share", reference=0.0)
        return plots.curves_figure([panel], x="layer", **self._heading())

    def _cells(self) -> pd.DataFrame:
        """With each cell's `column`, `tick` and `name`, and whether it is `significant`."""
        table, by = self.table, self.provenance["by"]
        if by == "token":
            columns, ticks = table["position"], table["token"]
            is_tokens = self.provenance["has_one_length"]
            quoted = ticks.map(lambda own: repr(own.strip(" ") or own))
            names = "token " + columns.astype(str) + " " + quoted if is_tokens else ticks
        elif by == "head":
            columns, ticks = table["head"], table["head"].astype(str)
            names = "head " + ticks
        else:
            columns = (table["component"] == "mlp").astype(int)
            names = ticks = table["component"].replace("mlp", "MLP")
        effects = [Effect(*row) for row in table[list(EFFECT)].to_numpy().tolist()]
        matter = [own.is_significant and abs(own.mean) >= SMALLEST for own in effects]
        return table.assign(column=columns, tick=ticks, name=names, significant=matter)

    def _largest(self) -> str:
        cells, columns = self._cells(), list(EXACT if self.provenance["estimate"] else EFFECT[:3])
        top = cells.iloc[cells[columns[0]].abs().argmax()]
        mean, low, high = top[columns]
        share = plots.with_interval(mean, low, high) if np.isfinite(low) else display.percent(mean)
        broken = f", with {top['coherent']:.0%} coherent" if top.get("coherent", 1) < 1 else ""
        site = f"in {self.provenance['site']} " if self.provenance["site"] else ""
        return (
            f"the largest effect is {site}at layer {top['layer']}, {top['name']}: {share} of the "
            f"gap is {MODES[self.provenance['mode']]}{broken}"
        )

    def _gap(self) -> str:
        measure, pairs = measure_in(self.provenance), display.counted(len(self.pairs), "pair")
        shown = "{:+.2f}".format if measure.is_smooth else display.percent
        clean, corrupt = map(shown, self.pairs[["clean_score", "corrupt_score"]].mean())
        return f"{measure.by}clean prompts give {clean} and corrupt ones {corrupt}, over {pairs}"

    def _check(self) -> str:
        checked = self.table.dropna(subset="exact")
        error = 100 * (checked["exact"] - checked["effect"]).abs().max()
        return (
            f"an estimate by gradients: exact patching of its {len(checked)} largest cells "
            f"differs by up to {error:.0f} points"
        )

    def _count(self) -> str:
        if self.pairs["unit"].nunique() < MIN_TESTABLE_GROUPS:
            return "a cell needs six independent pairs or more to be significant"
        if not np.isfinite(self.table["low"]).all():
            return "the gap itself is not significant, so no share has an interval"
        cells = self._cells()["significant"]
        return (
            f"of {len(cells)} cells, {cells.sum()} are significant and carry {SMALLEST:.0%} or more"
        )

    def _handover(self) -> str | None:
        """Where the first column to carry half of the gap stops doing so, and the last starts."""
        cells = self._cells()
        carrying = cells["column"][cells["effect"] >= 0.5]
        is_stream = (self.provenance["site"] or "resid_post").startswith("resid")
        if self.provenance["by"] != "token" or not is_stream or not len(carrying):
            return None
        verb = "carries" if self.provenance["mode"] == "restore" else "is needed for"
        first, last = carrying.min(), cells["column"].max()
        found, relays, article = [], [], "the " * (not self.provenance["has_one_length"])
        for column, (edge, words) in ({first: (max, "up to")} | {last: (min, "from")}).items():
            own = cells[cells["column"] == column]
            at, *ends = (own["layer"][own[name] >= 0.5].tolist() for name in EFFECT[:3])
            if at:
                name = article + own["name"].iloc[0]
                span = sorted(set(map(edge, ends))) if all(ends) else []
                reach = f" ({span[0]} to {span[1]})" if len(span) == 2 else ""
                found.append(f"{name} {verb} half of the gap {words} layer {edge(at)}{reach}")
        for name, own in cells[cells["effect"] >= 0.5].groupby("name", sort=False):
            if first < own["column"].iloc[0] < last:
                layers = sorted({own["layer"].min(), own["layer"].max()})
                where = "at layer {}" if len(layers) == 1 else "between layers {} and {}"
                relays.append(f"{article}{name!s} does so {where.format(*layers)}")
        is_partial = cells["layer"].nunique() < self.provenance["n_layers"]
        edges = "of the layers tried, " * is_partial + ", and ".join(found)
        return edges + (f". On the way, {' and '.join(relays[:MAX_RELAYS])}" if relays else "")
