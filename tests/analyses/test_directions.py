import dataclasses

import numpy as np
import pytest
import torch
from designs import paired_stimuli, planted
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close

import intent_interp as ii

STIMULI = paired_stimuli(20, 5)
IS_YES = np.array(STIMULI.labels) == "yes"


@pytest.mark.parametrize("method", ["logistic", "mean_difference"])
@pytest.mark.parametrize(("toward", "sign"), [("yes", 1), ("no", -1)])
def test_a_planted_direction_is_recovered_at_the_residuals_length(method, toward, sign):
    activations = planted(STIMULI, [1, 6])
    direction = ii.fit_direction(activations, toward=toward, method=method)
    assert sign * direction.unit[1, 0] > 0.95
    assert_close(direction.at(1).norm(), activations.at(1).norm(dim=1).mean())


def test_raw_fits_equal_their_definitions_on_uncentred_activations():
    activations = ii.Activations(planted(STIMULI, [1]).values + 3, STIMULI)
    features = activations.at(0).double().numpy()
    weights = LogisticRegression(C=1, tol=1e-12, max_iter=10_000).fit(features, IS_YES).coef_
    assert ii.fit_direction(activations, toward="yes").raw.numpy() == pytest.approx(
        weights, abs=1e-3
    )
    raw = ii.fit_direction(activations, toward="yes", method="mean_difference").raw[0].numpy()
    assert raw == pytest.approx(features[IS_YES].mean(0) - features[~IS_YES].mean(0), abs=1e-5)


def test_a_layer_is_a_block_number_and_never_a_row():
    activations = ii.Activations(planted(STIMULI, [1, 2]).values, STIMULI, layers=[3, 7])
    direction = ii.fit_direction(activations, toward="yes")
    assert_close(direction.at(7), direction.unit[1] * direction.scale[1])
    for absent in (1, -1):
        with pytest.raises(ii.InputError, match=r"not among the layers held, \[3, 7\]"):
            direction.at(absent)


def test_negative_layers_count_from_the_end_of_the_model(model):
    activations = ii.collect(model, STIMULI.where(group=0), layers=[0, -2])
    assert activations.layers == [0, 2]
    assert_close(activations.at(-2), activations.values[:, 1])


def test_identical_activations_and_unknown_labels_are_refused(model):
    twins = ii.collect(model, ii.Stimuli(["Same", "Same", "Too", "Too"], list("abab")))
    with pytest.raises(ii.InputError, match="identical activations"):
        ii.fit_direction(twins, toward="a")
    with pytest.raises(ii.InputError, match="no label 'c'"):
        ii.fit_direction(twins, toward="c")


@pytest.mark.parametrize(
    ("values", "cause"),
    [(torch.zeros(3, 1, 4), "200 stimuli"), (torch.full((200, 1, 4), torch.nan), "NaN")],
)
def test_activations_that_do_not_fit_their_stimuli_are_refused(values, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.Activations(values, STIMULI)


def test_another_model_warns_and_another_width_raises(model):
    direction = ii.fit_direction(ii.collect(model, STIMULI.where(group=0)), toward="yes")
    with pytest.warns(UserWarning, match="fitted on model other"):
        ii.steer(model, dataclasses.replace(direction, provenance={"model": "other"}), 1, 1)
    with pytest.raises(ii.InputError, match="width 32"):
        ii.steer(model, ii.fit_direction(planted(STIMULI, [1]), toward="yes"), 0, 1)


def test_a_direction_is_written_where_it_was_read(model):
    stimuli = STIMULI.where(group=0)
    clean = ii.collect(model, stimuli, site="mlp_out")
    direction = ii.fit_direction(clean, toward="yes")
    with ii.steer(model, direction, 2, 0.5):
        moved = ii.collect(model, stimuli, site="mlp_out").at(2) - clean.at(2)
    assert_close(moved, 0.5 * direction.at(2).expand_as(moved), rtol=0, atol=1e-3)
