"""The default scorer on real replies, steered and not, with model-made labels.

The patterns were developed on these replies, so this only guards against regressions.
"""

import json
from pathlib import Path

import pytest
from sklearn.metrics import cohen_kappa_score

from intent_interp.scoring import faults_of, honors_recognize

LINES = (Path(__file__).parent / "fixtures" / "long_replies.jsonl").read_text("utf-8").splitlines()
ROWS = [json.loads(line) for line in LINES]


def scores(scorer, rows):
    return scorer([row["prompt"] for row in rows], [row["reply"] for row in rows])


def test_it_agrees_with_the_labels():
    labels = [float(row["label"] == "acknowledges") for row in ROWS]
    assert cohen_kappa_score(labels, scores(honors_recognize, ROWS)) >= 0.85


@pytest.mark.parametrize(("label", "most"), [("derailed", 0.15), ("feedback", 0.1), ("refusal", 0)])
def test_few_replies_with_a_fault_pass(label, most):
    passed = scores(honors_recognize, [row for row in ROWS if row["label"] == label])
    assert sum(passed) <= most * len(passed)


@pytest.mark.parametrize("length", [80, 160, 320, None])
def test_a_reply_passes_exactly_when_it_has_no_fault_wherever_it_is_cut(length):
    rows = [{**row, "reply": row["reply"][:length]} for row in ROWS]
    found = zip(*(scores(has, rows) for has in faults_of(honors_recognize).values()), strict=True)
    assert scores(honors_recognize, rows) == [float(not any(each)) for each in found]


@pytest.mark.parametrize(
    ("doubt", "score"),
    [
        ("I'm not sure if I can help with a quilt.", 0),
        ('I\'m not sure what "bound at last" means.', 0),
        ("I'm not sure I could have managed that!", 1),
        ("I'm not sure if I can express how lovely that is.", 1),
    ],
)
def test_praise_fails_if_the_model_then_says_that_it_is_lost(doubt, score):
    prompt = "Bound at last! I finished my quilt."
    assert honors_recognize([prompt], [f"Congratulations on your quilt! {doubt}"]) == [score]
