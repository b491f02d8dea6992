"""`steer` takes a direction in each of its forms, and acts only where it is told to."""

import planted_model
import pytest
import tiny_models
import torch
from reference import adding, random_vector
from torch.testing import assert_close

import intent_interp as ii

PROMPT = "I made a quilt."
MATRIX = torch.stack([random_vector(seed=n) for n in range(4)])
CLOSE = {"rtol": 1e-3, "atol": 1e-3}


def assert_acts_as(tiny, steering, changes):
    with steering:
        found = tiny.model.activations(PROMPT)
    expected = tiny.reference.run(tiny.reference.encode(PROMPT), changes=changes)[1]
    assert_close(found, expected, **CLOSE)


@pytest.mark.parametrize(
    ("direction", "layer", "rows"),
    [
        (MATRIX, "all", {0: 0, 1: 1, 2: 2, 3: 3}),
        (MATRIX.numpy(), [1, -1], {1: 1, 3: 3}),
        (MATRIX.tolist(), 2, {2: 2}),
        (MATRIX[:2], [2, 0], {2: 0, 0: 1}),
        (MATRIX[1], "all", dict.fromkeys(range(4), 1)),
    ],
)
def test_each_layer_gets_its_own_row(tiny, direction, layer, rows):
    changes = [adding(block, MATRIX[row] / 2) for block, row in rows.items()]
    assert_acts_as(tiny, ii.steer(tiny.model, direction, layer, 0.5), changes)


def test_token_indices_are_positions(tiny):
    steering = ii.steer(tiny.model, MATRIX[0], 1, 1, positions=[3, -2])
    assert_acts_as(tiny, steering, [adding(1, MATRIX[0], [3, -2])])


def test_a_list_is_a_subspace(tiny):
    basis = torch.linalg.qr(MATRIX[:2].T).Q
    steering = ii.steer(tiny.model, list(MATRIX[:2]), 1, 1, mode="project_out", positions="all")
    assert_acts_as(tiny, steering, [(1, "all", lambda h: h - h @ basis @ basis.T)])


def test_a_subspace_is_not_removed_in_part(model):
    with pytest.raises(ii.InputError, match="projected out whole"):
        ii.steer(model, list(MATRIX), 1, 0.5, mode="project_out")


def test_a_cap_lowers_only_the_tokens_above_it(tiny):
    unit = MATRIX[0] / MATRIX[0].norm()
    level = float((tiny.model.activations(PROMPT)[1] @ unit).median())
    steering = ii.steer(tiny.model, 2 * unit, 1, level / 2, mode="cap", positions="all")
    change = (1, "all", lambda h: h - torch.outer((h @ unit - level).relu(), unit))
    assert_acts_as(tiny, steering, [change])


def test_caps_on_slanted_directions_all_hold(model):
    axes = torch.stack([MATRIX[0], MATRIX[1] / 2 - MATRIX[0]])
    with ii.steer(model, list(axes), 1, 0, mode="cap", positions="all"):
        assert (model.activations(PROMPT)[1] @ axes.T).max() < 1e-3


def test_a_matrix_can_be_trained(model):
    matrix = torch.zeros(4, 32, requires_grad=True)
    with ii.steer(model, matrix, [0, 2], 1):
        model.hooked(torch.tensor([[5, 6, 7]]))[0, -1, 0].backward()
    assert matrix.grad.any(dim=1).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("direction", "layer", "message"),
    [
        (list(MATRIX), 1, "subspace, which cannot be added"),
        (MATRIX[:3], 1, "3 rows, and the model 4 blocks"),
        (torch.ones(5, 32), 1, r"vectors\[1:\]"),
        (MATRIX, "every", "'all'"),
    ],
)
def test_what_could_be_misread_is_refused(model, direction, layer, message):
    with pytest.raises(ii.InputError, match=message):
        ii.steer(model, direction, layer, 1)


def test_a_gate_leaves_other_prompts_as_they_were():
    planted = tiny_models.load(planted_model.network())
    reader = ii.fit_probe(ii.collect(planted, planted_model.stimuli()))
    steering = ii.steer(planted, torch.eye(32)[planted_model.USED], 2, 20)
    gated, prompts = steering.only_if(reader, "minus"), ["new-", "new+", "old-"]
    assert steering.generate(prompts, max_new_tokens=1) == ["Y"] * 3
    table = gated.compare(prompts, max_new_tokens=1).table
    assert (table["unsteered"].tolist(), table["steered"].tolist()) == (list("NNN"), list("YNY"))
    assert gated.generate("new-", max_new_tokens=1) == "Y"
    with pytest.raises(ii.InputError, match="must read each prompt first"), gated:
        pass
    with pytest.raises(ii.InputError, match="would not see system="):
        gated.generate("new-", system="+")
    with pytest.raises(ii.InputError, match="from 0 to 1"):
        steering.only_if(reader, "minus", threshold=50)
