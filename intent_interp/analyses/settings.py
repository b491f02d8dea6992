"""Summarizes scored replies as a row per setting, and marks the settings that cannot be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from intent_interp import stats
from intent_interp.analyses.leads import Lead, lead
from intent_interp.analyses.trials import Setting

MIN_COHERENT = 0.9
INCOHERENT = "incoherent"
UNSPECIFIC = "opposite sign does as well"


def settings_table(replies: pd.DataFrame, *, signs_oppose: bool = True) -> pd.DataFrame:
    """`replies` holds the same prompts, in the same order, for every setting and for alpha 0."""
    baseline = replies[replies["alpha"] == 0]
    baseline = baseline[baseline["layer"] == baseline["layer"].iloc[0]]
    rows = [
        {"layer": layer, "alpha": alpha, **estimates(frame, baseline, is_baseline=not alpha)}
        for (layer, alpha), frame in replies.groupby(["layer", "alpha"])
    ]
    table = pd.DataFrame(rows)
    is_incoherent = table["coherent"] < MIN_COHERENT - stats.TIE
    flags = np.select(
        [is_incoherent, _is_unspecific(table) & signs_oppose], [INCOHERENT, UNSPECIFIC], default=""
    )
    return table.assign(usable=flags == "", flag=flags)


def best_setting(table: pd.DataFrame) -> Setting | None:
    """The usable setting that gains most. Ties go to the smaller dose, then the earlier layer."""
    if "gain" not in table:
        return None
    gaining = table[table["usable"] & (table["gain"] > stats.TIE)]
    return next(iter(ranked(gaining)), None)


def ranked(table: pd.DataFrame) -> list[Setting]:
    keys = zip(
        -table["score"].round(9), table["alpha"].abs(), table["layer"], table["alpha"], strict=True
    )
    return [Setting(layer, alpha) for _, _, layer, alpha in sorted(keys)]


def row_of(table: pd.DataFrame, setting: Setting) -> pd.Series:
    return rows_of(table, setting).iloc[0]


def rows_of(table: pd.DataFrame, setting: Setting) -> pd.DataFrame:
    return table[(table["layer"] == setting.layer) & (table["alpha"] == setting.alpha)]


def estimates(frame: pd.DataFrame, baseline: pd.DataFrame, *, is_baseline: bool) -> dict[str, Any]:
    """One condition's rates, and its gain over the baseline's replies to the same prompts."""
    groups, found = frame["unit"].to_numpy(), dict[str, Any](n=len(frame))
    if "score" in frame:
        gain = Lead(0.0, 0.0, 0.0, 1.0) if is_baseline else lead(frame, baseline)
        score = stats.rate(frame["score"].to_numpy(), groups)
        found["n"] = int(frame["score"].count())
        found |= zip(["score", "low", "high"], score, strict=True)
        found |= zip(["gain", "gain_low", "gain_high", "p_value"], gain, strict=True)
    coherent = stats.rate(frame["coherent"].to_numpy(), groups)
    found |= zip(["coherent", "coherent_low", "coherent_high"], coherent, strict=True)
    return found


def conditions_table(replies: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row per named condition. The first is the baseline."""
    baseline = next(iter(replies.values()))
    return pd.DataFrame(
        {"condition": name, **estimates(frame, baseline, is_baseline=frame is baseline)}
        for name, frame in replies.items()
    )


def _is_unspecific(table: pd.DataFrame) -> pd.Series:
    """A negative dose is expected to do worse than its opposite, so it counts only if it gains."""
    if "score" not in table:
        return pd.Series(False, index=table.index)
    mirrored = table.assign(alpha=-table["alpha"])
    opposite = table[["layer", "alpha"]].merge(mirrored, how="left")["score"]
    claims_effect = (table["alpha"] > 0) | (table["gain"] > stats.TIE)
    return claims_effect & (opposite >= table["score"] - stats.TIE)
