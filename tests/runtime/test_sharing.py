"""Conditions share the layers under their edits, and their prompts, with the same answers."""

from dataclasses import replace
from unittest import mock

import pytest
import tiny_models
import torch
from reference import adding, random_vector
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime import SCOPES, runtime_of

PROMPTS = ["A quilt.", "A quilt, and a table.", "Hi"]
SITES = ["resid_pre", "attn_out", "mlp_out", "resid_post", "query", "head_output"]


def counting(module, counts):
    def forward(states, inner=module.forward):
        counts.append(states.shape[:-1].numel())
        return inner(states)

    return mock.patch.dict(vars(module), forward=forward)


def test_edits_at_every_site_give_together_what_they_give_alone(pair):
    runtime = runtime_of(pair.model)
    rows = runtime.encoder.rows(PROMPTS[:1], ["Yes"])
    edits = [
        ii.Edit(layer, 3 * random_vector(8 if n > 3 else 32, n), site=site, positions=SCOPES[n % 3])
        for layer in (1, -1)
        for n, site in enumerate(SITES)
    ]
    conditions = [[], *([edit] for edit in edits), edits[:2], edits[1::-1], edits[3:8]]
    alone = runtime.log_probs(rows, conditions, batch_size=1)
    assert_close(runtime.log_probs(rows, conditions), alone, rtol=0, atol=2e-3)
    assert len(alone.flatten().round(decimals=2).unique()) > len(edits) / 2


@tiny_models.needs_bridge
def test_each_block_multiplies_only_the_tokens_that_differ_there(model):
    runtime, counts = runtime_of(model), []
    [row] = runtime.encoder.rows(PROMPTS[:1], ["Lovely"])
    conditions = [[ii.Edit(layer, random_vector())] for layer in range(4)]
    blocks = [block.mlp.original_component for block in model.hooked.blocks]
    with counting(blocks[0], counts), counting(blocks[1], counts), counting(blocks[3], counts):
        runtime.log_probs([row], conditions)
    # The edits act on the prompt's last token, and on five of the reply's six.
    assert counts == [len(row.prompt) - 1 + 6 * n_kinds for n_kinds in (1, 2, 4)]


@tiny_models.needs_bridge
def test_replies_share_the_layers_under_an_edit_until_they_part(model):
    runtime, counts = runtime_of(model), []
    conditions = [[ii.Edit(2, alpha * random_vector())] for alpha in (1e-6, 2e-6, 3e-6, 99)]
    with counting(model.hooked.blocks[2].mlp.original_component, counts):
        found = runtime.replies(runtime.encoder.rows(PROMPTS[:1]), conditions, max_new_tokens=4)
    assert found[0] == found[1] == found[2] != found[3]
    assert counts[1:] == [2, 2, 2]


@pytest.mark.parametrize("kind", tiny_models.KINDS[:1] + ["gemma3"] * tiny_models.HAS_BRIDGE)
def test_rows_that_share_prompts_and_end_at_different_times_equal_the_reference(kind, monkeypatch):
    pair, stops = tiny_models.pair(kind), frozenset(range(0, 259, 11))
    monkeypatch.setattr(pair.model._runtime, "_stop_tokens", stops)
    monkeypatch.setattr(pair.reference, "stop_tokens", stops)
    runtime, prompts = runtime_of(pair.model), [*PROMPTS, "No", "Bread!"]
    pushes = [(n % 3, n * random_vector(seed=n)) for n in range(4)]
    conditions = [[ii.Edit(*push)] for push in pushes]
    found = runtime.replies(runtime.encoder.rows(prompts), conditions, max_new_tokens=24)
    expected = [[pair.reference.generate(p, 24, [adding(*e)]) for p in prompts] for e in pushes]
    assert found == expected
    assert len({len(reply) for own in found for reply in own}) > 6


@tiny_models.needs_bridge
def test_a_prompts_cache_is_held_once_for_all_its_conditions(model):
    runtime, sizes = runtime_of(model), []
    step, row = runtime.backend.step, runtime.encoder.row("long " * 30)

    def measured(tokens, mask, cache):
        tensors = [t for t in vars(cache.layers[0]).values() if isinstance(t, torch.Tensor)]
        sizes.append(sum({t.untyped_storage().nbytes() for t in tensors}))
        return step(tokens, mask, cache)

    rows = [replace(row, edits=(ii.Edit(0, random_vector(seed=n)),)) for n in range(16)]
    with mock.patch.object(runtime.backend, "step", measured):
        runtime.replies(rows, max_new_tokens=3)
    # Keys and values of two heads, 8 wide, in float32.
    assert len(row.prompt) < max(sizes) / (2 * 2 * 8 * 4) < 3 * len(row.prompt)
