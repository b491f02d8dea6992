import numpy as np
import pandas as pd
import pytest
from designs import COUNTS
from reference import random_vector

import intent_interp as ii
from intent_interp.study.settings import best_setting, settings_table

PROMPTS = ["I made a quilt.", "I made a table.", "I baked bread."]
VECTOR = 20 * random_vector()


def table_for(cells):
    """`cells` maps alpha to how many of 20 replies succeed, and how many are coherent."""
    rows = [
        {"layer": 0, "alpha": alpha, "unit": i, "score": float(i < good), "coherent": i < sound}
        for alpha, (good, sound) in cells.items()
        for i in range(20)
    ]
    return settings_table(pd.DataFrame(rows), COUNTS)


def everything_passes(prompts, replies):
    return [1] * len(replies)


def test_every_layer_has_the_baseline_and_every_reply_equals_steers(model):
    result = ii.sweep(model, PROMPTS, VECTOR, layers=[2, 0], alphas=[1], max_new_tokens=5)
    assert result.table[["layer", "alpha"]].values.tolist() == [[0, 0], [0, 1], [2, 0], [2, 1]]
    for (layer, alpha), rows in result.replies.groupby(["layer", "alpha"]):
        expected = ii.steer(model, VECTOR, int(layer), alpha).generate(PROMPTS, max_new_tokens=5)
        assert (rows["prompt"].tolist(), rows["reply"].tolist()) == (PROMPTS, expected)
    assert "score" not in result.replies
    assert result.best is None


def test_an_incoherent_reply_fails_and_stays_in_the_denominator(model):
    result = ii.sweep(
        model,
        PROMPTS,
        VECTOR,
        layers=1,
        alphas=1,
        scorer=everything_passes,
        coherence=lambda prompts, _: ["quilt" in prompt for prompt in prompts],
        max_new_tokens=2,
    )
    assert result.table["score"].tolist() == pytest.approx([1 / 3, 1 / 3])
    assert result.table["flag"].tolist() == ["incoherent"] * 2


def test_an_incoherent_setting_is_marked_and_never_selected():
    table = table_for({0: (5, 20), 1: (10, 18), 2: (17, 17)})
    assert table["flag"].tolist() == ["", "", "incoherent"]
    assert table["gain"].tolist() == pytest.approx([0, 0.25, 0.6])
    assert best_setting(table) == (0, 1)


def test_a_setting_whose_opposite_does_as_well_is_marked_and_never_selected():
    table = table_for({-2: (18, 20), -1: (1, 20), 0: (5, 20), 1: (9, 20), 2: (18, 20)})
    assert table["usable"].tolist() == [False, True, True, True, False]
    assert best_setting(table) == (0, 1)


def test_doses_from_numpy_meet_their_opposites(model):
    options = {"scorer": everything_passes, "coherence": None, "max_new_tokens": 1}
    table = ii.sweep(
        model, PROMPTS, VECTOR, layers=1, alphas=np.arange(-0.3, 0.31, 0.1), **options
    ).table
    assert table["alpha"].tolist() == [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3]
    assert not table.query("alpha > 0")["usable"].any()


def test_nothing_is_selected_without_a_gain():
    assert best_setting(table_for({0: (5, 20), 1: (5, 20), 2: (3, 20)})) is None


@pytest.mark.parametrize(
    "scorer", [lambda p, r: [2] * len(r), lambda p, r: [1] * (len(r) + 1), lambda p, r: None]
)
def test_a_broken_scorer_is_refused_before_any_forward_pass(model, forwarded, scorer):
    with pytest.raises(ii.InputError, match=r"one number in \[0, 1\] per reply"):
        ii.sweep(model, PROMPTS, VECTOR, layers=1, alphas=1, scorer=scorer)
    assert forwarded == []
