import inspect
from dataclasses import replace

import pytest
import tiny_models
import torch
from reference import adding, random_vector

from intent_interp.runtime import Edit, Row, runtime_of
from intent_interp.runtime.cpu_matmul import MIN_WEIGHTS

ROWS = [Row((5, 9, 12, 7), (8, 20, 11), group=0), Row((6, 9, 13), (30, 4), group=1)]


@pytest.mark.parametrize("operation", ["add", "project_out"])
def test_slopes_equal_finite_differences(pair, operation):
    assert_slopes(runtime_of(pair.model), operation)


@pytest.mark.skipif(not tiny_models.HAS_BRIDGE, reason="HookedTransformer has no linear layers")
def test_the_gradient_passes_layers_that_are_large_enough_for_onednn():
    network = tiny_models.network("llama", intermediate_size=MIN_WEIGHTS // 32)
    assert_slopes(runtime_of(tiny_models.load(network)), "add")


def test_gradients_equal_those_of_plain_autograd(pair):
    runtime, vectors = runtime_of(pair.model), [random_vector(seed=n) / 10 for n in (0, 1)]
    first, second = Edit(0, vectors[0]), Edit(2, vectors[1], strength=-1)
    rows = [replace(ROWS[0], edits=(first, second)), replace(ROWS[1], edits=(second,))]
    leaves = [vector.clone().requires_grad_() for vector in vectors]
    changes = [adding(0, leaves[0]), adding(2, -leaves[1])]
    run, total = inspect.unwrap(type(pair.reference).run), 0
    for row, own in zip(ROWS, (changes, changes[1:]), strict=True):
        logits = run(pair.reference, row.tokens, len(row.prompt), own)[0][len(row.prompt) - 1 : -1]
        total += logits.log_softmax(dim=-1)[range(len(row.reply)), row.reply].sum()
    expected = torch.stack(torch.autograd.grad(total, leaves))
    torch.testing.assert_close(
        runtime.gradients(rows, [first, second]), expected, atol=1e-3, rtol=1e-3
    )


def assert_slopes(runtime, operation):
    vector = torch.randn(runtime.backend.d_model, generator=torch.Generator().manual_seed(0)) / 10

    def edit(layer, strength):
        return Edit(layer, vector, operation=operation, strength=strength)

    found = runtime.slopes(ROWS, [edit(0, 1), edit(1, 1)])
    for layer in (0, 1):
        up, down = runtime.log_probs(ROWS, [[edit(layer, 0.01)], [edit(layer, -0.01)]])
        torch.testing.assert_close(found[:, layer], (up - down) / 0.02, atol=3e-3, rtol=0.03)
    assert found.abs().max() > 0.01
    assert all(weights.grad is None for weights in runtime.backend.network.parameters())


def test_a_condition_may_give_each_group_its_own_edits(model):
    runtime, vector = runtime_of(model), torch.linspace(-1, 1, 32)
    first, second = [Edit(0, vector)], [Edit(1, -vector)]
    mixed, *alone = runtime.log_probs(ROWS, [{0: first, 1: second}, first, second])
    torch.testing.assert_close(mixed, torch.stack([alone[0][0], alone[1][1]]))
    assert not torch.allclose(alone[0], alone[1])
