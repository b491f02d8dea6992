"""Scores a set of steering settings, and marks those that cannot be trusted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from intent_interp.core import display, stats
from intent_interp.runtime import Condition
from intent_interp.study.claims import is_coherent, stacked
from intent_interp.study.effects import SMALLEST, Effect, score_estimate, weights
from intent_interp.study.measures.measure import Measure
from intent_interp.study.prompt_sets import PromptSet

INCOHERENT = "incoherent"
UNSPECIFIC = "opposite sign does as well"
GAIN = ("gain", "gain_low", "gain_high", "p_value")


class Setting(NamedTuple):
    layer: int
    alpha: float

    @property
    def opposite(self) -> "Setting":
        return Setting(self.layer, -self.alpha)


UNSTEERED = Setting(0, 0.0)
Scores = dict[Setting, pd.DataFrame]


def scores_by_setting(
    measure: Measure,
    condition_for: Callable[[Setting], Condition],
    prompts: PromptSet,
    settings: Sequence[Setting],
    description: str,
) -> Scores:
    conditions = [condition_for(setting) if setting.alpha else () for setting in settings]
    return dict(zip(settings, measure.scores(prompts, conditions, description), strict=True))


def replies_table(scores: Scores, layers: Iterable[int] = ()) -> pd.DataFrame:
    """A row per setting and prompt. `UNSTEERED` stands at every layer, as alpha 0."""
    steered = {setting: frame for setting, frame in scores.items() if setting.alpha}
    layers = {*layers, *(setting.layer for setting in steered)}
    found = steered | {Setting(layer, 0.0): scores[UNSTEERED] for layer in layers}
    table = stacked({tuple(key): found[key] for key in sorted(found)}, "layer", "alpha")
    return table[["prompt", *table.columns.drop("prompt")]].astype({"alpha": float})


def settings_table(replies: pd.DataFrame, measure: Measure, mode: str = "add") -> pd.DataFrame:
    """`replies` holds the same prompts, in the same order, for every setting and for alpha 0."""
    baseline = replies[replies["alpha"] == 0]
    baseline = baseline[baseline["layer"] == baseline["layer"].iloc[0]]
    rows = [
        {"layer": layer, "alpha": alpha, **_estimates(frame, baseline if alpha else None, measure)}
        for (layer, alpha), frame in replies.groupby(["layer", "alpha"])
    ]
    table = pd.DataFrame(rows)
    is_sound = is_coherent(table["coherent"], baseline["coherent"].mean())
    faults = [~is_sound, _is_unspecific(table) & signs_oppose(mode)]
    flags = np.select(faults, [INCOHERENT, UNSPECIFIC], default="")
    return table.assign(usable=flags == "", flag=flags)


def naming_layers(table: pd.DataFrame, together: Sequence[int]) -> pd.DataFrame:
    """With all the `layers` of a push that its `layer` stands for."""
    return table.assign(layers=display.layers(together)) if len(together) > 1 else table


def conditions_table(replies: Mapping[str, pd.DataFrame], measure: Measure) -> pd.DataFrame:
    """A row per named condition. The first is the baseline."""
    baseline = next(iter(replies.values()))
    return pd.DataFrame(
        {"condition": name, **_estimates(frame, None if frame is baseline else baseline, measure)}
        for name, frame in replies.items()
    )


def signs_oppose(mode: str) -> bool:
    """Clamps or caps at opposite values may both push one way."""
    return mode not in ("clamp", "cap")


def best_setting(table: pd.DataFrame) -> Setting | None:
    """The usable setting that gains most. Ties go to the smaller dose, then the earlier layer."""
    if "gain" not in table:
        return None
    gaining = table[table["usable"] & (table["gain"] > stats.TIE)]
    layers, alphas = gaining["layer"], gaining["alpha"]
    best = min(
        zip(-gaining["score"].round(9), alphas.abs(), layers, alphas, strict=True), default=None
    )
    return best and Setting(*best[2:])


def rows_of(table: pd.DataFrame, setting: Setting) -> pd.DataFrame:
    return table[(table["layer"] == setting.layer) & (table["alpha"] == setting.alpha)]


def stays_coherent(setting: Setting, scores: Scores) -> bool:
    return bool(is_coherent(*(scores[each]["coherent"].mean() for each in (setting, UNSTEERED))))


def wrong_way(steered: pd.DataFrame, baseline: pd.DataFrame) -> float:
    """The share of the prompts scored both ways whose score falls, by enough to matter."""
    fall = pd.Series(baseline["score"].to_numpy() - steered["score"].to_numpy())
    return float(((fall >= SMALLEST) * weights(steered))[fall.notna()].mean())


def _estimates(
    frame: pd.DataFrame, baseline: pd.DataFrame | None, measure: Measure
) -> dict[str, Any]:
    """One condition's rates, and its gain over the baseline on the same prompts."""
    groups, found = frame["unit"].to_numpy(), dict[str, Any](n=len(frame))
    if "score" in frame:
        gain = Effect(0.0, 0.0, 0.0, 1.0) if baseline is None else measure.effect(frame, baseline)
        found["n"] = int(frame["score"].count())
        found |= zip(["score", "low", "high"], score_estimate(frame), strict=True)
        found |= zip(GAIN, gain, strict=True)
        found["wrong_way"] = 0.0 if baseline is None else wrong_way(frame, baseline)
    coherent = stats.rate(frame["coherent"].to_numpy(), groups)
    found |= zip(["coherent", "coherent_low", "coherent_high"], coherent, strict=True)
    shares = [*measure.faults, "is_cut"]
    return found | {
        name.removeprefix("is_"): frame[name].mean() for name in shares if name in frame
    }


def _is_unspecific(table: pd.DataFrame) -> pd.Series:
    """A negative dose is expected to do worse than its opposite, so it counts only if it gains."""
    if "score" not in table:
        return pd.Series(False, index=table.index)
    mirrored = table.assign(alpha=-table["alpha"])
    opposite = table[["layer", "alpha"]].merge(mirrored, how="left")["score"]
    claims_effect = (table["alpha"] > 0) | (table["gain"] > stats.TIE)
    return claims_effect & (opposite >= table["score"] - stats.TIE)
