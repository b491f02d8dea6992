"""Prompts with a response of each label need no scorer, whatever the analysis."""

import planted_model
import pytest
import torch
from planted_model import IDLE, USED

import intent_interp as ii

BY_PAIRS = "by the responses' log-probability"


@pytest.fixture(scope="module")
def paired():
    return planted_model.paired()


@pytest.fixture(scope="module")
def found(paired):
    return ii.localize(*paired, layers=2, method="mean_difference")


@pytest.mark.parametrize(("axis", "scores"), [(USED, [0, 0, 1]), (IDLE, [0, 0, 0])])
def test_a_sweep_counts_the_prompts_that_favour_the_wanted_response(paired, axis, scores):
    swept = ii.sweep(*paired, torch.eye(32)[axis], layers=2, alphas=[-3, 3])
    assert (swept.table["score"].tolist(), set(swept.table["n"])) == (scores, {36})


def test_specificity_says_both_yes_and_no(paired, found):
    few = {"n_random": 20, "n_shuffled": 0}
    assert ii.specificity(*paired, of=found, **few).verdict.startswith(f"Held: {BY_PAIRS}")
    idle = {"direction": torch.eye(32)[IDLE], "layer": 2, "alpha": 3}
    assert ii.specificity(*paired, **idle, **few).verdict.startswith(f"Failed: {BY_PAIRS}")


@pytest.mark.parametrize(
    ("control", "options"),
    [
        (ii.opener_control, {}),
        (ii.knob_control, {"facts": {"a": "N"}, "max_new_tokens": 1}),
        (ii.prompt_or_steer, {"instruction": "+" * 40}),
        (ii.method_by_layer, {"doses": {1: 0.25, 2: 0.25}}),
        (ii.ablate_heads, {}),
    ],
)
def test_every_other_control_runs_on_the_held_out_pairs(paired, found, control, options):
    tested = control(*paired, of=found, **options)
    assert tested.provenance["measure"] == "responses"
    assert set(tested.replies["prompt"]).isdisjoint(found.selection_replies["prompt"])
    assert tested.plot().data


def test_an_audit_needs_nothing_but_the_pairs(paired, tmp_path):
    audited = ii.audit(*paired, method="mean_difference", report=tmp_path / "audit.html")
    outcomes = audited.table.set_index("name")["outcome"]
    assert outcomes[["Default replies", "Steering", "Specificity"]].tolist() == ["held"] * 3
