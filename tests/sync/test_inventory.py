import pickle

import numpy as np
import pytest

from intent_interp.core.errors import InputError
from sync_comm.inventory import MAX_INVENTORY, Inventory


def test_the_default_order_is_frozen():
    """Every packet ever sent with the default inventory depends on this."""
    inventory = Inventory.default()
    assert (len(inventory), inventory.fingerprint) == (232, "a19adccdc3e65070")


def test_the_default_leaves_out_the_filler_and_the_scenes_nouns():
    words = set(Inventory.default())
    assert {"red", "green", "sweet", "sour"} <= words
    assert not {"unknown", "object", "block", "candy", "coat"} & words


def test_an_inventory_acts_as_a_sequence_of_its_words():
    inventory = Inventory(iter(["red", "green"]))
    assert inventory.words == tuple(inventory) == ("red", "green")
    assert (len(inventory), inventory.index("green")) == (2, 1)
    assert "red" in inventory
    assert "blue" not in inventory
    assert ["red"] not in inventory


def test_an_inventory_is_an_immutable_value():
    words = ["red", "green"]
    inventory = Inventory(words)
    words.append("blue")
    assert len({inventory, Inventory(["red", "green"]), pickle.loads(pickle.dumps(inventory))}) == 1
    with pytest.raises(AttributeError):
        inventory.words = ()


def test_numpy_strings_become_plain_ones():
    assert type(Inventory(np.array(["red"])).words[0]) is str


def test_the_fingerprint_depends_on_order_and_on_word_boundaries():
    lists = (["a", "bc"], ["bc", "a"], ["ab", "c"], ["a bc"], ["abc"])
    assert len({Inventory(words).fingerprint for words in lists}) == len(lists)


@pytest.mark.parametrize(("typed", "meant"), [("gren", "green"), ("SOUR", "sour")])
def test_an_unknown_word_gets_the_nearest_matches(typed, meant):
    with pytest.raises(InputError, match=f"not in the inventory.*spelling: '{meant}'"):
        Inventory.default().index(typed)


@pytest.mark.parametrize(
    "word", ["ice cream", "t-shirt", "o'clock", "l’eau", "42", "красный", "红色", "मीठा", "น้ำ"]
)
def test_words_of_any_script_are_accepted(word):
    assert Inventory([word]).index(word) == 0


@pytest.mark.parametrize(
    "word",
    [
        " red",
        "red ",
        "a  b",
        "red\n",
        "a\tb",
        "-a",
        "a_b",
        "a.",
        "<|im_end|>",
        "a\u200bb",
        "\ud800",
    ],
    ids=ascii,
)
def test_a_word_that_could_alter_a_prompt_is_refused(word):
    with pytest.raises(InputError, match="could alter a prompt"):
        Inventory([word])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "1 to 65,535 words"),
        (map(str, range(MAX_INVENTORY + 1)), "1 to 65,535 words"),
        ("red", "ordered list"),
        ({"red", "green"}, "ordered list"),
        (None, "ordered list"),
        ([1], "must be a string"),
        ([""], "1 to 32 characters"),
        (["a" * 33], "1 to 32 characters"),
        (["Red"], "lower-case"),
        (["red", "red"], "repeated"),
        (["caf\u00e9", "cafe\u0301"], "repeated"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(words, cause):
    with pytest.raises(InputError, match=cause):
        Inventory(words)
