import pytest
import tiny_models
import torch
from torch import nn
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime import cpu_matmul, devices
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


def is_packed_and_right(linear, **options):
    states = torch.randn(2, 5, 512, generator=torch.Generator().manual_seed(0))
    with torch.no_grad(), fast_linears([linear], **options):
        found, is_packed = linear(states), linear.forward.args[1] is not None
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


def test_no_copy_is_made_past_the_budget_or_when_memory_is_short(monkeypatch):
    linear = saved_in(torch.bfloat16)
    assert not is_packed_and_right(linear, memory_budget=2 * linear.weight.numel() - 1)
    monkeypatch.setattr(cpu_matmul, "free_memory", lambda _: cpu_matmul.SPARE_BYTES)
    assert not is_packed_and_right(linear)


@tiny_models.needs_bridge
def test_a_packed_model_equals_the_reference():
    sizes = {"hidden_size": 256, "head_dim": 64, "intermediate_size": 256}
    network = tiny_models.network("llama", **sizes)
    for weights in network.parameters():
        weights.data = weights.data.bfloat16().float()
    expected = tiny_models.Reference(network, tiny_models.tokenizer()).log_prob("Hi", "Yes")
    runtime = ii.runtime.runtime_of(tiny_models.load(network))
    found = runtime.log_probs(runtime.encoder.rows(["Hi"], ["Yes"]))
    assert found.item() == pytest.approx(expected, abs=1e-2)
    assert sum(bool(cpu_matmul._copies.get(each)) for each in runtime.backend._modules()) == 21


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
