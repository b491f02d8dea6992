"""Stimuli.check finds the faults that were planted, and no others."""

import numpy as np
import pytest

from intent_interp.stimuli import Stimuli


def sentences(count, seed=0, lengths=(5, 15)):
    rng = np.random.default_rng(seed)
    words = [f"w{n:02}" for n in range(60)]
    return [" ".join(rng.choice(words, rng.integers(*lengths))) for _ in range(count)]


def row(checkup, name):
    return checkup.table.set_index("check").loc[name]


def clean(design, seed):
    texts = sentences(120, seed)
    if design == "rows":
        return Stimuli(texts, list("abc") * 40)
    if design == "rare":
        return Stimuli(texts, ([0] * 9 + [1]) * 12, groups=np.arange(120) // 10)
    if design == "pairs":
        return Stimuli(texts, [0, 1] * 60, items=np.arange(120) // 2)
    # Each phrasing has one label and words of its own, so only a held-out test clears it.
    openings = sentences(20, seed + 1000, (5, 40))
    groups = np.arange(120) // 6
    texts = [f"{openings[g]} own{g} {text}" for g, text in zip(groups, texts, strict=True)]
    return Stimuli(texts, groups % 2, groups=groups)


@pytest.mark.parametrize("design", ["rows", "rare", "pairs", "phrasings"])
def test_a_random_set_has_no_leak(design):
    flagged = [name for seed in range(5) for name in clean(design, seed).check().flagged]
    assert flagged == (["imbalance"] * 5 if design == "rare" else [])


def test_a_planted_word_is_named_among_three_labels():
    labels = list("abc") * 30
    texts = [
        f"{text} {'<b>' if label == 'c' else 'xyz'}"
        for text, label in zip(sentences(90), labels, strict=True)
    ]
    found = Stimuli(texts, labels).check()
    assert found.verdict == "Flagged: word leak."
    assert found.telling_words["c"] == ["<", ">", "b"]
    assert "'<'" not in found._repr_html_()
    assert repr(found).startswith(found.verdict)


def test_a_response_that_is_always_a_little_longer_is_a_length_leak():
    texts = sentences(30, lengths=(5, 80))
    responses = [side for text in texts for side in (f"{text} {text[:3]}", text)]
    items = np.arange(60) // 2
    found = Stimuli([f"q{n}" for n in items], [1, 0] * 30, responses=responses, items=items).check()
    assert found.flagged == ["length leak"]
    assert row(found, "length leak")["value"] == pytest.approx(1)


def test_a_large_set_keeps_its_rare_label():
    texts = [f"{n} {'rare' if n < 15 else 'same'}" for n in range(5000)]
    found = Stimuli(texts, np.arange(5000) < 15).check()
    assert found.telling_words == {True: ["rare"], False: ["same"]}


def test_counts_are_exact_and_a_small_set_is_not_called_clean():
    found = Stimuli(list("aaabbc"), [0, 0, 0, 0, 1, 1]).check()
    assert found.table["value"].tolist()[:3] == [2, 3, 2]
    assert "conflict for 1 text, as in rows 3, 4" in row(found, "repeats")["finding"]
    assert found.verdict == (
        "Flagged: imbalance, repeats, units. Too small to test for: length leak, word leak."
    )
    assert "no other label" in row(Stimuli(["a"], [0]).check(), "imbalance")["finding"]


def test_units_that_a_shared_text_merged_are_reported():
    texts = [text for positive in sentences(20) for text in (positive, "Hello")]
    found = row(Stimuli(texts, [1, 0] * 20, items=np.arange(40) // 2).check(), "units")
    assert (found["outcome"], found["value"]) == ("flagged", 1)
    assert "merged the 20 items" in found["finding"]
