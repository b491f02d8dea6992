"""Lays a trial's scores out as the tables of a `Localization`."""

import pandas as pd

from intent_interp.analyses.localization.trial import Trial
from intent_interp.study import (
    UNSTEERED,
    PromptSet,
    Replies,
    Scores,
    Setting,
    replies_table,
    score_estimate,
    settings_table,
)

KEYS = ["layer", "alpha"]


def trial_tables(trial: Trial, checked: Scores, mode: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The summary and the replies. A setting that was in the trial is given on all its prompts."""
    tested, measure = trial.tested, trial.measure
    checks = replies_table(checked)
    replies = replies_table(trial.scores, checks["layer"])
    table = pd.concat([settings_table(each, measure, mode) for each in (replies, checks)])
    table = table.drop_duplicates(KEYS).sort_values(KEYS, ignore_index=True)
    roles = dict.fromkeys(trial.scores, "rival") | dict.fromkeys(checked, "check")
    roles |= {tested: "tested", tested.opposite: "opposite"}
    p_values: dict[Setting, float] = {}
    for scores in (checked, trial.scores):
        steered = [setting for setting in scores if setting.alpha > 0]
        effects = measure.effects([scores[setting] for setting in steered], scores[UNSTEERED])
        p_values |= {each: it.p_value for each, it in zip(steered, effects, strict=True)}
    settings = list(map(Setting, table["layer"], table["alpha"]))
    table["p_corrected"] = [p_values.get(setting, float("nan")) for setting in settings]
    table["role"] = [roles[setting] if setting.alpha else "baseline" for setting in settings]
    in_both = checks.set_index(KEYS).index.isin(replies.set_index(KEYS).index)
    replies = pd.concat([replies, checks[~in_both]])
    return table, replies.sort_values(KEYS, kind="stable", ignore_index=True)


def random_table(trial: Trial) -> pd.DataFrame | None:
    if (replies := trial.random) is None:
        return None
    return replies.assign(direction=replies["unit"], **trial.tested._asdict())


def lengths_table(trial: Trial, prompts: PromptSet) -> pd.DataFrame | None:
    """The score had the replies been shorter and, for a sample of prompts, longer."""
    if not isinstance(measure := trial.measure, Replies):
        return None
    named = {"unsteered": trial.scores[UNSTEERED], "steered": trial.scores[trial.tested]}
    curves = {(name, "test"): measure.by_length(prompts, frame) for name, frame in named.items()}
    curves |= {(name, "sample"): own for name, own in zip(named, measure.samples, strict=False)}
    rows = [
        (*key, length, len(frame), *score_estimate(frame), frame["is_cut"].mean())
        for key, own in curves.items()
        for length, frame in own.items()
    ]
    columns = ["condition", "prompts", "n_tokens", "n", "score", "low", "high", "cut"]
    return pd.DataFrame(rows, columns=columns)
