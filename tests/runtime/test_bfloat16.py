import pytest
import torch
from torch.nn.functional import linear, scaled_dot_product_attention
from torch.testing import assert_close

from intent_interp.runtime.bfloat16 import widened_products

WORK = {
    "linear": lambda a, b, c: linear(a[0, 0], b[0, 0], c[0, 0, :, 0]),
    "batched": lambda a, b, c: a @ b.mT,
    "attention": lambda a, b, c: scaled_dot_product_attention(a, b, c, b[..., :8].detach()),
}


@pytest.mark.parametrize("name", WORK)
def test_widened_products_and_their_gradients_keep_the_type_and_the_value(name, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    given = torch.randn(3, 2, 2, 8, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    exact = given.double().requires_grad_()
    (expected := WORK[name](*exact)).sum().backward()
    with widened_products(given.requires_grad_()):
        (found := WORK[name](*given)).sum().backward()
    assert found.dtype == torch.bfloat16
    assert_close(found.double(), expected, rtol=2**-8, atol=1e-5)
    assert_close(given.grad.double(), exact.grad, rtol=0.02, atol=0.05)
