"""Unhooked parts of a block skip the bridge's code, with the stock bridge's results."""

import pytest
import tiny_models
import torch
from reference import random_vector
from torch.testing import assert_close

import intent_interp as ii

pytestmark = tiny_models.needs_bridge
PROMPTS = ["A quilt.", "A quilt, and then a table."]
STIMULI = ii.Stimuli(PROMPTS, ["a", "b"])


@pytest.fixture
def fused_calls(monkeypatch):
    calls = []

    def counted(*args, **kwargs):
        calls.append(True)
        return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)

    monkeypatch.setattr("intent_interp.runtime.attention.scaled_dot_product_attention", counted)
    return calls


def test_activations_equal_the_stock_bridges(pair, fused_calls):
    from intent_interp.runtime.fused import FAMILIES

    found = ii.collect(pair.model, STIMULI).values
    is_fused = pair.reference.network.config.model_type in FAMILIES
    assert len(fused_calls) == is_fused * pair.model.n_layers
    for prompt, states in zip(PROMPTS, found, strict=True):
        _, cache = pair.model.hooked.run_with_cache(torch.tensor([pair.reference.encode(prompt)]))
        stock = torch.stack([cache[f"blocks.{n}.hook_resid_post"][0, -1] for n in range(4)])
        assert_close(states, stock, rtol=1e-3, atol=1e-3)


def test_only_a_layer_with_an_attention_edit_keeps_the_bridges_attention(model, fused_calls):
    edits = [ii.Edit(1, 0.0, operation="set", site="query"), ii.Edit(2, random_vector())]
    with ii.intervene(model, edits):
        ii.collect(model, STIMULI)
    assert len(fused_calls) == model.n_layers - 1


def test_a_users_pattern_hook_still_fires(model):
    seen = []
    with model.hooked.hooks([("blocks.1.attn.hook_pattern", lambda x, hook: seen.append(x))]):
        model.generate(PROMPTS, max_new_tokens=2)
    assert len(seen) == 2


def test_compatibility_mode_keeps_the_bridges_code(fused_calls):
    model = tiny_models.load(tiny_models.network("llama"))
    model.hooked.enable_compatibility_mode(disable_warnings=True)
    ii.collect(model, STIMULI)
    assert not fused_calls


def test_the_model_is_left_as_found_even_after_an_interrupt(model, monkeypatch):
    def state():
        modules = model.hooked.original_model.modules()
        return [(each, vars(each).get("forward"), id(vars(each).get("config"))) for each in modules]

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = state()
    monkeypatch.setattr("intent_interp.runtime.attention.scaled_dot_product_attention", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.generate(PROMPTS)
    assert state() == before
