"""The logit lens, head ablation and the readout axis, against plain transformers."""

import pytest
import tiny_models
import torch
from reference import adding, random_vector
from torch.nn.functional import normalize
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime import runtime_of

PROMPTS = ["Hi", "A longer one."]
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


def lens_logits(lens, prompt, layer):
    rows = lens.tokens.query("prompt_index == @prompt and layer == @layer")
    return torch.tensor(
        rows.pivot(index="position", columns="prediction_id", values="logit").values
    ).float()


def test_the_last_layers_lens_is_the_models_own_logits(pair):
    lens = ii.logit_lens(pair.model, PROMPTS, layers=-1, positions="all", top=259)
    for index, prompt in enumerate(PROMPTS):
        logits, _ = pair.reference.run(pair.reference.encode(prompt))
        assert_close(lens_logits(lens, index, 3), logits, **CLOSE)
    assert lens.table["agreement"].tolist() == [1]


def test_an_earlier_layers_lens_is_the_model_cut_short_there(tiny):
    tokens = tiny.reference.encode("Hi")
    _, states = tiny.reference.run(tokens)
    logits, _ = tiny.reference.run(tokens, changes=[(3, "all", lambda _: states[1])])
    lens = ii.logit_lens(
        tiny.model, "Hi", positions=[0, -1], top=259, token_sets={"a": ["ab", "c"]}
    )
    assert_close(lens_logits(lens, 0, 1), logits[[0, -1]], **CLOSE)
    mass = logits[-1].softmax(dim=0)[tiny.reference.tokenizer.encode("ac")].sum().item()
    assert lens.table.query("layer == 1")["mass"].item() == pytest.approx(mass, rel=1e-3)
    assert lens.tokens.groupby("position")["token"].first().tolist() == ["<|start|>", ":"]


def test_the_lens_is_steered_exactly_once(tiny):
    vector, tokens = 5 * random_vector(), tiny.reference.encode("Hi")
    with ii.steer(tiny.model, vector, 1, 1.0):
        lens = ii.logit_lens(tiny.model, "Hi", positions="all", top=259)
    logits, _ = tiny.reference.run(tokens, changes=[adding(1, vector)])
    assert_close(lens_logits(lens, 0, 3), logits, **CLOSE)


def test_the_readout_axis_is_where_the_wanted_tokens_gain_most(pair):
    def lead(vector):
        logits, _ = pair.reference.run([5], changes=[(3, "all", lambda _: vector)])
        return logits[0, [7, 8]].mean() - logits[0, 9]

    # So near the origin that every norm is linear.
    slopes = torch.stack([lead(1e-5 * axis) - lead(-1e-5 * axis) for axis in torch.eye(32)])
    found = runtime_of(pair.model).readout_axis([7, 8], [9])
    assert_close(found, normalize(slopes, dim=0), atol=1e-3, rtol=0)
    assert all(weights.grad is None for weights in pair.model.hooked.parameters())


def test_the_readout_axis_of_a_large_vocabulary_is_its_rows_difference():
    network = tiny_models.network("llama", vocab_size=4096)
    expected = normalize(network.lm_head.weight[7] - network.lm_head.weight[9], dim=0)
    assert_close(runtime_of(tiny_models.load(network)).readout_axis([7], [9]), expected)


def output_projection(block):
    ends = ("attn.o_proj", "attn.c_proj", "attention.dense")
    return next(module for name, module in block.named_modules() if name.endswith(ends))


def next_token(reference, prompt):
    return reference.run(reference.encode(prompt))[0][-1].double().log_softmax(dim=0)


def test_each_heads_kl_equals_that_of_zeroing_its_slice_alone(pair):
    found = ii.ablate_heads(pair.model, PROMPTS, layers=1, site="head_output").table
    intact = [next_token(pair.reference, prompt) for prompt in PROMPTS]
    for head in range(4):
        keep = torch.ones(4, 8).index_fill(0, torch.tensor([head]), 0).flatten()
        projection = output_projection(pair.reference.blocks[1])
        with projection.register_forward_pre_hook(lambda _, args, keep=keep: (args[0] * keep,)):
            ablated = [next_token(pair.reference, prompt) for prompt in PROMPTS]
        nats = [(p.exp() * (p - q)).sum().item() for p, q in zip(intact, ablated, strict=True)]
        assert found["effect"][head] == pytest.approx(sum(nats) / 2, rel=1e-2, abs=1e-6)


def test_a_query_is_ablated_apart_from_the_head_that_shares_its_keys(tiny):
    keep = torch.ones(4, 8).index_fill(0, torch.tensor([1]), 0).flatten()
    queries = tiny.reference.blocks[2].self_attn.q_proj
    with queries.register_forward_hook(lambda _, __, output: output * keep):
        expected = tiny.reference.generate(PROMPTS[1], 8)
    assert ii.ablate(tiny.model, {2: 1}).generate(PROMPTS[1], max_new_tokens=8) == expected
    assert tiny.model.generate(PROMPTS[1], max_new_tokens=8) != expected


def test_a_mean_ablation_writes_the_heads_mean_over_all_but_first_tokens(tiny):
    projection, seen = output_projection(tiny.reference.blocks[1]), []
    with projection.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, 1:])):
        for prompt in PROMPTS:
            next_token(tiny.reference, prompt)
    mean = torch.cat(seen).mean(dim=0)
    is_head = torch.arange(32) // 8 == 2
    with projection.register_forward_pre_hook(
        lambda _, args: (torch.where(is_head, mean, args[0]),)
    ):
        expected = tiny.reference.run(tiny.reference.encode("Other"))[0][-1:]
    with ii.ablate(tiny.model, {1: [2]}, site="head_output", value="mean", prompts=PROMPTS):
        lens = ii.logit_lens(tiny.model, "Other", top=259)
    assert_close(lens_logits(lens, 0, 3), expected, **CLOSE)
