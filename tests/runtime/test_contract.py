"""Every family, under either kind of TransformerLens object, equals the plain reference."""

import pytest
import torch
from reference import adding, random_vector
from tiny_models import HAS_BRIDGE
from torch.testing import assert_close

import intent_interp as ii

# Of unequal length, with shared openings and an exact repeat.
PROMPTS = ["I made a quilt.", "I made a small oak table today.", "Hi", "I baked", "I made a quilt."]
STIMULI = ii.Stimuli(PROMPTS, list("ababa"))
SCOPES = ["reply", "prompt", "all"]
N_TOKENS = 8
CLOSE = {"rtol": 1e-3, "atol": 1e-3}


def push(pair, layer=1, seed=0):
    """A vector as long as the layer's residual, so that it changes the replies."""
    states = pair.reference.run(pair.reference.encode(PROMPTS[0]))[1]
    return random_vector(seed=seed) * states[layer, -1].std()


def last_states(reference, changes=()):
    return torch.stack(
        [reference.run(reference.encode(text), changes=changes)[1][:, -1] for text in PROMPTS]
    )


@pytest.mark.parametrize("batch_size", [None, 2])
def test_activations_equal_the_reference(pair, batch_size):
    found = ii.collect(pair.model, STIMULI, batch_size=batch_size).values
    assert_close(found, last_states(pair.reference), **CLOSE)


def test_means_skip_padding_and_the_first_token(pair):
    states = [pair.reference.run(pair.reference.encode(text))[1] for text in PROMPTS]
    expected = torch.stack([each[:, 1:].mean(dim=1) for each in states])
    assert_close(ii.collect(pair.model, STIMULI, at="mean").values, expected, **CLOSE)


def test_a_response_is_read_as_its_mean_in_the_assistants_turn(pair):
    responses = ["Lovely!", "No.", "Hello to you", "What?", "Fix the hem."]
    expected = []
    for text, response in zip(PROMPTS, responses, strict=True):
        prompt = pair.reference.encode(text)
        states = pair.reference.run(prompt + pair.reference.tokenizer.encode(response))[1]
        expected.append(states[:, len(prompt) :].mean(dim=1))
    found = ii.collect(pair.model, ii.Stimuli(PROMPTS, STIMULI.labels, responses=responses))
    assert_close(found.values, torch.stack(expected), **CLOSE)


@pytest.mark.parametrize("scope", SCOPES)
def test_cached_steered_replies_equal_the_uncached_reference(pair, scope):
    vector, alphas = push(pair), [-1.0, 0.0, 1.0]
    found = ii.sweep(
        pair.model,
        PROMPTS,
        vector,
        layers=[1],
        alphas=alphas,
        positions=scope,
        max_new_tokens=N_TOKENS,
    ).replies
    expected = [
        [pair.reference.generate(p, N_TOKENS, [adding(1, alpha * vector, scope)]) for p in PROMPTS]
        for alpha in alphas
    ]
    assert [found.query("alpha == @alpha")["reply"].tolist() for alpha in alphas] == expected
    assert expected[0] != expected[1] != expected[2]


def test_log_probability_margins_equal_the_reference(pair):
    vector = push(pair)
    changes = [adding(1, vector)]
    expected = [
        pair.reference.log_prob(p, "Well done", changes) - pair.reference.log_prob(p, "W?", changes)
        for p in PROMPTS
    ]
    with ii.steer(pair.model, vector, 1, 1.0):
        found = ii.logprob_margin(pair.model, PROMPTS, "Well done", "W?")
    assert found == pytest.approx(expected, abs=5e-3)


def test_projecting_out_at_several_layers_equals_the_reference(pair):
    unit = torch.nn.functional.normalize(random_vector(), dim=0)
    changes = [(layer, "all", lambda h: h - 0.5 * (h @ unit)[:, None] * unit) for layer in (0, 2)]
    with ii.steer(pair.model, 3 * unit, [0, 2], 0.5, positions="all", mode="project_out"):
        found = ii.collect(pair.model, STIMULI).values
    assert_close(found, last_states(pair.reference, changes), **CLOSE)


def test_writes_to_chosen_tokens_equal_the_reference(pair):
    vectors = torch.stack([push(pair, seed=1), push(pair, seed=2)])
    changes = [(1, [4, -2], lambda _: vectors)]
    with ii.intervene(pair.model, [ii.Edit(1, vectors, operation="set", positions=[4, -2])]):
        found = ii.collect(pair.model, STIMULI).values
    assert_close(found, last_states(pair.reference, changes), **CLOSE)


def test_zeroing_a_heads_output_equals_zeroing_its_slice_of_the_projections_input(pair):
    block = pair.reference.blocks[1]
    projection = next(
        module
        for name, module in block.named_modules()
        if name.endswith(("attn.o_proj", "attn.c_proj", "attention.dense"))
    )
    keep = torch.ones(4, 8).index_fill(0, torch.tensor([2]), 0).flatten()
    with projection.register_forward_pre_hook(lambda _, args: (args[0] * keep,)):
        expected = last_states(pair.reference)
    edit = ii.Edit(1, 0.0, operation="set", site="head_output", heads=[2], positions="all")
    with ii.intervene(pair.model, [edit]):
        assert_close(ii.collect(pair.model, STIMULI).values, expected, **CLOSE)
    assert not torch.allclose(expected, last_states(pair.reference), **CLOSE)


def test_zeroing_a_query_makes_that_head_alone_attend_uniformly(pair):
    tokens, patterns = torch.tensor([[5, 9, 70, 3, 41]]), []
    record = [("blocks.1.attn.hook_pattern", lambda value, hook: patterns.append(value[0, :, -1]))]
    edit = ii.Edit(1, 0.0, operation="set", site="query", heads=[2], positions="all")
    with torch.no_grad():
        pair.model.hooked.run_with_hooks(tokens, fwd_hooks=record)
        with ii.intervene(pair.model, [edit]):
            pair.model.hooked.run_with_hooks(tokens, fwd_hooks=record)
    before, after = patterns
    assert_close(after[2], torch.full((5,), 0.2))
    assert_close(after[[0, 1, 3]], before[[0, 1, 3]])


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_direct_call_is_steered_once_at_each_rows_last_real_token(pair, side):
    vector, rows = push(pair), [pair.reference.encode(text) for text in PROMPTS[:3]]
    pad = {"batch_first": True, "padding_side": side}
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], **pad)
    mask = torch.nn.utils.rnn.pad_sequence([torch.ones(len(row)).long() for row in rows], **pad)
    with torch.no_grad(), ii.steer(pair.model, vector, 1, 1.0):
        logits = pair.model.hooked(tokens, attention_mask=mask)
    for row, found, real in zip(rows, logits, mask.bool(), strict=True):
        assert_close(found[real], pair.reference.run(row, changes=[adding(1, vector)])[0], **CLOSE)


@pytest.mark.parametrize("site", ["resid_pre", "resid_mid", "attn_out", "mlp_out"])
def test_a_write_at_any_site_reaches_the_residual_stream_or_is_refused(pair, site):
    edits, clean = [ii.Edit(1, 1e5 * random_vector(), site=site)], ii.collect(pair.model, STIMULI)
    if site == "resid_mid" and HAS_BRIDGE:
        with pytest.raises(ii.InputError, match="not the residual stream"):
            ii.intervene(pair.model, edits)
        return
    with ii.intervene(pair.model, edits):
        moved = (ii.collect(pair.model, STIMULI).at(1) - clean.at(1)) / 1e5
    assert_close(moved, random_vector().expand_as(moved), rtol=0, atol=0.02)
