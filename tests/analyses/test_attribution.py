import pytest
import tiny_models
import torch
from reference import Reference, random_vector

import intent_interp as ii

PROMPTS, ANSWERS = ["A cat.", "Two dogs!"], [("a", "b"), ("Yes", "Yak")]


def perturbed(kind, **overrides):
    """With gains and biases that are not 1 and 0, as a new model's are."""
    network, draw = tiny_models.network(kind, **overrides), torch.Generator().manual_seed(0)
    for weights in network.parameters():
        if weights.ndim == 1:
            weights.data += 0.3 * torch.randn(weights.shape, generator=draw)
    return network


def logit_difference(reference, prompt, answers):
    wanted, unwanted = map(reference.tokenizer.encode, answers)
    shared = int(wanted[0] == unwanted[0])
    logits = reference.run(reference.encode(prompt) + wanted[:shared])[0][-1]
    return float(logits[wanted[shared]] - logits[unwanted[shared]])


@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_the_shares_sum_to_the_logit_difference(kind):
    scaled = {"residual_multiplier": 0.5, "embedding_multiplier": 3.0} if "granite" in kind else {}
    reference = Reference(perturbed(kind, **scaled), tiny_models.tokenizer())
    found = ii.attribute(tiny_models.load(perturbed(kind, **scaled)), PROMPTS, answers=ANSWERS)
    expected = [logit_difference(reference, *each) for each in zip(PROMPTS, ANSWERS, strict=True)]
    assert found.values.groupby("prompt")["value"].sum().tolist() == pytest.approx(
        expected, abs=2e-3
    )
    assert found.table["value"].sum() == pytest.approx(sum(expected) / 2, abs=2e-3)
    assert found.plot().layout.xaxis.ticktext[-1] == "MLP"


def test_a_heads_share_is_its_output_through_the_weights():
    reference, outputs = Reference(network := perturbed("gpt2"), tiny_models.tokenizer()), []
    projection = reference.blocks[2].attn.c_proj
    projection.register_forward_pre_hook(lambda _, args: outputs.append(args[0][0, -1]))
    final = reference.run(reference.encode(PROMPTS[0]))[1][-1, -1]
    written = outputs[0][8:16] @ projection.weight[8:16]
    normed = (written - written.mean()) / (final.var(correction=0) + 1e-5).sqrt()
    logits = network.lm_head(normed * network.transformer.ln_f.weight).detach()
    wanted, unwanted = logits[reference.tokenizer.encode("ab")].tolist()
    found = ii.attribute(tiny_models.load(perturbed("gpt2")), PROMPTS[0], answers=("a", "b"))
    [value] = found.table.query("layer == 2 and head == 1")["value"]
    assert value == pytest.approx(wanted - unwanted, abs=1e-4)


def test_a_projection_is_split_up_to_its_layer(tiny, tmp_path):
    vector = random_vector()
    found = ii.load(ii.attribute(tiny.model, PROMPTS, direction=vector, layer=2).save(tmp_path))
    states = [tiny.reference.run(tiny.reference.encode(each))[1][2, -1] for each in PROMPTS]
    assert found.total == pytest.approx(float(sum(states) @ vector / vector.norm() / 2), abs=1e-3)
    assert found.table["layer"].max() == 2


def test_the_planted_head_alone_writes_its_axis(eager):
    found = ii.attribute(eager, ["a+"], direction=torch.eye(32)[2 + 1]).table
    assert found.query("abs(value) > 1e-6")[["layer", "head"]].values.tolist() == [[2, 0]]


def test_half_precision_has_a_small_row_for_its_rounding():
    model = tiny_models.load(perturbed("llama").bfloat16())
    found = ii.attribute(model, PROMPTS[0], answers=("a", "b"))
    assert found.total == pytest.approx(
        float(ii.logprob_margin(model, PROMPTS[:1], "a", "b")[0]), abs=0.05
    )
    assert abs(found.table.set_index("component")["value"]["rounding"]) < 0.05


def test_a_model_whose_parts_do_not_add_up_is_refused(model):
    hook = "blocks.1.hook_resid_post", lambda state, hook: 2 * state
    with model.hooked.hooks([hook]), pytest.raises(ii.ModelError, match="do not add up"):
        ii.attribute(model, PROMPTS, answers=ANSWERS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either answers= or direction="),
        ({"answers": ANSWERS[:1]}, "2 prompts but 1 pairs"),
        ({"answers": [("a", "ab")] * 2}, "start of the other"),
        ({"answers": ANSWERS, "layer": 1}, "layer= is for direction="),
        ({"direction": torch.zeros(32)}, "not zero"),
    ],
)
def test_bad_input_is_refused(model, options, message):
    with pytest.raises(ii.InputError, match=message):
        ii.attribute(model, PROMPTS, **options)
