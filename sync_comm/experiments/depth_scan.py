"""`scan_depths`: success with complete facts, over a grid of depths and strengths."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import Result, checks
from intent_interp.runtime import Folder, key_of
from sync_comm import plots
from sync_comm.criteria import LEAST_VALIDITY, USABLE
from sync_comm.experiments.answering import answer
from sync_comm.experiments.messages import complete_messages
from sync_comm.experiments.scenes import as_scenes
from sync_comm.experiments.scores import summary
from sync_comm.experiments.verdict import cannot_read, why_unreadable
from sync_comm.receiving.binding import BindingProbe
from sync_comm.receiving.check import recorded_check
from sync_comm.receiving.receiver import Receiver
from sync_comm.receiving.routes import layer_by_depth
from sync_comm.tasks import Scene


@dataclass(frozen=True, eq=False, repr=False)
class DepthScan(Result, kind="sync-depth-scan"):
    """Success at each depth and strength.

    Attributes:
        table: A row per `depth` and `gamma`, with the columns of `Evaluation.table`.
        text: The text route's success, low and high.
        answers: Every answer. `depth` and `gamma` are NaN for text.
    """

    subject = "Writing depth"

    table: pd.DataFrame
    text: tuple[float, float, float]
    answers: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def best(self) -> tuple[float, float] | None:
        """The `(depth, gamma)` with the most success at 90% validity. Confirm it on other scenes.

        Ties go to the strength nearest 1, then to the earlier depth.
        """
        row = self._best_row()
        return None if row is None else (float(row["depth"]), float(row["gamma"]))

    @property
    def verdict(self) -> str:
        row, text = self._best_row(), f"{self.text[0]:.0%} of {self.table['n'].iloc[0]} scenes"
        if cannot_read(max(self.text[0], 0 if row is None else row["success"])):
            return f"{why_unreadable(False, self.text[2]).capitalize()}, which succeeds in {text}."
        if row is None:
            return f"No write succeeds with 90% valid answers; text succeeds in {text}."
        return (
            f"The best write is at depth {row['depth']:g} with γ = {row['gamma']:g}, and succeeds "
            f"in {row['success']:.0%}; text succeeds in {text}."
        )

    def plot(self, kind: str = "depth", *, probe: BindingProbe | None = None) -> Figure:
        """Success by "depth" at the best strength, beside any `probe`; or the whole "heatmap"."""
        title, best = self._title(), self.best
        if checks.choice(kind, "kind", ["depth", "heatmap"]) == "heatmap":
            return plots.depth_by_strength(
                self.table, selected=best, title=title, subtitle=self.verdict
            )
        gamma = best[1] if best else min(self.table["gamma"], key=lambda each: abs(each - 1))
        return plots.success_by_depth(
            self.table[self.table["gamma"] == gamma],
            None if probe is None else probe.table,
            text=self.text,
            threshold=USABLE,
            selected=best[0] if best else None,
            title=title,
            subtitle=self.verdict,
        )

    def _best_row(self) -> pd.Series | None:
        table = self.table[(self.table["validity"] >= LEAST_VALIDITY) & (self.table["success"] > 0)]
        order = np.lexsort([table["depth"], abs(table["gamma"] - 1), -table["success"].round(9)])
        return table.iloc[order[0]] if len(order) else None


def scan_depths(
    receiver: Receiver,
    scenes: Iterable[Scene],
    *,
    depths: float | Iterable[float] = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8),
    gammas: float | Iterable[float] = (0.5, 1.0, 2.0),
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> DepthScan:
    """Write the complete facts at each depth and strength, in the receiver's layout.

    Args:
        run_folder: As for `evaluate`, as is `cluster`.
    """
    routes, scenes = checks.instance(receiver, Receiver, "receiver")._routes, as_scenes(scenes)
    channel, write = routes.channel, receiver._write
    layer_of = layer_by_depth(depths, channel)
    strengths = sorted({checks.number(gamma, "gamma") for gamma in checks.listed(gammas, "gammas")})
    messages = complete_messages(scenes, receiver.inventory)
    grid = {"scenes": key_of(scenes), "depths": list(layer_of), "gammas": strengths}
    with routes.running(
        "scan_depths",
        run_folder=run_folder,
        cluster=cluster,
        inputs=grid,
        slot_per=receiver.slot_per,
    ) as record:
        routes.store.directions(list(layer_of.values()))
        check = recorded_check(routes, replace(write.at(min(layer_of.values())), gamma=1.0))
        text = answer(channel, scenes, routes.text(messages), "Words as text")
        frames, rows = [text.assign(depth=np.nan, gamma=np.nan)], []
        for (depth, layer), gamma in product(layer_of.items(), strengths):
            written = routes.write(messages, replace(write.at(layer), gamma=gamma))
            found = answer(channel, scenes, written, f"Depth {depth:g}, γ = {gamma:g}")
            frames.append(found.assign(depth=depth, gamma=gamma))
            rows.append({"depth": depth, "layer": layer, "gamma": gamma, **summary(found)})
    reference = summary(text)
    return DepthScan(
        table=pd.DataFrame(rows),
        text=(reference["success"], reference["low"], reference["high"]),
        answers=pd.concat(frames, ignore_index=True),
        provenance={**record, "check": check},
    )
