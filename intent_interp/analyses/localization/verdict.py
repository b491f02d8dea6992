"""One sentence on what the held-out prompts showed."""

import math

import pandas as pd

from intent_interp.analyses.probing import Probe
from intent_interp.core import display, percent, stats
from intent_interp.study import (
    CEILING,
    GAIN,
    INCOHERENT,
    NEGLIGIBLE,
    Effect,
    Measure,
    Setting,
    row_of,
    rows_of,
    signs_oppose,
)


def decide(
    table: pd.DataFrame,
    replies: pd.DataFrame,
    selected: Setting | None,
    random_scores: list[float],
    probe: Probe,
    measure: Measure,
    mode: str,
) -> tuple[str, str]:
    """The outcome and its sentence. `table` summarizes `replies`, which are the held-out ones."""
    beats_opposite = (
        selected is None or not signs_oppose(mode) or _beats_opposite(replies, selected, measure)
    )
    outcome, opening, evidence = _steering_outcome(table, selected, beats_opposite, random_scores)
    how = "" if mode == "add" else f"with mode={mode!r}, "
    sentence = f"{opening}: {measure.by}{how}{evidence}"
    if not probe.beats_bag_of_words:
        sentence += (
            f"; the probe ({probe.table['accuracy'].max():.0%} at best) does not beat "
            f"bag of words ({probe.bag_of_words:.0%})"
        )
    return outcome, sentence + "."


def _steering_outcome(
    table: pd.DataFrame, selected: Setting | None, beats_opposite: bool, random_scores: list[float]
) -> tuple[str, str, str]:
    baseline = table[table["alpha"] == 0].iloc[0]
    unsteered = f"{percent(baseline['score'])} on {baseline['n']} held-out prompts"
    doubt = f"no usable setting raised the score during selection (unsteered, {unsteered})"
    if selected is not None:
        row = row_of(table, selected)
        effect = _effect(row, baseline)
        if Effect.in_row(row, *GAIN).is_ahead:
            if objection := _objection(row, beats_opposite, random_scores):
                return "inconclusive", "Inconclusive", f"{effect}, but {objection}"
            control = f", more than any of {len(random_scores)} random directions"
            return "steers", "Steers", f"{effect}{control if random_scores else ''}"
        doubt = f"{effect}, which is not a significant gain"
    if baseline["score"] >= CEILING - stats.TIE:
        return "ceiling", "Already at ceiling", f"unsteered, the model scores {unsteered}"
    sound = table[(table["alpha"] != 0) & (table["flag"] != INCOHERENT)]
    if sound.empty:
        return "inconclusive", "Inconclusive", "no setting kept 90% of the replies coherent"
    # A claim about every setting holds only if it holds for each, so it needs no correction.
    if (bound := sound["gain_high"].max()) <= NEGLIGIBLE:
        evidence = (
            f"from {unsteered}, steering gains no more than that at any of the {len(sound)} "
            "coherent settings tested"
        )
        return "no effect", f"No effect above {max(math.ceil(100 * bound), 0)} points", evidence
    return "inconclusive", "Inconclusive", doubt


def _effect(row: pd.Series, baseline: pd.Series) -> str:
    gain, low, high = (display.points(row[name]) for name in ("gain", "gain_low", "gain_high"))
    return (
        f"layer {row['layer']} at alpha {row['alpha']:g} takes the score from "
        f"{percent(baseline['score'])} to {percent(row['score'])} on {row['n']} held-out prompts "
        f"({gain} points, 95% interval {low} to {high}, {display.p_value(row['p_value'])})"
    )


def _beats_opposite(replies: pd.DataFrame, selected: Setting, measure: Measure) -> bool:
    """By a test: a push that merely disrupts the model would beat its opposite half the time."""
    return measure.effect(rows_of(replies, selected), rows_of(replies, selected.opposite)).is_ahead


def _objection(row: pd.Series, beats_opposite: bool, random_scores: list[float]) -> str | None:
    if row["flag"] == INCOHERENT:
        return f"only {row['coherent']:.0%} of its replies are coherent"
    if not beats_opposite:
        return "it does not significantly beat the opposite sign"
    if matched := sum(score >= row["score"] - stats.TIE for score in random_scores):
        return f"{matched} of {len(random_scores)} random directions do as well"
    return None
