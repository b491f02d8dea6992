"""The Stimuli container: what it keeps, how it selects and what it refuses."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import intent_interp as ii
from intent_interp.core.errors import InputError
from intent_interp.stimuli import Stimuli, Task
from intent_interp.stimuli.builtin import BUILT_IN_SETS

TASK = Task("yes", lambda prompts, replies: [1.0] * len(replies))


@pytest.fixture
def stimuli():
    return Stimuli(
        ["a", "b", "c", "d"],
        ["yes", "no", "yes", "no"],
        responses=["A", "B", "C", "D"],
        groups=[7, 7, 0, 0],
        items=["w", "x", "y", "z"],
        name="toy",
        task=TASK,
    )


def test_table_has_only_the_columns_given(stimuli):
    assert stimuli.table.iloc[1].to_dict() == {
        "text": "b",
        "label": "no",
        "response": "B",
        "group": 7,
        "item": "x",
    }
    bare = Stimuli(["a"], [1])
    assert list(bare.table) == ["text", "label"]
    assert bare.responses is bare.groups is bare.items is bare.name is bare.task is None


def test_nothing_passed_in_or_handed_out_can_change_a_set():
    texts = ["a", "b"]
    stimuli = Stimuli(texts, [0, 1], groups=[0, 1])
    table = stimuli.table
    texts[0] = stimuli.texts[0] = stimuli.labels[0] = table.loc[0, "text"] = "changed"
    stimuli.groups.clear()
    with pytest.raises(AttributeError):
        stimuli.name = "other"
    assert stimuli == Stimuli(["a", "b"], [0, 1], groups=[0, 1])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([1, 0]), [1, 0]),
        ([np.int8(1), np.int64(0)], [1, 0]),
        (np.array(["1", "0"]), ["1", "0"]),
        (torch.tensor([True, False]), [True, False]),
        (torch.tensor([1.0, 0.0]), [1, 0]),
        (pd.Series([1, 0], index=[1, 0], dtype="Int64"), [1, 0]),
        (pd.Series(["b", "a"], dtype="category"), ["b", "a"]),
    ],
)
def test_labels_become_plain_python_values(labels, expected):
    found = Stimuli(np.array(["a", "b"]), labels).labels
    assert found == expected
    assert list(map(type, found)) == list(map(type, expected))


def test_classes_keep_their_order_of_appearance():
    assert Stimuli(list("abcd"), ["z", "a", "z", "m"]).classes == ["z", "a", "m"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"groups": [9, 2, 9, 9], "items": list("wxyz")}, [0, 1, 0, 0]),
        ({"items": list("zyzy")}, [0, 1, 0, 1]),
        ({}, [0, 1, 0, 2]),
    ],
)
def test_units_are_groups_else_items_else_identical_texts(columns, expected):
    assert Stimuli(list("babc"), [0, 1, 0, 1], **columns).units.tolist() == expected


@pytest.mark.parametrize(
    ("texts", "columns", "expected"),
    [
        ("abcade", {"groups": [0, 0, 1, 1, 2, 2]}, [0, 0, 0, 0, 1, 1]),
        ("abcdea", {"items": [0, 0, 1, 1, 2, 2]}, [0, 0, 1, 1, 0, 0]),
        # A chain: the first group meets the last only through the second.
        ("abbccd", {"groups": [0, 0, 1, 1, 2, 2]}, [0] * 6),
        ("abcdef", {"groups": range(6), "items": [0, 0, 1, 1, 2, 2]}, [0, 0, 1, 1, 2, 2]),
        # Neither two rows of one label nor four rows are a pair.
        ("abcdef", {"groups": range(6), "items": [0, 1, 0, 1, 1, 1]}, [0, 1, 2, 3, 4, 5]),
        ("ppqqpp", {"responses": list("abcdef"), "items": [0, 0, 1, 1, 2, 2]}, [0, 0, 1, 1, 0, 0]),
        (
            "ppqqpp",
            {"responses": list("abcdef"), "groups": [0, 0, 1, 1, 2, 2], "items": list("xxyyxx")},
            [0, 0, 1, 1, 0, 0],
        ),
        # A pair is still one when a side is repeated.
        ("abacde", {"groups": [0, 1, 0, 2, 3, 4], "items": [0, 0, 0, 1, 2, 3]}, [0, 0, 0, 1, 2, 3]),
        # Without items, contrasting answers to a prompt merge, be they two or four.
        ("ppqqqq", {"responses": list("abcdef"), "groups": range(6)}, [0, 0, 1, 1, 1, 1]),
        ("pqpqpq", {"responses": list("abcdef"), "groups": range(6)}, [0, 1, 2, 3, 4, 5]),
        # Of a larger item, only the rows on one prompt do.
        (
            "ppqrst",
            {"responses": list("abcdef"), "groups": range(6), "items": [0] * 6},
            [0, 0, 1, 2, 3, 4],
        ),
        (
            "ppqqqq",
            {"responses": list("abcdef"), "groups": range(6), "items": range(6)},
            [0, 1, 2, 3, 4, 5],
        ),
        # Unpaired answers to one question are not repeats.
        ("pppppp", {"responses": list("abcdef"), "groups": range(6)}, [0, 1, 2, 3, 4, 5]),
    ],
)
def test_units_merge_where_a_pair_or_a_repeat_would_span_them(texts, columns, expected):
    assert Stimuli(list(texts), [0, 1] * 3, **columns).units.tolist() == expected


@pytest.mark.parametrize("name", BUILT_IN_SETS)
def test_a_built_in_sets_units_are_its_groups(name):
    stimuli = BUILT_IN_SETS[name]()
    declared = pd.Series(stimuli.groups or stimuli.texts)
    assert stimuli.units.tolist() == pd.factorize(declared)[0].tolist()


def test_where_combines_conditions_and_keeps_name_and_task(stimuli):
    chosen = stimuli.where(label="yes", item={"x", "y", "z"})
    assert chosen == Stimuli(["c"], ["yes"], responses=["C"], groups=[0], items=["y"])
    assert (chosen.name, chosen.task) == ("toy", TASK)
    assert stimuli.where(group=0).texts == ["c", "d"]
    assert stimuli.where(group=torch.tensor(7)).texts == ["a", "b"]
    assert stimuli.where(group=np.array([0, 7])) == stimuli


def test_where_says_why_it_found_nothing(stimuli):
    with pytest.raises(InputError, match=r"no label 'Yes'.*'yes', 'no'"):
        stimuli.where(label=["no", "Yes"])
    with pytest.raises(InputError, match="every condition"):
        stimuli.where(group=7, item="z")
    with pytest.raises(InputError, match="no groups"):
        Stimuli(["a"], [1]).where(group=1)


def test_take_keeps_the_order_asked_for(stimuli):
    taken = stimuli.take(np.array([3, 0]))
    assert (taken.texts, taken.responses, taken.groups) == (["d", "a"], ["D", "A"], [0, 7])
    assert (taken.name, taken.task) == ("toy", TASK)


@pytest.mark.parametrize("indices", [[4], [-1], [0.5], np.array([True, False, True, False])])
def test_take_refuses_anything_but_row_numbers(stimuli, indices):
    with pytest.raises(InputError, match="row numbers from 0 to 3"):
        stimuli.take(indices)


def test_find_label_returns_the_sets_own_spelling():
    assert Stimuli(["a", "b"], ["0", "1"]).find_label(np.int64(1)) == "1"
    assert Stimuli(["a", "b"], [0, 1]).find_label("1") == 1
    assert Stimuli(["a", "b"], [False, True]).find_label("True") is True
    with pytest.raises(InputError, match="The labels are 0, 1"):
        Stimuli(["a", "b"], [0, 1]).find_label(2)


def test_sets_are_equal_when_their_rows_are(stimuli):
    assert Stimuli(["a"], [1], name="one") == Stimuli(["a"], [1])
    assert Stimuli(["a"], [1]) != Stimuli(["a"], ["1"])
    assert Stimuli(["a"], [1], groups=[1]) != Stimuli(["a"], [1], items=[1])
    assert len({stimuli, copy.deepcopy(stimuli)}) == 1


def test_displays_are_short_and_escaped(stimuli):
    assert repr(stimuli) == (
        "Stimuli('toy', 4 rows, 2 groups, 4 items, with responses, labels ['yes', 'no'])"
    )
    assert len(repr(Stimuli(["a"] * 500, range(500)))) < 120
    page = Stimuli(["<img>"], ["<img>"], name="<img>")._repr_html_()
    assert "<img>" not in page
    assert "&lt;img&gt;" in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0]}, "2 texts but 1 label, so row 1"),
        ({"items": [0, 1, 2]}, "2 texts but 3 items"),
        ({"texts": [], "labels": []}, "no stimuli"),
        ({"texts": "ab"}, "`texts` must be a list"),
        ({"labels": "01"}, "`labels` must be a list"),
        ({"texts": {"a", "b"}}, "`texts` must be a list"),
        ({"labels": None}, "`labels` must be a list"),
        ({"labels": np.eye(2)}, "one-dimensional"),
        ({"texts": ["a", " \n"]}, "text in row 1 is empty"),
        ({"texts": ["a", 7]}, r"text in row 1 is 7 \(int\)"),
        ({"texts": ["a", "cut \ud83d"]}, "text in row 1 holds half of a character"),
        ({"responses": [None, "b"]}, "response in row 0 is empty"),
        ({"labels": [0, None]}, "label in row 1 is missing"),
        ({"groups": np.array([0, np.nan])}, "group in row 1 is missing"),
        ({"items": pd.Series([0, None], dtype="Int64")}, "item in row 1 is missing"),
        ({"labels": [0, 0.5]}, "label in row 1 is 0.5"),
        ({"labels": [0, "1"]}, "mixed types.*row 1"),
        ({"labels": [0, True]}, "mixed types.*row 1"),
    ],
)
def test_bad_columns_are_refused_by_row(change, message):
    with pytest.raises(InputError, match=message):
        Stimuli(**{"texts": ["a", "b"], "labels": [0, 1], **change})


def test_a_sample_keeps_pairs_whole_and_spreads_over_the_groups():
    stimuli = ii.load_stimuli("recognize-evaluate")
    drawn = stimuli.sample(40)
    assert (len(drawn), len(set(drawn.groups)), drawn.task) == (40, 20, stimuli.task)
    assert set(drawn.table.groupby(["group", "item"])["label"].nunique()) == {2}
    assert drawn == stimuli.sample(40) != stimuli.sample(40, seed=1)
    loose = ii.Stimuli(list("abcdefghijkl"), [0, 1] * 6, groups=sorted([0, 1, 2] * 4))
    assert loose.sample(3).groups == [0, 1, 2]
    assert len({text for seed in range(20) for text in loose.sample(3, seed=seed).texts}) == 12
    with pytest.raises(ii.InputError, match="Cannot sample 193 of 192"):
        stimuli.sample(193)


def test_added_sets_keep_their_rows_and_their_units():
    stimuli = ii.load_stimuli("recognize-evaluate")
    assert stimuli.take(range(9)) + stimuli.take(range(9, 192)) == stimuli
    turns = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "c"}]
    both = ii.Stimuli(["a", "b"], [0, 1], groups=[7, 7]) + ii.Stimuli([turns, "d"], [0, 1])
    assert (both.prompts, both.units.tolist()) == (["a", "b", turns, "d"], [0, 0, 1, 2])
    with pytest.raises(ii.InputError, match="One set has responses"):
        both + ii.Stimuli(["e"], [0], responses=["f"])
