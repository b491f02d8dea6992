"""`Localization`: everything that `localize` found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.lens import LogitLens, mass_curves
from intent_interp.analyses.probing import Probe
from intent_interp.analyses.sweeps import Sweep
from intent_interp.core import Result, checks, display
from intent_interp.study import GAIN, Curve, Effect, Setting, measure_in, rows_of
from intent_interp.vectors import Direction


@dataclass(frozen=True, eq=False, repr=False)
class Localization(Result, kind="localization"):
    """Where a concept is represented, where it steers, and whether the effect is real.

    Attributes:
        verdict: The finding in one sentence.
        outcome: "steers", "ceiling", "no effect" or "inconclusive".
        layer: The layer selected for the primary test, or `None` if no usable setting gained.
        alpha: Its dose.
        direction: Fitted on the selection third, unless it was given.
        probe: Cross-validated on all the stimuli.
        steering_onset: The first layer with 90% of the peak gain, if that peak is significant.
        lag_interval: A 95% interval for `lag`, in layers.
        table: The held-out prompts' scores, as in `Sweep.table`: at each layer, its dose, the
            opposite and the baseline. `p_corrected` is for having steered at every layer.
        replies: The held-out replies, as in `Sweep.replies`.
        search: The doses tried on the selection prompts.
        selection_replies: The finalists' replies, from which the setting was selected.
        random_replies: With the full budget, replies under each random `direction`.
    """

    subject = "Localization"

    verdict: str
    outcome: str
    layer: int | None
    alpha: float | None
    direction: Direction
    probe: Probe
    steering_onset: int | None
    lag_interval: tuple[int, int] | None
    table: pd.DataFrame
    replies: pd.DataFrame
    search: Sweep
    selection_replies: pd.DataFrame
    random_replies: pd.DataFrame | None
    provenance: dict[str, Any]

    @property
    def lag(self) -> int | None:
        """The steering onset minus the probe's, in layers; `None` unless both exist."""
        if self.steering_onset is None or self.probe.onset is None:
            return None
        return self.steering_onset - self.probe.onset

    def plot(self, kind: str = "depth", *, lens: LogitLens | None = None) -> Figure:
        """The "depth" figure, the "probe" alone, or the dose search as "dose" or "heatmap".

        A `lens` with token sets adds their mass to the depth figure.
        """
        checks.choice(kind, "kind", ["depth", "probe", "dose", "heatmap"])
        if kind != "depth":
            return self.probe.plot() if kind == "probe" else self.search.plot(kind)
        return plots.depth_figure(
            self.probe.table,
            self.table,
            self.replies,
            chance=self.probe.chance,
            bag_of_words=self.probe.bag_of_words,
            toward=str(self.direction.toward),
            probe_onset=self.probe.onset,
            steering_onset=self.steering_onset,
            lag_interval=self.lag_interval,
            selected=None if self.layer is None or self.alpha is None else (self.layer, self.alpha),
            random=None if self.random_replies is None else random_scores(self.random_replies),
            lens=None if lens is None else mass_curves(lens, self.provenance["model"]),
            measure=measure_in(self.provenance).label,
            title=self._title(),
            subtitle=self.verdict,
        )

    def _notes(self) -> list[str]:
        lag = "No lag: it needs both a probe onset and a steering onset."
        if self.lag_interval is not None:
            lag = "Lag: {} layers (95% interval {} to {}).".format(self.lag, *self.lag_interval)
        return [self.verdict, lag]

    def _body(self) -> str:
        columns = ["layer", "alpha", "score", "gain", "gain_low", "gain_high", "coherent", "flag"]
        return display.table(self.table.query("alpha != 0")[columns])


def random_scores(replies: pd.DataFrame) -> pd.DataFrame:
    return replies.groupby(["direction", "layer", "alpha"])["score"].mean().reset_index()


def steering_curve(table: pd.DataFrame, replies: pd.DataFrame) -> Curve:
    """The gain at each layer's dose, from the held-out replies and their summary."""
    rows = table.query("alpha > 0")
    doses = list(map(Setting, rows["layer"], rows["alpha"]))
    baseline = rows_of(replies, Setting(doses[0].layer, 0))
    scores = np.stack([rows_of(replies, dose)["score"].to_numpy() for dose in doses])
    gains, groups = scores - baseline["score"].to_numpy(), baseline["unit"].to_numpy()
    return Curve(
        layers=[dose.layer for dose in doses],
        gains=gains,
        groups=groups,
        is_significant=np.array(
            [Effect.in_row(row, *GAIN[:3], "p_corrected").is_ahead for _, row in rows.iterrows()]
        ),
        eligible=rows["usable"].to_numpy(),
    )
