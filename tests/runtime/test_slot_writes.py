"""On every family, SYNC's directions and writes equal a plain uncached reference.

The tokenizer has one token per byte, so words and the filler are several tokens long.
"""

import pytest
import torch
from reference import adding
from torch.testing import assert_close

import sync_comm as sc

INVENTORY = sc.Inventory(["a", "red", "so"])
LAYOUT = sc.Layout(
    instruction="Go\n",
    line="{name}:{slots}\n",
    separator=",",
    filler="__",
    question="{question}>",
    chat=False,
)
MESSAGE = sc.Message.from_words({"K": {"a": 200, "so": 100}, "T": ["red"]}, INVENTORY)
NEUTRAL, SLOTS = "Go\nK:__,__\nT:__,__\n", [6, 9, 14]
QUESTIONS = ["red?", "which a?"]


def last_state(reference, text):
    return reference.run(reference.tokenizer.encode(text))[1][:, -1]


def reference_direction(reference, word):
    """Also that of a longer word's token, if `word` is its opening."""
    differences = []
    for n_slots in (2, 4):
        for before in ("Go\nQUEB:", "Go\nQUEB:" + ",".join(["__"] * n_slots) + "\nXALO:"):
            for slot in range(n_slots):
                lead = before + "__," * slot
                differences.append(
                    last_state(reference, lead + word)
                    - last_state(reference, lead + "__" * len(word))
                )
    return torch.stack(differences).mean(dim=0)


def test_directions_equal_the_mean_over_twelve_contexts(pair):
    found = sc.Receiver(pair.model, INVENTORY, depth=[0, 0.5], layout=LAYOUT).dictionary
    expected = torch.stack([reference_direction(pair.reference, word) for word in INVENTORY], dim=1)
    assert found.layers == [0, 2]
    assert_close(found.values, expected[[0, 2]], rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("depth", [0.25, [0, 0.5]], ids=["one layer", "a band"])
def test_a_write_equals_the_neutral_state_plus_the_weighted_direction(pair, depth):
    receiver, reference = (
        sc.Receiver(pair.model, INVENTORY, depth=depth, gamma=1.5, layout=LAYOUT, slot_per="word"),
        pair.reference,
    )
    encode = reference.tokenizer.encode
    neutral, shares = reference.run(encode(NEUTRAL))[1], torch.tensor([[1.0], [0.5], [1.0]])
    written = {
        layer: neutral[layer, SLOTS] + 1.5 * shares * receiver.dictionary.at(layer)[[0, 2, 1]]
        for layer in receiver.layers
    }
    changes = [(layer, SLOTS, lambda _, states=states: states) for layer, states in written.items()]
    reading = receiver.read(MESSAGE)
    found = reading.ask(QUESTIONS, details=True)
    for question, row in zip(QUESTIONS, found.itertuples(), strict=True):
        prompt = encode(f"{NEUTRAL}{question}>")
        k, t = (reference.log_prob(prompt, name, changes) for name in (" K", " T"))
        assert (row.likeliest, row.margin) == (
            "K" if k > t else "T",
            pytest.approx(abs(k - t), abs=5e-3),
        )
    expected = [reference.generate(encode(NEUTRAL + text), 6, changes) for text in QUESTIONS]
    assert reading.generate(QUESTIONS, max_new_tokens=6) == expected


def test_each_token_of_a_word_gets_a_slot_and_its_own_direction(tiny):
    receiver = sc.Receiver(tiny.model, INVENTORY, depth=0.25, gamma=1.5, layout=LAYOUT)
    message = sc.Message.from_words({"K": {"so": 200, "up": 100}}, INVENTORY, open_vocabulary=True)
    directions = [reference_direction(tiny.reference, each)[1] for each in ("s", "so", "u", "up")]
    offsets = 1.5 * torch.tensor([[1], [1], [0.5], [0.5]]) * torch.stack(directions)
    prompt = tiny.reference.tokenizer.encode("Go\nK:____,____\nwhy")
    expected = tiny.reference.generate(prompt, 8, [adding(1, offsets, [6, 8, 11, 13])])
    assert receiver.read(message).generate("why", max_new_tokens=8) == expected
    assert expected != tiny.reference.generate(prompt, 8)


def test_the_receivers_own_check_passes(pair):
    assert sc.Receiver(pair.model, INVENTORY, depth=0.25, layout=LAYOUT).check()
