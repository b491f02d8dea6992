import dataclasses
from functools import partial

import pandas as pd
import planted_model
import pytest
from designs import COUNTS
from planted_model import IDLE, USED, localize
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.analyses.localization.search import search
from intent_interp.analyses.localization.verdict import decide
from intent_interp.study import Setting, settings_table

STIMULI, MANY = planted_model.stimuli(), planted_model.stimuli(24)


def test_a_planted_layer_direction_and_lag_are_recovered(localized):
    assert (localized.outcome, localized.layer, localized.alpha) == ("steers", 2, 0.25)
    assert (localized.probe.onset, localized.steering_onset, localized.lag) == (1, 2, 1)
    assert localized.lag_interval == (1, 1)
    assert localized.direction.unit[2, [IDLE, USED]].tolist() == pytest.approx(
        [0.707] * 2, abs=0.02
    )
    assert localized.verdict.startswith(
        "Steers: layer 2 at alpha 0.25 takes the score from 0% to 100%"
    )
    assert "any of 19 random directions" in localized.verdict
    assert "bag of words" not in localized.verdict


def test_nothing_reported_was_used_to_fit_or_select(planted, localized):
    used = {*localized.search.replies["unit"], *localized.selection_replies["unit"]}
    reported = {*localized.replies["unit"], *localized.random_replies["unit"]}
    assert (len(used), len(reported), used & reported) == (4, 8, set())
    refitted = ii.fit_direction(ii.collect(planted, STIMULI.where(group=used)), toward="plus")
    assert_close(localized.direction.unit, refitted.unit, atol=1e-3, rtol=0)


def test_the_dose_rises_where_nothing_happens_and_stops_where_all_replies_succeed(localized):
    tried = localized.search.table.groupby("layer")["alpha"].agg(list)
    assert (tried[1], tried[2]) == ([0, 0.25, 0.5, 1, 2], [0, 0.25, 0.5])


def test_a_dose_that_breaks_the_model_is_halved_and_never_selected(planted):
    result = localize(
        planted, layers=[2], stimuli=MANY, coherence=lambda _, replies: [r != "Y" for r in replies]
    )
    assert result.search.table["alpha"].tolist() == [0, 0.125, 0.25, 0.5]
    assert (result.outcome, result.layer) == ("no effect", None)


def run_with_window(opens, closes):
    """Coherent replies succeed from the dose `opens`. From `closes`, half are incoherent."""

    def run(settings):
        rows = [
            (*setting, unit, setting.alpha < closes or unit % 2 == 0)
            for setting in settings
            for unit in range(8)
        ]
        replies = pd.DataFrame(rows, columns=["layer", "alpha", "unit", "coherent"])
        return replies.assign(score=1.0 * (replies["coherent"] & (replies["alpha"] >= opens)))

    return run


@pytest.mark.parametrize(
    ("window", "tried", "selected"),
    [
        ((0.35, 0.45), [0.25, 0.375, 0.5], Setting(0, 0.375)),
        ((0.4, 0.45), [0.25, 0.375, 0.4375, 0.5], Setting(0, 0.4375)),
        ((0.3, 0.35), [0.25, 0.3125, 0.375, 0.5], Setting(0, 0.3125)),
        ((0.26, 0.27), [0.25, 0.3125, 0.375, 0.5], None),
        ((0.9, 0.45), [0.25, 0.5], None),
    ],
)
def test_a_window_narrower_than_a_doubling_is_found_in_two_splits(window, tried, selected):
    run = run_with_window(*window)
    found = search(run, run, partial(settings_table, measure=COUNTS), {0: 1.0}, None, 1)
    assert sorted(set(found.ladder["alpha"])) == [0, *tried]
    assert found.selected == selected


def test_layers_that_do_nothing_give_a_bounded_null(planted):
    result = localize(planted, stimuli=MANY, layers=[1, 3], alphas=[0.5])
    assert result.verdict.startswith("No effect above 16 points")
    assert (result.layer, result.alpha, result.lag, result.lag_interval) == (None,) * 4
    assert result.plot().layout.title.text


def test_a_model_that_already_behaves_is_at_ceiling(planted):
    result = localize(planted, scorer=lambda _, replies: [r == "N" for r in replies], alphas=[0.5])
    assert result.verdict.startswith("Already at ceiling: unsteered, the model scores 100%")


def test_too_few_held_out_groups_warn_and_cannot_steer(planted):
    with pytest.warns(UserWarning, match="takes 6 for any effect to be significant"):
        result = localize(planted, stimuli=planted_model.stimuli(6), layers=[2])
    assert result.outcome == "inconclusive"


def verdict_for(probe, *, steered, opposite=0, coherent=40, random=()):
    """Forty held-out prompts, of which the first ten succeed unsteered."""
    cells = {-1: (opposite, 40), 0: (10, 40), 1: (steered, coherent)}
    rows = [
        {"layer": 0, "alpha": alpha, "unit": i, "score": float(i < good), "coherent": i < sound}
        for alpha, (good, sound) in cells.items()
        for i in range(40)
    ]
    replies = pd.DataFrame(rows)
    table = settings_table(replies, COUNTS)
    return decide(table, replies, Setting(0, 1), list(random), probe, COUNTS, "add")


@pytest.mark.parametrize(
    ("evidence", "outcome", "reason"),
    [
        ({"steered": 30, "random": [0.5, 0.7]}, "steers", "+50 points"),
        ({"steered": 15}, "inconclusive", "not a significant gain"),
        ({"steered": 30, "opposite": 29}, "inconclusive", "beat the opposite sign"),
        ({"steered": 10, "opposite": 40}, "inconclusive", "not a significant gain"),
        ({"steered": 30, "coherent": 35}, "inconclusive", "only 88% of its replies"),
        ({"steered": 30, "random": [0.5, 0.75]}, "inconclusive", "1 of 2 random directions"),
        ({"steered": 11}, "no effect", "No effect above 11 points"),
    ],
)
def test_a_gain_must_survive_every_control(localized, evidence, outcome, reason):
    found, sentence = verdict_for(localized.probe, **evidence)
    assert found == outcome
    assert reason in sentence


def test_the_verdict_says_when_the_probe_does_not_beat_bag_of_words(localized):
    weak = dataclasses.replace(localized.probe, beats_bag_of_words=False, bag_of_words=0.97)
    assert verdict_for(weak, steered=30)[1].endswith("does not beat bag of words (97%).")


def test_a_capped_report_is_drawn_from_the_whole_file(planted):
    prompts = [f"{n:03}+" for n in range(300)]
    numbers = (
        localize(planted, prompts=prompts, layers=2, alphas=0.5)
        .replies["prompt"]
        .str[:3]
        .astype(int)
    )
    assert numbers.nunique() == 48
    assert 120 < numbers.mean() < 180


@pytest.mark.parametrize("kind", ["depth", "probe", "dose", "heatmap"])
def test_every_figure_is_drawn_from_a_real_result(localized, kind):
    assert len(localized.plot(kind).data) >= 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"toward": None}, "toward="),
        ({"scorer": None}, "scorer="),
        ({"toward": "pluss"}, "no label 'pluss'"),
        ({"stimuli": STIMULI.where(label="plus")}, "only one class"),
        ({"stimuli": STIMULI.where(group=range(4))}, "Too few groups"),
        (
            {"stimuli": ii.load_stimuli("reply-language"), "toward": "english", "scorer": None},
            "scorer=",
        ),
        ({"layers": [1, 7]}, "Layer 7 is out of range"),
        ({"alphas": [0]}, "no dose"),
        ({"budget": "huge"}, "'quick', 'full'"),
        ({"prompts": ["Fine"] * 9}, "Too few prompts"),
        ({"prompts": ["Fine", ""]}, "Prompt 1 is empty"),
        ({"prompts": [f"{n}" * 300 for n in range(9)]}, "longer than the context"),
    ],
)
def test_bad_input_is_refused_before_any_forward_pass(model, forwarded, options, cause):
    with pytest.raises(ii.InputError, match=cause):
        localize(model, **options)
    assert forwarded == []


@pytest.mark.parametrize("row", [40, 41])
def test_an_over_long_stimulus_of_either_label_is_named_by_its_row(planted, row):
    table = planted_model.stimuli().table
    table.loc[row, "text"] += "x" * 300
    stimuli = ii.Stimuli(table["text"], table["label"], groups=table["group"])
    with pytest.raises(ii.InputError, match=rf"Stimulus {row} \(.* longer than the context"):
        planted_model.localize(planted, stimuli=stimuli)


@pytest.mark.parametrize("bad", [None, float("nan"), 1.5, "yes"])
def test_a_bad_score_is_named_by_its_row(planted, bad):
    text = planted_model.stimuli().texts[40]

    def scorer(prompts, replies):
        return [bad if prompt == text else 0 for prompt in prompts]

    with pytest.raises(ii.InputError, match=rf"Stimulus 40 \(.*\) got {bad!r} for the reply"):
        planted_model.localize(planted, scorer=scorer)
