import pytest
import tiny_models
import torch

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
