import dataclasses
import string

import designs
import planted_model
import pytest
import tiny_models
import torch
from planted_model import TASK
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import intent_interp as ii
from intent_interp.analyses.transfer.probes import transferred

LETTERS, DIGITS = planted_model.stimuli(24), planted_model.stimuli(24, letters=string.digits)
PAIRS = designs.paired_stimuli(24)
FIRST, SECOND = PAIRS.where(group=range(12)), PAIRS.where(group=range(12, 24))


def carried(change):
    """The label is on axis 0 of layer 1 in both sets, until `change` alters the second."""
    source, target = designs.planted(FIRST, [0, 3]), designs.planted(SECOND, [0, 3], seed=1)
    target = dataclasses.replace(target, values=change(target.values))
    return source, target, transferred(source, target, ("yes", "yes"), 0)


def test_a_probe_transfers_as_scikit_learns_does_where_the_axis_is_shared():
    source, target, found = carried(lambda values: values + 5 * (torch.arange(24) == 1))
    assert (found.outcome, found.layer) == ("held", 1)
    regression = LogisticRegression(solver="newton-cg", tol=1e-8)
    for way, fitted, tested in [("forward", source, target), ("backward", target, source)]:
        pipeline = make_pipeline(StandardScaler(), PCA(), regression)
        pipeline.fit(fitted.at(0).double(), fitted.stimuli.labels)
        right = pipeline.predict(tested.at(0).double()) == tested.stimuli.labels
        rows = found.predictions[
            (found.predictions["way"] == way) & (found.predictions["layer"] == 0)
        ]
        assert rows["correct"].tolist() == right.tolist()
    cosines = found.cosines.iloc[1]
    assert (cosines["between_sets"] > 0.9, abs(cosines["with_set_axis"]) < 0.2) == (True, True)


def test_a_probe_does_not_transfer_where_the_label_has_another_axis():
    *_, found = carried(lambda values: values.roll(1, dims=2))
    assert (found.outcome != "held", abs(found.cosines["between_sets"][1]) < 0.2) == (True, True)
    assert found.table["p_corrected"].min() > 0.05
    assert carried(lambda values: -values)[2].outcome == "failed"


def test_transfer_at_another_layer_than_the_sources_best_leaves_the_claim_open():
    source, target = designs.planted(FIRST, [2, 9]), designs.planted(SECOND, [2, -9], seed=1)
    found = transferred(source, target, ("yes", "yes"), 0)
    assert (found.layer, found.outcome, "Layers [0]" in found.verdict) == (1, "inconclusive", True)


def test_sets_that_differ_along_the_labels_axis_show_it_in_the_cosine():
    *_, found = carried(lambda values: values - 5 * (torch.arange(24) == 0))
    assert found.cosines["with_set_axis"][1] > 0.9


def test_labels_of_other_names_are_matched_as_told(planted):
    renamed = ii.Stimuli(DIGITS.texts, [label == "minus" for label in DIGITS.labels])
    with pytest.raises(ii.InputError, match="target_label="):
        ii.transfer_probe(planted, LETTERS, renamed)
    found = ii.transfer_probe(planted, LETTERS, renamed, toward="plus", target_label=False)
    assert found.table.query("layer == 2")["accuracy"].tolist() == [1, 1]


def test_transfer_to_the_same_stimuli_is_refused(planted):
    with pytest.raises(ii.InputError, match="share"):
        ii.transfer_probe(planted, LETTERS, LETTERS.take(range(12)))


@pytest.mark.parametrize(("layer", "outcome", "score"), [(2, "held", 1), (1, "failed", 0)])
def test_a_direction_steers_new_prompts_only_where_it_is_read(planted, layer, outcome, score):
    found = ii.transfer_direction(planted, LETTERS, DIGITS, layer=layer, alpha=0.25, **TASK)
    assert (found.outcome, found.table["score"].tolist()) == (outcome, [0, score, 0])
    assert set(found.replies["prompt"]) <= set(DIGITS.where(label="plus").texts)


@pytest.fixture(scope="module")
def noisy():
    """Most of its variance has nothing to do with the label, as in a real model."""
    return tiny_models.load(planted_model.network(noise_gain=100))


def test_a_direction_crosses_to_a_model_with_the_same_information(noisy):
    found = ii.transfer_between_models(noisy, noisy, LETTERS, layer=2, alpha=0.2, **TASK)
    assert (found.outcome, found.r_squared > 0.8, found.cosine > 0.9) == ("held", True, True), (
        found.verdict
    )
    used = [*found.provenance["fitted_stimuli"], *found.provenance["mapped_stimuli"]]
    assert len(set(used)) == len(used)
    assert not set(found.replies["unit"]) & set(LETTERS.take(used).groups)


def test_nothing_crosses_from_a_layer_that_lacks_the_label(noisy):
    found = ii.transfer_between_models(
        noisy, noisy, LETTERS, layer=2, alpha=0.2, source_layer=0, **TASK
    )
    assert (found.outcome != "held", found.p_value > 0.05) == (True, True)
