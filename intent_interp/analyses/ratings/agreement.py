"""`rater_agreement`: how far raters agree with one another, and scorers with their majority."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from intent_interp.analyses.ratings.kappa import compared, fleiss_kappa
from intent_interp.analyses.ratings.reader import read_ratings
from intent_interp.analyses.ratings.result import Agreement
from intent_interp.analyses.ratings.sheet import item_ids, replies_frame
from intent_interp.core import InputError, display, provenance
from intent_interp.study import checked_scores

THRESHOLD = 0.5


def rater_agreement(replies: Any, sheets: Any, *, scorers: Any = None) -> Agreement:
    """Compare filled rating sheets with one another, and scorers with the raters' majority.

    A prompt and reply count once, however many conditions gave them.

    Args:
        replies: What `rating_sheet` was given. Intervals resample the groups in its `unit` column,
            or else its prompts.
        sheets: A path, a list of paths, or `{rater's name: path}`. A rating is 1, 0, yes or no,
            in any case. A blank is unrated.
        scorers: `{name: scorer}`. By default the `score` column of `replies`, if there is one.
            A score of at least 0.5 is a yes.

    Example:
        rater_agreement(result, ["first.csv", "second.csv", "third.csv"]).verdict
    """
    frame = replies_frame(replies)
    if scorers is not None and not isinstance(scorers, Mapping):
        raise InputError(f"scorers must be {{name: scorer}}, not {scorers!r:.80}.")
    frame.index = pd.Index(item_ids(frame))
    # In order of id, so that the resamples do not depend on the order of the rows.
    items = frame[~frame.index.duplicated()].sort_index()
    ratings, question = read_ratings(sheets, items)
    ratings = ratings.dropna(how="all")
    rated, items = frame[frame.index.isin(ratings.index)], items.loc[ratings.index]
    unit = "unit" if "unit" in frame else "prompt"
    if rated[unit].isna().any():
        raise InputError("Some replies have no `unit`. Give each its group, or drop the column.")
    groups = pd.factorize(items[unit])[0]
    scores = _recorded(rated, items) if scorers is None else _computed(scorers, items)
    if len(ratings.columns) < 2 and scores.empty:
        raise InputError("There is nothing to compare one rater with. Add a sheet, or scorers=.")

    share = ratings.mean(axis=1)
    majority = share.round().where(share != 0.5)
    pairs = [("raters", a, b, ratings[a], ratings[b]) for a, b in combinations(ratings, 2)]
    pairs += [("scorer", name, "majority", scores[name] >= THRESHOLD, majority) for name in scores]
    table = pd.DataFrame(
        {"comparison": comparison, "name": name, "against": against}
        | compared(first.to_numpy(float), second.to_numpy(float), groups)
        for comparison, name, against, first, second in pairs
    )
    fleiss = fleiss_kappa(ratings.to_numpy()) if len(ratings.columns) >= 3 else None
    added = ratings.add_prefix("rater_").assign(majority=majority)
    record = provenance(
        {} if isinstance(replies, pd.DataFrame) else getattr(replies, "provenance", {}),
        question=question,
        raters=list(ratings.columns),
        scorers={str(name): display.name_of(scorer) for name, scorer in (scorers or {}).items()},
        threshold=THRESHOLD,
        resampled=unit,
    )
    return Agreement(
        table, fleiss, _joined(rated, added.join(scores.add_prefix("scorer_"))), record
    )


def _computed(scorers: Mapping[Any, Any], items: pd.DataFrame) -> pd.DataFrame:
    texts = items["prompt"].tolist(), items["reply"].tolist()
    rows = [f"Item {item}" for item in items.index]
    scores = {
        str(name): checked_scores(each, f"Scorer {name!r}", *texts, rows)
        for name, each in scorers.items()
    }
    return pd.DataFrame(scores, index=items.index)


def _recorded(rated: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """The `score` column, if there is one, with a row per item."""
    if "score" not in rated:
        return items[[]]
    scores = pd.to_numeric(rated["score"], errors="coerce").astype(float)
    if len(invalid := rated["score"][~scores.between(0, 1)].tolist()):
        raise InputError(
            f"A score is {invalid[0]!r}, not a number in [0, 1]. Fix it, or pass scorers=."
        )
    answers = (scores >= THRESHOLD).groupby(level=0).nunique()
    if len(torn := answers.index[answers > 1]):
        raise InputError(
            f"The reply {items.loc[torn[0], 'reply']!r:.80} to one prompt is scored both yes and "
            "no. Pass the replies of one scorer, or name it in scorers=."
        )
    return scores.groupby(level=0).mean().loc[items.index].to_frame("score")


def _joined(rated: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    if taken := [name for name in ("sheet_id", *added.columns) if name in rated]:
        raise InputError(f"replies has the columns {taken}, which the result adds. Rename them.")
    columns = {name: added[name].loc[rated.index].to_numpy() for name in added.columns}
    return rated.reset_index(drop=True).assign(sheet_id=rated.index.to_numpy(), **columns)
