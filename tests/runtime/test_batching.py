"""Work is shared and cut into batches without changing any answer."""

import numpy as np
import pytest
import scipy.stats
import tiny_models
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import random_vector
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime.packing import Key, pack

OPENING = "Here is an opening that all of these prompts share. "
PROMPTS = [OPENING + ending for ending in ("A quilt.", "A table.", "Bread, twice.", "So?")]
STIMULI = ii.Stimuli(PROMPTS, list("abab"))


def tokens_in(shapes):
    return sum(lanes * slots for lanes, slots in shapes)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=25),
    st.sampled_from([1, 40]),
)
def test_in_a_tree_each_token_sees_exactly_its_own_prefix(patterns, stretch):
    sequences = sorted([Key(token) for token in row for _ in range(stretch)] for row in patterns)
    packing = pack(sequences, tree=True, device=torch.device("cpu"))
    for keys, path in zip(sequences, packing.paths, strict=True):
        [lane], slots = {slot // packing.tokens.shape[1] for slot in path}, torch.tensor(path)
        slots %= packing.tokens.shape[1]
        assert packing.tokens[lane, slots].tolist() == [token for token, _ in keys]
        assert packing.positions[lane, slots].tolist() == list(range(len(keys)))
        assert packing.visible[lane, slots].sum(dim=1).tolist() == list(range(1, len(keys) + 1))
        assert packing.visible[lane, slots][:, slots].tril().sum() == sum(range(len(keys) + 1))


@tiny_models.needs_bridge
def test_each_distinct_prefix_is_forwarded_once(tiny, forwarded):
    ii.collect(tiny.model, STIMULI)
    rows = [tuple(tiny.reference.encode(prompt)) for prompt in PROMPTS]
    assert tokens_in(forwarded) == len({row[: i + 1] for row in rows for i in range(len(row))})


def test_prompts_that_fill_several_lanes_equal_the_reference(tiny):
    prompts = [f"{OPENING}{n} " + "and so on " * (n % 7) for n in range(30)]
    found = tiny.model.generate(prompts, max_new_tokens=3)
    assert found == [tiny.reference.generate(prompt, 3) for prompt in prompts]


def test_conditions_share_one_prefill(tiny, forwarded):
    ii.sweep(
        tiny.model, PROMPTS[0], random_vector(), layers=[1, 2], alphas=[1, 2], max_new_tokens=1
    )
    assert tokens_in(forwarded) == len(tiny.reference.encode(PROMPTS[0])) - 1 + 5


def test_collect_stops_at_the_last_layer_it_needs(model):
    ran = []
    with model.hooked.blocks[2].register_forward_hook(lambda *_: ran.append(True)):
        ii.collect(model, STIMULI, layers=[1])
        assert not ran
        ii.collect(model, STIMULI, layers=[2])
        assert ran


@pytest.mark.parametrize(
    "kind", [k for k in tiny_models.KINDS if k in {"llama", "qwen3.5", "gemma3"}]
)
def test_finished_rows_are_dropped_and_the_rest_are_unchanged(kind, monkeypatch):
    pair, stops = tiny_models.pair(kind), frozenset(range(0, 259, 5))
    monkeypatch.setattr(pair.model._runtime, "_stop_tokens", stops)
    monkeypatch.setattr(pair.reference, "stop_tokens", stops)
    prompts, lanes = [f"Prompt {n}" + "!" * n for n in range(10)], []
    vector = 5 * random_vector()
    with tiny_models.watching(pair.model, lambda tokens: lanes.append(len(tokens))):
        found = ii.sweep(pair.model, prompts, vector, layers=1, alphas=1, max_new_tokens=12).replies
    changes = [[], [(1, "reply", lambda states: states + vector)]]
    expected = [pair.reference.generate(p, 12, change) for change in changes for p in prompts]
    assert found["reply"].tolist() == expected
    assert lanes[-1] < lanes[2] < 20


def test_a_small_memory_budget_makes_more_batches_with_the_same_answers(model, forwarded):
    expected = ii.collect(model, STIMULI).values
    assert len(forwarded) == 1
    frugal = ii.load_model(model.hooked, tokenizer=model.tokenizer, memory_budget=1)
    assert_close(ii.collect(frugal, STIMULI).values, expected, rtol=1e-3, atol=1e-3)
    assert len(forwarded) == 1 + len(PROMPTS)


def test_samples_depend_on_the_seed_and_not_on_the_batch(model):
    options = {"max_new_tokens": 8, "temperature": 1.0}
    state = torch.get_rng_state()
    first = model.generate(PROMPTS, seed=1, **options)
    assert model.generate(PROMPTS, seed=1, batch_size=1, **options) == first
    assert model.generate(PROMPTS, seed=2, **options) != first
    assert torch.equal(torch.get_rng_state(), state)


def test_samples_follow_the_softmax_at_their_temperature(tiny):
    samples = tiny.model.generate(["Hi"] * 2000, max_new_tokens=1, temperature=0.7)
    chances = (tiny.reference.run(tiny.reference.encode("Hi"))[0][-1] / 0.7).softmax(dim=-1)
    texts = np.array(
        [tiny.model.tokenizer.decode([i], skip_special_tokens=True) for i in range(259)]
    )
    for text in set(texts[chances.topk(5).indices]):
        chance = chances[texts == text].sum().item()
        assert scipy.stats.binomtest(samples.count(text), 2000, chance).pvalue > 0.001


def test_wide_layers_equal_the_reference_and_are_left_as_found():
    network = tiny_models.network("llama", hidden_size=256, head_dim=64, intermediate_size=256)
    reference = tiny_models.Reference(network, tiny_models.tokenizer())
    expected = torch.stack([reference.run(reference.encode(p))[1][0, -1] for p in PROMPTS])
    model = tiny_models.load(network)
    assert_close(ii.collect(model, STIMULI).at(0), expected, rtol=1e-3, atol=0.05)
    linears = [module for module in network.modules() if type(module) is torch.nn.Linear]
    assert not any("forward" in vars(linear) for linear in linears)


@pytest.mark.parametrize("shape", ["one long", "a long opening"])
@pytest.mark.parametrize(
    "kind", [k for k in tiny_models.KINDS if k in {"gpt2", "granite-without-trees"}]
)
def test_the_memory_budget_counts_padding_and_repeated_openings(kind, shape):
    short = [f"{n} " * 20 for n in range(100, 250)]
    prompts = [*short, "x" * 1000] if shape == "one long" else ["x" * 900 + p for p in short[:24]]
    budget, shapes = 1.5e8, []
    network = tiny_models.network(kind, max_position_embeddings=1024, num_hidden_layers=1)
    model = tiny_models.load(network, memory_budget=budget)
    with tiny_models.watching(model, lambda tokens: shapes.append(tokens.shape)):
        ii.collect(model, ii.Stimuli(prompts, ["a"] * len(prompts)))
    # Eager attention holds scores, masked scores and a pattern: 4 heads each, in float32.
    assert max(3 * 4 * 4 * lanes * slots**2 for lanes, slots in shapes) <= budget
