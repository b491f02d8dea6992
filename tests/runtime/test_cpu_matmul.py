from copy import deepcopy

import pytest
import tiny_models
import torch
from torch import nn
from torch.testing import assert_close

from intent_interp.runtime import cpu_matmul, devices, runtime_of
from intent_interp.runtime.cpu_matmul import fast_linears

pytestmark = pytest.mark.skipif(
    not torch.backends.mkl.is_available() or torch.backends.quantized.engine != "x86",
    reason="the kernels are for x86",
)


@pytest.fixture(autouse=True)
def ample_memory(monkeypatch):
    monkeypatch.setattr(cpu_matmul, "free_memory", lambda _: 2**40)


def saved_in(dtype, scale=1.0):
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        linear = nn.Linear(512, 256)
        linear.weight.mul_(scale)
    return linear.to(dtype).float()


def has_copy(linear):
    return linear in cpu_matmul._copies and cpu_matmul._copies[linear].multiply is not None


def is_packed_and_right(linear, **options):
    states = torch.randn(2, 5, 512, generator=torch.Generator().manual_seed(0))
    with torch.no_grad(), fast_linears([linear], **options):
        found, is_packed = linear(states), has_copy(linear)
    exact = states.double() @ linear.weight.double().T + linear.bias
    assert (found - exact).norm() < 1e-6 * exact.norm()
    return is_packed


@pytest.mark.parametrize(
    ("dtype", "scale", "is_packed"),
    [
        (torch.bfloat16, 1, True),
        (torch.float16, 1, True),
        (torch.float32, 1, False),
        (torch.bfloat16, 1e-4, False),
        (torch.bfloat16, 1e7, False),
    ],
)
def test_weights_are_packed_only_if_16_bits_hold_them(dtype, scale, is_packed):
    assert is_packed_and_right(saved_in(dtype, scale)) == is_packed


def test_a_copy_follows_edits_that_pytorch_does_not_count():
    linear = saved_in(torch.bfloat16)
    assert is_packed_and_right(linear)
    linear.weight.data[3] = 0
    linear.bias.data += 1
    assert is_packed_and_right(linear)
    linear.weight.data[7, 9] += 1e-4
    assert not is_packed_and_right(linear)


@pytest.mark.parametrize(("is_widened", "tolerance"), [(False, 2**-8), (True, 1e-6)])
def test_bfloat16_products_are_rounded_once_and_follow_the_least_edit(is_widened, tolerance):
    linear, states = saved_in(torch.bfloat16).bfloat16(), torch.eye(512).bfloat16()
    linear.bias.data[7] = 0
    for _ in range(2):
        with torch.no_grad(), fast_linears([linear], widened=[linear] * is_widened):
            found = linear(states)
        exact = linear.weight.double().T + linear.bias
        assert found.dtype == (torch.float32 if is_widened else torch.bfloat16)
        assert_close(found.double(), exact, rtol=tolerance, atol=2**-24)
        assert found[9, 7] == linear.weight[7, 9]
        linear.weight.data.view(torch.int16)[7, 9] += 1
    assert has_copy(linear)


def test_no_copy_is_made_past_the_budget_or_when_memory_is_short(monkeypatch):
    linear = saved_in(torch.bfloat16)
    assert not is_packed_and_right(linear, copy_budget=2 * linear.weight.numel() - 1)
    monkeypatch.setattr(cpu_matmul, "free_memory", lambda _: cpu_matmul.SPARE_BYTES)
    assert not is_packed_and_right(linear)


def wide(kind):
    """A model and its reference, whose weights are those of a bfloat16 checkpoint."""
    sizes = {"hidden_size": 256, "head_dim": 64, "intermediate_size": 256, "num_hidden_layers": 1}
    network = tiny_models.network(kind, **sizes, num_key_value_heads=4)
    for weights in network.parameters():
        weights.data = weights.data.bfloat16().float()
    reference = tiny_models.Reference(deepcopy(network), tiny_models.tokenizer())
    return runtime_of(tiny_models.load(network)), reference


def assert_equal_log_probs(runtime, reference):
    found = runtime.log_probs(runtime.encoder.rows(["Hi"], ["Yes"])).item()
    assert found == pytest.approx(reference.log_prob("Hi", "Yes"), abs=1e-2)


def n_copies(runtime):
    return sum(map(has_copy, runtime.backend._modules()))


@tiny_models.needs_bridge
@pytest.mark.parametrize("kind", ["llama", "phi3"])
def test_a_model_has_one_copy_of_each_weight_until_the_memory_is_needed(kind):
    runtime, reference = wide(kind)
    assert_equal_log_probs(runtime, reference)
    cpu_matmul.make_room(1)
    # Queries, keys, values, output, gate, up, down and the unembedding.
    assert n_copies(runtime) == 8
    cpu_matmul.make_room(2**40)
    assert n_copies(runtime) == 0


@tiny_models.needs_bridge
def test_a_hook_that_changes_weights_during_a_pass_takes_effect():
    runtime, reference = wide("llama")
    assert_equal_log_probs(runtime, reference)
    reference.blocks[0].mlp.down_proj.weight.data.zero_()
    down = runtime.backend.hooked.blocks[0].mlp.out.original_component

    def silence(linear, _):
        linear.weight.zero_()

    with down.register_forward_pre_hook(silence):
        assert_equal_log_probs(runtime, reference)


@pytest.mark.parametrize(
    ("line", "root", "limit", "counts"),
    [
        ("0::/job/step", "", "memory.max", "file 900\nanon 300"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "rss 1\ntotal_rss 300"),
    ],
)
def test_free_memory_keeps_to_a_jobs_limit(tmp_path, monkeypatch, line, root, limit, counts):
    (tmp_path / "own").write_text(f"3:cpu:/other\n{line}\n")
    for group, allowed in {"job": "1000", "job/step": "max"}.items():
        (folder := tmp_path / root / group).mkdir(parents=True)
        (folder / limit).write_text(allowed)
        (folder / "memory.stat").write_text(counts)
    monkeypatch.setattr(devices, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(devices, "GROUPS", tmp_path)
    assert devices.free_memory(torch.device("cpu")) == 700


def test_a_slice_of_a_joint_projection_is_kept_from_onednns_slow_kernel():
    whole, sliced, states = nn.Linear(256, 256), nn.Linear(256, 256), torch.randn(3, 256)
    sliced.weight = nn.Parameter(torch.randn(256, 768)[:, :256].T)
    expected = whole(states)
    with torch.no_grad(), fast_linears([whole, sliced]):
        assert ["forward" in vars(linear) for linear in (whole, sliced)] == [True, False]
        assert_close(whole(states), expected)
    assert "forward" not in vars(whole)
