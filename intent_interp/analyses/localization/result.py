"""`Localization`: everything that `localize` found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.lens import LogitLens, mass_curves
from intent_interp.analyses.localization.depth import DepthCurve
from intent_interp.analyses.localization.layer_gains import curve_of
from intent_interp.analyses.probing import Probe
from intent_interp.analyses.side_effects import SideEffects
from intent_interp.analyses.sweeps import Sweep
from intent_interp.core import InputError, Result, checks, display
from intent_interp.study import (
    GAIN,
    Curve,
    Effect,
    Setting,
    first_layer,
    measure_in,
    rows_of,
    score_estimate,
)
from intent_interp.vectors import LEARNED, Direction


@dataclass(frozen=True, eq=False, repr=False)
class Localization(Result, kind="localization"):
    """Where a concept is represented, where it steers, and whether the effect is real.

    Attributes:
        verdict: The finding in one sentence.
        outcome: "steers", "ceiling", "no effect" or "inconclusive".
        next_step: What would settle an inconclusive outcome, or else `None`.
        layer: The layer that was tested, or `None` if no coherent setting gained. For a vector
            learned at several it is their list, and the tables go by the first.
        alpha: Its dose.
        effect: The tested setting's gain, its 95% interval and its p-value.
        direction: Fitted on a third of the groups, unless it was given.
        probe: Cross-validated on all the stimuli.
        curve: The effect at every layer, at equal disturbance. A learned vector has none.
        steering_onset: The first layer with 90% of that curve's peak, if the curve rises.
        lag_interval: A 95% interval for `lag`, in layers.
        side_effects: Those of the tested setting.
        table: Scores as in `Sweep.table`, with each setting's `role`: "baseline", "tested", its
            "opposite", a "rival" from the search, or the "check" at another layer, on fewer
            prompts. `p_corrected` is for the settings tried on the same prompts.
        replies: The replies behind it, as in `Sweep.replies`.
        lengths: The `score` of each `condition`, and the share `cut`, at `n_tokens`. `prompts` is
            "test", or "sample" for the few that ran on to the cap.
        search: The ladder of doses.
        selection_replies: The later rounds, from which the setting was chosen.
        random_replies: If there was a gain, replies with a random `direction` for each group.
        shuffled_replies: Likewise with a vector learned from shuffled pairs.
    """

    subject = "Localization"

    verdict: str
    outcome: str
    layer: int | list[int] | None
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
    next_step: str | None = None
    effect: tuple[float, ...] | None = None
    curve: DepthCurve | None = None
    side_effects: SideEffects | None = None
    lengths: pd.DataFrame | None = None
    shuffled_replies: pd.DataFrame | None = None

    @property
    def together(self) -> list[int]:
        """The layers of a learned vector, which act as one. Empty for any other direction."""
        return self.provenance["layers"] if self.direction.method == LEARNED else []

    @property
    def lag(self) -> int | None:
        """The steering onset minus the probe's, in layers, where it could have had either sign."""
        if self.lag_interval is None or self.steering_onset is None or self.probe.onset is None:
            return None
        return self.steering_onset - self.probe.onset

    def plot(self, kind: str = "depth", *, lens: LogitLens | None = None) -> Figure:
        """The "depth" figure, the "probe" alone, the search as "dose" or "heatmap", or the score
        against reply "length".

        A `lens` with token sets adds their mass to the depth figure.
        """
        checks.choice(kind, "kind", ["depth", "probe", "dose", "heatmap", "length"])
        if kind == "length":
            return self._length_figure()
        if kind != "depth":
            return self.probe.plot() if kind == "probe" else self.search.plot(kind)
        layer, shuffled = first_layer(self), self.shuffled_replies
        return plots.depth_figure(
            self.probe.table,
            by_depth(self),
            self.replies,
            chance=self.probe.chance,
            bag_of_words=self.probe.bag_of_words,
            toward=str(self.provenance.get("toward", self.direction.toward)),
            probe_onset=self.probe.onset,
            steering_onset=self.steering_onset,
            lag_interval=self.lag_interval,
            selected=None if layer is None or self.alpha is None else (layer, self.alpha),
            together=self.together,
            shuffled=None if shuffled is None else random_scores(shuffled),
            random=None if self.random_replies is None else random_scores(self.random_replies),
            slopes=self.curve.slopes if self.curve else None,
            lens=None if lens is None else mass_curves(lens, self.provenance["model"]),
            measure=measure_in(self.provenance).label,
            title=self._title(),
            subtitle=self.verdict,
        )

    def _length_figure(self) -> Figure:
        if self.lengths is None:
            raise InputError("This result has no scores by length, which need generated replies.")
        rows = self.lengths.rename(columns={"n_tokens": "x", "score": "value"})
        rows["dashed"] = rows["prompts"] == "sample"
        if rows["x"].max() == rows.loc[~rows["dashed"], "x"].max():
            rows = rows[~rows["dashed"]].copy()  # The sample ran no further than the test.
        rows["series"] = rows["condition"] + ", " + rows["n"].astype(str) + " prompts"
        rows["series"] += np.where(rows["dashed"], " run on", "")
        panel = plots.Panel(measure_in(self.provenance).label, rows, "share")
        subtitle = (
            f"The verdict rests on replies of up to {self.provenance['max_new_tokens']} tokens."
        )
        is_steered = rows.groupby("series")["condition"].first() == "steered"
        colours = {str(name): 0 if it else plots.theme.CONTROL for name, it in is_steered.items()}
        return plots.curves_figure(
            [panel], x="tokens", title=self._title(), subtitle=subtitle, colours=colours
        )

    def _notes(self) -> list[str]:
        lag = "No lag: it needs the probe and steering each to rise, over the same layers."
        if self.together:
            lag = "No lag: almost any layer can be trained to steer, wherever the concept is held."
        if self.lag_interval is not None:
            lag = "Lag: {} layers (95% interval {} to {}).".format(self.lag, *self.lag_interval)
        return [*display.with_next_step(self.verdict, self.next_step), lag]

    def _body(self) -> str:
        hidden = [
            "low",
            "high",
            "p_value",
            "p_corrected",
            "coherent_low",
            "coherent_high",
            "usable",
        ]
        is_repeat = (self.table["alpha"] == 0) & self.table["alpha"].duplicated()
        return display.table(self.table[~is_repeat].drop(columns=hidden))


def random_scores(replies: pd.DataFrame) -> pd.DataFrame:
    """One row, for all the random directions together."""
    estimate = dict(zip(["score", "low", "high"], score_estimate(replies), strict=True))
    return replies[["layer", "alpha"]].head(1).assign(**estimate)


def by_depth(result: Localization) -> pd.DataFrame:
    """The settings that can be compared across layers."""
    return result.table.query("role != 'rival'") if "role" in result.table else result.table


def toward_a_lag(found: Localization) -> str:
    """The next step, where a claim about its lag is open."""
    if found.together:
        return "Run localize with a fitted method=."
    if found.outcome != "steers":
        return "Only a direction that steers has a lag. Settle that first."
    if found.provenance.get("budget") != "full":
        return "Run localize with budget='full', which checks more layers on more prompts."
    return (
        "Run localize on more groups of stimuli. If either curve is flat, there is no lag to find."
    )


def steering_curve(result: Localization) -> Curve:
    """Results of the first release have no `curve`, but one dose a layer on the same prompts."""
    if result.curve is not None:
        return curve_of(result.curve.items)
    table, replies = result.table, result.replies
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
