"""The claims that `localize` itself tests, each with its outcome."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.analyses.lens import LogitLens
from intent_interp.analyses.localization import Localization
from intent_interp.analyses.localization.result import toward_a_lag
from intent_interp.core import FAILED, HELD, INCONCLUSIVE, Claim, display, stats
from intent_interp.study import (
    CEILING,
    HARDER_PROMPTS,
    NEGLIGIBLE,
    Ruling,
    Setting,
    first_layer,
    left_open,
    rows_of,
    ruling,
)


@dataclass(frozen=True, eq=False, repr=False)
class Link(Claim):
    """A claim whose evidence lies in another result, or which was not put to the test."""

    name: str
    claim: str
    outcome: str
    verdict: str
    next_step: str | None = None
    draw: Callable[[], Figure] | None = None
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def plot(self) -> Figure | None:
        return self.draw and self.draw()

    def _evidence(self) -> dict[str, pd.DataFrame]:
        return dict(self.tables)


def chain(found: Localization, lens: LogitLens) -> list[Link]:
    """Represented, not acted on, recoverable, and in that order of depth."""
    probe, drawn_lens = found.probe, None if lens.masses is None else lens
    represented = ruling(
        holds=probe.beats_bag_of_words,
        fails=probe.peak["p_corrected"] >= stats.SIGNIFICANCE
        and probe.table["high"].max() <= probe.chance + NEGLIGIBLE,
        evidence=probe.verdict[0].lower() + probe.verdict[1:-1],
        next_step="Add groups of stimuli, with words that do not give the label away.",
    )
    baseline = found.table.query("alpha == 0").iloc[0]
    missed = ruling(
        holds=baseline["high"] < CEILING,
        fails=found.outcome == "ceiling",
        evidence=(
            f"unsteered, the model scores {display.percent(baseline['score'])} "
            f"({baseline['low']:.0%} to {baseline['high']:.0%}) on {baseline['n']} held-out "
            f"prompts; {CEILING:.0%} counts as the ceiling"
        ),
        next_step=f"Add groups of prompts. {HARDER_PROMPTS}",
    )
    unsteered = rows_of(found.replies, Setting(int(baseline["layer"]), 0))
    selected = found.replies[
        (found.replies["layer"] == first_layer(found)) & (found.replies["alpha"] == found.alpha)
    ]
    return [
        Link(
            "Probe",
            "The concept is represented, beyond the words used.",
            **represented,
            draw=probe.plot,
            tables={"Accuracy by layer": probe.table},
        ),
        Link(
            "Default replies",
            "Unsteered, the model often does not act on it.",
            **missed,
            tables={"Unsteered replies": unsteered.drop(columns=["layer", "alpha"])},
        ),
        Link(
            "Steering",
            "Steering brings out the behaviour.",
            {"steers": HELD, "no effect": FAILED}.get(found.outcome, INCONCLUSIVE),
            found.verdict,
            HARDER_PROMPTS if found.outcome == "ceiling" else found.next_step,
            partial(found.plot, lens=drawn_lens),
            {"Held-out scores": found.table, "Replies at the selected setting": selected},
        ),
        Link(
            "Lag",
            "It is represented at earlier layers than those where it steers.",
            **_lag(found),
            draw=lens.plot if drawn_lens else None,
            tables={"Logit lens": lens.table},
        ),
    ]


def _lag(found: Localization) -> Ruling:
    if found.together:
        return left_open("a learned vector says nothing of depth", toward_a_lag(found))
    if found.lag_interval is None:
        lack = "a lag needs the probe and steering each to rise, over the same layers"
        return left_open(lack, toward_a_lag(found))
    low, high = found.lag_interval
    evidence = (
        f"the probe sets in at layer {found.probe.onset} and steering at {found.steering_onset}, "
        f"a lag of {found.lag:+} layers ({low:+} to {high:+})"
    )
    return ruling(holds=low > 0, fails=high <= 0, evidence=evidence, next_step=toward_a_lag(found))
