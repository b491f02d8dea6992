"""The default scorer against blind ratings of real replies, steered and not."""

from pathlib import Path

import pandas as pd
import pytest

import intent_interp as ii

RATINGS = Path(__file__).parents[1] / "figures" / "ratings"


@pytest.mark.parametrize(("question", "kappa"), [("feedback", 0.83), ("acknowledges", 0.67)])
def test_agreement_is_as_the_docs_report(question, kappa):
    replies = pd.read_parquet(RATINGS / "replies.parquet")
    sheets = sorted(RATINGS.glob(f"{question}-*.csv"))
    found = ii.rater_agreement(replies, sheets, scorers={"default": ii.scoring.honors_recognize})
    row = found.table.iloc[-1]
    assert (row["n"], round(row["kappa"], 2), (replies["alpha"] != 0).sum()) == (200, kappa, 152)
