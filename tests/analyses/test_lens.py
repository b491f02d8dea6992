import planted_model
import pytest
import torch
from planted_model import ANSWER, OPENERS

import intent_interp as ii

STIMULI = planted_model.stimuli()


@pytest.mark.parametrize(("label", "rises"), [("plus", True), ("minus", False)])
def test_an_openers_mass_rises_at_the_block_that_writes_it(eager, label, rises):
    lens = ii.logit_lens(eager, STIMULI.where(label=label), token_sets=OPENERS)
    wanted = lens.table.query("token_set == 'wanted openers'")
    assert (wanted["mass"] > 0.1).tolist() == [False, False, False, rises]
    assert wanted["agreement"].tolist() == [float(not rises)] * 3 + [1]
    assert lens.masses["unit"].nunique() == 12


def test_the_depth_figure_takes_the_lens_as_a_third_trace(eager, localized):
    lens = ii.logit_lens(eager, "a+", token_sets={"yes": "Y"})
    [trace] = [
        each for each in localized.plot(lens=lens).data if each.name == "yes" and len(each.y) == 4
    ]
    assert list(trace.y) == pytest.approx(lens.table["mass"].tolist())
    with pytest.raises(ii.InputError, match="no token sets"):
        localized.plot(lens=ii.logit_lens(eager, "a+"))


def test_agreement_is_with_the_last_layer_even_when_that_is_not_asked_for(eager):
    lens = ii.logit_lens(eager, "a+", layers=[1], positions=0, top=1)
    assert lens.table[["layer", "agreement"]].values.tolist() == [[1, 0]]
    assert lens.tokens[["position", "layer"]].values.tolist() == [[0, 1]]


@pytest.mark.parametrize(("sign", "end"), [(1, 0), (-1, -1)])
def test_a_directions_tokens_are_those_that_read_it(planted, sign, end):
    found = ii.direction_tokens(planted, sign * torch.eye(32)[ANSWER], 3, top=2).table
    assert found["token"].iloc[end] == "Y"
    assert found["logit"].iloc[end] == pytest.approx(sign * 32**0.5, rel=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"positions": 99}, "do not fit"), ({"token_sets": {"a": "Yes", "b": "Yet"}}, "same token")],
)
def test_a_bad_lens_is_explained(planted, options, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.logit_lens(planted, "a+", **options)
