import pytest
import torch
from torch import nn
from torch.testing import assert_close

from intent_interp.runtime.cpu_matmul import onednn_linears


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="oneDNN only stands in for MKL")
def test_a_slice_of_a_joint_projection_is_kept_from_onednns_slow_kernel():
    whole, sliced, states = nn.Linear(256, 256), nn.Linear(256, 256), torch.randn(3, 256)
    sliced.weight = nn.Parameter(torch.randn(256, 768)[:, :256].T)
    expected = whole(states)
    with torch.no_grad(), onednn_linears([whole, sliced]):
        assert ["forward" in vars(linear) for linear in (whole, sliced)] == [True, False]
        assert_close(whole(states), expected)
    assert "forward" not in vars(whole)
