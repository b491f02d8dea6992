"""What the further experiments write, against plain transformers and TransformerLens."""

from dataclasses import replace

import pytest
import tiny_models
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

import sync_comm as sc
from intent_interp.runtime.jacobian import lens_rows
from sync_comm.experiments import directions
from sync_comm.experiments.earlier_interface import coefficient_writes
from sync_comm.experiments.late_writes import restored
from sync_comm.sending.states import coefficients, word_directions

INVENTORY = sc.Inventory(["a", "b", "c", "red"])
LAYOUT = sc.Layout(instruction="Go\n", filler="_", question="{question}>", chat=False)
MESSAGE = sc.Message.from_words({"K": ["a", "b"], "T": ["c"]}, INVENTORY)
NEUTRAL, TEXT, SLOTS = "Go\nK: _, _\nT: _, _\n", "Go\nK: a, b\nT: c, _\n", [6, 9, 14]


@pytest.fixture
def receiver(model):
    return sc.Receiver(model, INVENTORY, layout=LAYOUT, depth=0, gamma=2)


def log_prob(receiver, delivery):
    channel = receiver._routes.channel
    return channel.name_log_probs(delivery, ["why"], channel.prefix)[0, 0].item()


def states(reference, text, layer=1):
    return reference.run(reference.tokenizer.encode(text))[1][layer]


def offsets(receiver, source, lens=None):
    sources = directions.Sources(receiver._routes, [MESSAGE], [1], receiver.gamma, lens)
    [edit] = sources.deliveries(source, 1)[0].edits
    assert (edit.layer, edit.operation, list(edit.positions)) == (1, "add", SLOTS)
    return edit.values


@pytest.mark.parametrize("cut", [0, 1, 2, 3])
@torch.no_grad()
def test_a_restore_equals_surgery_on_the_finished_cache(tiny, receiver, cut):
    [written] = receiver._routes.write([MESSAGE], receiver._write)
    network, encode = tiny.reference.network, tiny.reference.tokenizer.encode
    message = torch.tensor([encode(NEUTRAL)])

    def write(module, args, output):
        output[0, SLOTS] += written.edits[0].values

    with tiny.reference.blocks[0].register_forward_hook(write):
        cache = network(message).past_key_values
    cache.layers[: cut + 1] = network(message).past_key_values.layers[: cut + 1]
    logits = network(torch.tensor([encode("why> ")]), past_key_values=cache).logits[0]
    expected = logits.log_softmax(dim=-1)[[-2, -1], encode(" K")].sum().item()

    [[found]] = restored(receiver._routes.channel, [written], [cut])
    assert log_prob(receiver, found) == pytest.approx(expected, abs=2e-3)
    ends = [log_prob(receiver, each) for each in (written, replace(written, edits=()))]
    assert [abs(end - expected) < 2e-3 for end in ends] == [cut == 0, cut == 3]


def test_embeddings_equal_text_even_for_a_word_of_several_tokens(receiver):
    message = sc.Message.from_words({"K": ["a", "red"], "T": ["c"]}, INVENTORY)
    [found] = directions.Sources(receiver._routes, [message], [1], 2, None).deliveries(
        "embeddings", 1
    )
    [text] = receiver._routes.text([message])
    assert "red" not in found.text
    assert log_prob(receiver, found) == pytest.approx(log_prob(receiver, text), abs=1e-3)


def test_one_context_and_scene_matched_directions(tiny, receiver):
    def difference(lead, word):
        return states(tiny.reference, lead + word)[-1] - states(tiny.reference, lead + "_")[-1]

    one = torch.stack([difference("Go\nQUEB: ", word) for word in "abc"])
    matched = torch.stack([difference(NEUTRAL[:i], w) for i, w in zip(SLOTS, "abc", strict=True)])
    assert_close(offsets(receiver, "one-context"), 2 * one, atol=2e-3, rtol=1e-3)
    assert_close(offsets(receiver, "scene-matched"), 2 * matched, atol=2e-3, rtol=1e-3)


def test_matched_norms_keep_one_direction_and_take_the_others_length(tiny, receiver):
    native = (states(tiny.reference, TEXT) - states(tiny.reference, NEUTRAL))[SLOTS]
    fitted = offsets(receiver, "twelve-contexts")
    for source, direction, length in [
        ("fitted-at-native-norm", fitted, native),
        ("native-at-fitted-norm", native, fitted),
    ]:
        expected = normalize(direction) * length.norm(dim=1, keepdim=True)
        assert_close(offsets(receiver, source), expected, atol=2e-3, rtol=1e-3)


@tiny_models.needs_bridge
def test_lens_rows_equal_those_of_a_whole_jacobian_lens(model, receiver, monkeypatch):
    from transformer_lens.tools.analysis import JacobianLens

    corpus = ["a first short text", "and then a second."]
    lens = JacobianLens.fit(
        model.hooked, corpus, corpus="two", source_layers=[0, 1], skip_first_positions=4
    )
    tokens = torch.cat([model.hooked.to_tokens(text) for text in corpus])
    found = lens_rows(receiver._routes.channel.runtime.backend, tokens, [5, 70], [0, 1], skip=4)
    for layer in (0, 1):
        expected = lens.lens_vectors(model.hooked, [5, 70], layer)
        assert_close(found[:, layer], expected, atol=1e-3, rtol=1e-3)
    assert all(weights.grad is None for weights in model.hooked.parameters())

    lengths = offsets(receiver, "twelve-contexts").norm(dim=1, keepdim=True)
    # One token per byte: each word's first is the space before it.
    row = lens.lens_vectors(model.hooked, model.tokenizer.encode(" "), 1)
    assert_close(offsets(receiver, "jacobian-lens", lens), normalize(row) * lengths)


def test_the_elastic_net_finds_planted_coefficients_and_no_negative_one():
    words = 5 * torch.eye(6, 40)
    found = coefficients(torch.tensor([[3.0, 0, -2, 1, 0, 0]]) @ normalize(words), words)
    assert_close(found, torch.tensor([[3.0, 0, 0, 1, 0, 0]]), atol=0.1, rtol=0)


def test_the_coefficient_writer_leaves_each_slot_holding_its_own_word(receiver):
    [edit] = coefficient_writes(receiver._routes, [MESSAGE], (1,))[0].edits
    words = word_directions(receiver._routes.channel.runtime, INVENTORY, [1])[:, 0]
    held = coefficients(edit.values, words)
    assert held.argmax(dim=1).tolist() == [0, 1, 2]
