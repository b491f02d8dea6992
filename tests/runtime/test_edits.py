"""An edit does what it says: beside other edits, under any generator, and under autograd."""

import inspect

import pytest
import tiny_models
import torch
from reference import adding, random_vector
from torch.testing import assert_close

import intent_interp as ii

PROMPT = "I made a quilt."
STIMULI = ii.Stimuli([PROMPT], ["a"])
POINT = "blocks.1.hook_resid_post"
FIRST = random_vector(seed=1)
# At a slant to the first, or removing them in turn would remove their span anyway.
SECOND, THIRD = FIRST + 0.5 * random_vector(seed=2), FIRST - random_vector(seed=3)
CLOSE = {"rtol": 1e-3, "atol": 1e-3}


def nearest(states, directions, products):
    """The states moved least so that they have these dot products with the directions."""
    basis = torch.stack(directions).double()
    gaps = torch.tensor(products).double() - states.double() @ basis.T
    return (states + gaps @ torch.linalg.pinv(basis, rtol=1e-6).T).float()


def direct(tiny):
    with torch.no_grad():
        tokens = torch.tensor([tiny.reference.encode(PROMPT)])
        return tiny.model.hooked.run_with_cache(tokens, names_filter=POINT)[1][POINT][0]


@pytest.mark.parametrize(
    "directions",
    [[FIRST, SECOND], [FIRST, SECOND, THIRD], [FIRST, -2 * FIRST, SECOND, FIRST + SECOND]],
)
def test_directions_projected_out_in_full_lose_their_span(tiny, directions):
    expected = nearest(ii.collect(tiny.model, STIMULI).at(1), directions, [0] * len(directions))
    with ii.intervene(
        tiny.model, [ii.Edit(1, each, operation="project_out") for each in directions]
    ):
        assert_close(ii.collect(tiny.model, STIMULI).at(1), expected, **CLOSE)


def test_nested_blocks_remove_the_span_only_on_the_tokens_that_both_edit(tiny):
    clean = direct(tiny)
    expected = torch.cat(
        [nearest(clean[:-1], [FIRST], [0]), nearest(clean[-1:], [FIRST, SECOND], [0, 0])]
    )
    with (
        ii.steer(tiny.model, SECOND, 1, 1, mode="project_out"),
        ii.steer(tiny.model, FIRST, -3, 1, mode="project_out", positions="all"),
    ):
        assert_close(direct(tiny), expected, **CLOSE)
        assert_close(
            ii.collect(tiny.model, STIMULI, at="mean").at(1)[0], expected[1:].mean(0), **CLOSE
        )


def test_clamps_and_projections_at_one_place_all_hold(model):
    edits = [
        ii.Edit(1, FIRST, operation="clamp", strength=2),
        ii.Edit(1, SECOND, operation="project_out"),
        ii.Edit(1, THIRD, operation="clamp", strength=0),
    ]
    products = [2 * FIRST.square().sum().item(), 0, 0]
    expected = nearest(ii.collect(model, STIMULI).at(1), [FIRST, SECOND, THIRD], products)
    with ii.intervene(model, edits):
        assert_close(ii.collect(model, STIMULI).at(1), expected, **CLOSE)


def test_an_addition_between_two_projections_keeps_them_in_turn(model):
    clean = ii.collect(model, STIMULI).at(1)
    expected = nearest(nearest(clean, [FIRST], [0]) + THIRD, [SECOND], [0])
    first, second = (ii.Edit(1, each, operation="project_out") for each in (FIRST, SECOND))
    with ii.intervene(model, [first, ii.Edit(1, THIRD), second]):
        assert_close(ii.collect(model, STIMULI).at(1), expected, **CLOSE)


GREEDY = {"max_new_tokens": 6, "do_sample": False}
OWN = {**GREEDY, "stop_at_eos": False, "verbose": False}
GENERATORS = {
    "uncached": lambda hooked, tokens: hooked.generate(tokens, use_past_kv_cache=False, **OWN),
    "streamed": lambda hooked, tokens: torch.cat(
        list(hooked.generate_stream(tokens, use_past_kv_cache=False, return_type="tokens", **OWN)),
        1,
    ),
} | (
    {
        "hf, uncached": lambda hooked, tokens: hooked.hf_generate(
            tokens, use_cache=False, **GREEDY
        ),
        "in chunks": lambda hooked, tokens: hooked.original_model.generate(
            input_ids=tokens, prefill_chunk_size=5, **GREEDY
        ),
        "with drafts": lambda hooked, tokens: hooked.original_model.generate(
            tokens, prompt_lookup_num_tokens=3, **GREEDY
        ),
    }
    if tiny_models.HAS_BRIDGE
    else {}
)


@pytest.mark.parametrize("scope", ["reply", "prompt", [2, -2]])
@pytest.mark.parametrize("generator", GENERATORS)
def test_a_direct_generate_is_steered_alike_however_it_feeds_the_model(tiny, generator, scope):
    tokens, vector = tiny.reference.encode("a: quilt, a: quilt"), 5 * FIRST
    with ii.intervene(tiny.model, ii.Edit(1, vector, positions=scope)):
        output = GENERATORS[generator](tiny.model.hooked, torch.tensor([tokens]))[0].tolist()
    end = len(tokens)
    assert output[:end] == tokens
    assert len(output) > end + 2
    where = scope if isinstance(scope, str) else [2, end - 2]
    logits = tiny.reference.run(output, end, [adding(1, vector, where)])[0]
    assert output[end:] == logits[end - 1 : -1].argmax(dim=-1).tolist()
    assert "generate" not in vars(tiny.model.hooked)


@pytest.mark.parametrize("mode", ["add", "project_out"])
def test_a_vector_gets_its_gradient_and_is_used_as_it_is_trained(tiny, mode):
    tokens, ours = torch.tensor([tiny.reference.encode(PROMPT)]), FIRST.clone().requires_grad_()

    def edit(_, __, states):
        unit = ours / ours.norm()
        change = ours if mode == "add" else -(states @ unit)[..., None] * unit
        return states + 0.5 * change

    with ii.steer(tiny.model, ours, 1, 0.5, mode=mode, positions="all"):
        for _ in range(2):
            with tiny.reference.blocks[1].register_forward_hook(edit):
                [expected] = torch.autograd.grad(
                    tiny.reference.network(tokens).logits[0, -1, 7], ours
                )
                states = tiny.reference.run(tokens[0].tolist())[1]
            [found] = torch.autograd.grad(tiny.model.hooked(tokens)[0, -1, 7], ours)
            assert_close(found, expected, **CLOSE)
            assert_close(ii.collect(tiny.model, STIMULI).at(1)[0], states[1, -1], **CLOSE)
            with torch.no_grad():
                ours += SECOND


def test_a_vector_computed_from_one_that_has_since_been_trained_is_refused(model):
    trained, tokens = torch.zeros(32, requires_grad=True), torch.tensor([[5, 6]])
    with ii.steer(model, FIRST + trained, 1, 1):
        [gradient] = torch.autograd.grad(model.hooked(tokens).sum(), trained)
        with torch.no_grad():
            trained -= gradient
        with pytest.raises(ii.InputError, match="Compute it again"):
            model.hooked(tokens)


def test_an_alpha_that_requires_a_gradient_is_refused(model):
    with pytest.raises(ii.InputError, match="Multiply the vector"):
        inspect.unwrap(ii.steer)(model, FIRST, 1, torch.ones((), requires_grad=True))


def test_a_vector_that_requires_a_gradient_can_be_swept(model, tmp_path):
    options = {"layers": 1, "alphas": 5, "max_new_tokens": 3}
    found = ii.sweep(model, PROMPT, FIRST.clone().requires_grad_(), run_folder=tmp_path, **options)
    assert found.replies.equals(ii.sweep(model, PROMPT, FIRST, **options).replies)


@pytest.mark.parametrize("shape", [(1, 32), (32, 1), (1, 1, 32)])
def test_a_row_or_a_column_steers_as_a_vector(model, shape):
    expected = ii.collect(model, STIMULI).at(1) + 2 * FIRST
    for steering in (
        ii.steer(model, FIRST.reshape(shape).numpy(), 1, 2),
        ii.intervene(model, ii.Edit(1, FIRST.reshape(shape), strength=2)),
    ):
        with steering:
            assert_close(ii.collect(model, STIMULI).at(1), expected, **CLOSE)
