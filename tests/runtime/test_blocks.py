"""What a steering block does to the model, and what it leaves behind."""

import pytest
import torch
from reference import adding, random_vector
from torch.testing import assert_close

import intent_interp as ii

PROMPTS = ["I made a quilt.", "I made a small oak table."]
STIMULI = ii.Stimuli(PROMPTS, ["a", "b"])
VECTOR = 20 * random_vector()
POINT = "blocks.1.hook_resid_post"


def hooks_on(model):
    network = getattr(model.hooked, "original_model", model.hooked)
    modules = {*network.modules(), *model.hooked.modules(), *model.hooked.hook_dict.values()}
    return sum(
        len(module._forward_hooks) + len(module._forward_pre_hooks) + ("forward" in vars(module))
        for module in modules
    ) + sum(len(point.fwd_hooks) for point in model.hooked.hook_dict.values())


def shift(model, before):
    """How far the last token's state at layer 1 has moved."""
    return ii.collect(model, STIMULI, layers=1).at(1) - before.at(1)


def test_the_first_generated_token_is_steered(tiny):
    first = ii.steer(tiny.model, VECTOR, 2, 3.0).generate(PROMPTS, max_new_tokens=1)
    assert first == [tiny.reference.generate(p, 1, [adding(2, 3 * VECTOR)]) for p in PROMPTS]
    assert first != tiny.model.generate(PROMPTS, max_new_tokens=1)


def test_alpha_0_after_alpha_8_equals_the_baseline(model):
    baseline = model.generate(PROMPTS, max_new_tokens=6)
    assert ii.steer(model, VECTOR, 1, 8).generate(PROMPTS, max_new_tokens=6) != baseline
    assert ii.steer(model, VECTOR, 1, 0).generate(PROMPTS, max_new_tokens=6) == baseline


def test_nothing_is_hooked_outside_the_block(model):
    model.generate("Warm up.", max_new_tokens=2)
    before = hooks_on(model)
    steering = ii.steer(model, VECTOR, 1, 1)
    assert hooks_on(model) == before
    with steering:
        assert hooks_on(model) > before
    steering.generate("Hello", max_new_tokens=2)
    assert hooks_on(model) == before


def test_blocks_nest_and_belong_to_the_transformerlens_object(model):
    clean = ii.collect(model, STIMULI)
    with ii.steer(model.hooked, VECTOR, 1, 1):
        with ii.steer(model, VECTOR, -3, 2):
            assert_close(shift(model, clean), 3 * VECTOR.expand(2, -1), rtol=0, atol=1e-3)
        assert_close(shift(model, clean), VECTOR.expand(2, -1), rtol=0, atol=1e-3)


def test_generate_inside_its_own_block_steers_once(model):
    steering = ii.steer(model, VECTOR, 1, 0.3)
    once = steering.generate(PROMPTS, max_new_tokens=6)
    with steering:
        assert steering.generate(PROMPTS, max_new_tokens=6) == once
        assert model.generate(PROMPTS, max_new_tokens=6) == once
    assert ii.steer(model, VECTOR, 1, 0.6).generate(PROMPTS, max_new_tokens=6) != once


def test_edits_of_one_hook_point_act_in_the_order_given(model):
    erase, add = ii.Edit(1, 0.0, operation="set"), ii.Edit(1, VECTOR)
    for edits, expected in ([erase, add], VECTOR), ([add, erase], 0 * VECTOR):
        with ii.intervene(model, edits):
            assert_close(ii.collect(model, STIMULI).at(1), expected.expand(2, -1))


@pytest.mark.parametrize("scope", ["reply", "prompt"])
def test_transformerlens_own_generate_is_steered(tiny, scope):
    tokens = torch.tensor([tiny.reference.encode(PROMPTS[0])])
    with ii.steer(tiny.model, VECTOR, 1, 1, positions=scope):
        output = tiny.model.hooked.generate(
            tokens, max_new_tokens=5, do_sample=False, stop_at_eos=False, verbose=False
        )
    end = tokens.shape[1]
    logits = tiny.reference.run(output[0].tolist(), end, [adding(1, VECTOR, scope)])[0]
    assert output[0, end:].tolist() == logits[end - 1 : -1].argmax(dim=-1).tolist()


def test_the_users_own_hook_acts_and_survives(tiny):
    def push_last_token(value, hook):
        value[:, -1] += VECTOR
        return value

    expected = [tiny.reference.generate(p, 5, [adding(1, VECTOR)]) for p in PROMPTS]
    with tiny.model.hooked.hooks(fwd_hooks=[(POINT, push_last_token)]):
        with ii.steer(tiny.model, VECTOR, 1, 4):
            tiny.model.generate(PROMPTS, max_new_tokens=2)
        assert tiny.model.generate(PROMPTS, max_new_tokens=5) == expected


def test_a_users_pytorch_hook_sees_whole_prompts_too(tiny):
    def push_last_token(module, args):
        args[0][:, -1] += VECTOR

    expected = [tiny.reference.generate(p, 5, [adding(1, VECTOR)]) for p in PROMPTS]
    with tiny.model.hooked.blocks[2].register_forward_pre_hook(push_last_token):
        assert tiny.model.generate(PROMPTS, max_new_tokens=5) == expected


def test_resetting_hooks_does_not_switch_a_block_off(model):
    tokens = torch.tensor([[3, 4, 5]])
    with torch.no_grad(), ii.steer(model, VECTOR, 1, 1):
        steered = model.hooked(tokens)
        model.hooked.reset_hooks()
        assert_close(model.hooked(tokens), steered)


def test_ctrl_c_leaves_no_hook_behind(model):
    baseline, before = model.generate(PROMPTS, max_new_tokens=4), hooks_on(model)

    def interrupt(*_):
        raise KeyboardInterrupt

    with model.hooked.blocks[2].register_forward_hook(interrupt):
        for call in (
            lambda: ii.steer(model, VECTOR, 1, 1).generate(PROMPTS),
            lambda: ii.sweep(model, PROMPTS, VECTOR, layers=[1], alphas=[1]),
            lambda: ii.collect(model, STIMULI),
        ):
            with pytest.raises(KeyboardInterrupt):
                call()
    assert hooks_on(model) == before
    assert torch.is_grad_enabled()
    assert model.generate(PROMPTS, max_new_tokens=4) == baseline


def test_analyses_that_need_a_baseline_refuse_to_run_in_a_block(model):
    with ii.steer(model, VECTOR, 1, 1) as steering:
        for call in (
            lambda: ii.sweep(model, PROMPTS, VECTOR, layers=[1], alphas=[1]),
            lambda: ii.localize(model, ii.load_stimuli("reply-language")),
            lambda: steering.compare(PROMPTS),
        ):
            with pytest.raises(ii.ModelError, match="unsteered baseline"):
                call()


def test_compare_shows_both_replies_as_text(model):
    steering, prompts = ii.steer(model, VECTOR, 1, 1), ["<b>bold</b> costs $5"]
    comparison = steering.compare(prompts, max_new_tokens=4)
    assert comparison.table.to_dict("list") == {
        "prompt": prompts,
        "unsteered": model.generate(prompts, max_new_tokens=4),
        "steered": steering.generate(prompts, max_new_tokens=4),
    }
    assert "&lt;b&gt;bold&lt;/b&gt; costs $5" in comparison._repr_html_()
    assert repr(comparison).startswith(f"{prompts[0]}\n  unsteered: ")
    assert repr(comparison).endswith(repr(comparison.table["steered"][0]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: ii.steer(m, VECTOR, 4, 1), "Layer 4 is out of range"),
        (lambda m: ii.steer(m, VECTOR, -5, 1), "Layer -5 is out of range"),
        (lambda m: ii.steer(m, VECTOR, None, None), "localize selected none"),
        (lambda m: ii.steer(m, VECTOR[:5], 1, 1), "width 32"),
        (lambda m: ii.steer(m, VECTOR * torch.nan, 1, 1), "NaN"),
        (lambda m: ii.steer(m, VECTOR, 1, float("inf")), "finite"),
        (lambda m: ii.steer(m, VECTOR, 1, 1, positions="last"), "'reply', 'prompt', 'all'"),
        (lambda m: ii.steer(m, 0 * VECTOR, 1, 1, mode="project_out"), "zero vector"),
        (lambda m: ii.intervene(m, [ii.Edit(1, VECTOR[:5])]), "width 32"),
        (lambda m: ii.intervene(m, [ii.Edit(1, 0.0, site="query", heads=[4])]), "0 to 3"),
        (lambda m: ii.intervene(m, [ii.Edit(1, 0.0, positions=[99])]).generate("Hi"), "not fit"),
        (lambda m: ii.collect(m, STIMULI, layers=[0, 9]), "Layer 9 is out of range"),
        (lambda m: ii.collect(m, STIMULI, at="response"), "needs stimuli with responses"),
        (lambda m: m.generate(["Fine", " "]), "Prompt 1 is empty"),
        (lambda m: m.generate([]), "empty"),
        (lambda m: m.generate(STIMULI.table), "one of its columns"),
        (lambda m: m.generate([{"role": "system", "content": "A"}], system="B"), "already"),
        (lambda m: m.generate(["Fine", None]), "Prompt 1 must be a string"),
        (lambda m: m.generate(["Fine", "x" * 300]), r"Prompt 1 \('xxx.* 307 tokens.* longer than"),
        (lambda m: ii.logprob_margin(m, ["A", "x" * 300], ["B", "C"], "D"), "Prompt 1 "),
        (lambda m: ii.collect(m, ii.Stimuli(["A", "x" * 300], [0, 1])), "Stimulus 1 "),
        (lambda m: m.generate("x" * 200, max_new_tokens=100), "plus 100 to generate"),
        (lambda m: m.generate("Hi", temperature=-1.0), "at least 0"),
    ],
)
def test_bad_input_is_refused_before_any_forward_pass(model, forwarded, call, cause):
    with pytest.raises(ii.InputError, match=cause):
        call(model)
    assert forwarded == []
