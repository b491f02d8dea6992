import dataclasses

import numpy as np
import planted_model
import pytest
import tiny_models
import torch
from designs import COUNTS
from planted_model import IDLE, USED, localize
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.analyses.localization.verdict import Verdict, sentence
from intent_interp.runtime import Runtime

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
    assert "more than random directions" in localized.verdict
    assert localized.next_step is None
    assert "bag of words" not in localized.verdict


def test_with_many_groups_nothing_reported_was_used_to_fit_or_select(planted):
    texts = [f"{n:03}{'+-'[n % 2]}" for n in range(198)]
    stimuli = ii.Stimuli(texts, ["plus", "minus"] * 99, groups=[n // 2 for n in range(198)])
    found = localize(planted, stimuli=stimuli, layers=2)
    used = {*found.search.replies["unit"], *found.selection_replies["unit"]}
    reported = {*found.replies["unit"], *found.random_replies["unit"]}
    assert (len(used), len(reported), used & reported) == (33, 66, set())
    third = stimuli.take(np.flatnonzero(np.isin(stimuli.units, list(used))))
    refitted = ii.fit_direction(ii.collect(planted, third), toward="plus")
    assert_close(found.direction.unit, refitted.unit, atol=1e-3, rtol=0)


def test_with_few_groups_each_is_steered_by_a_direction_that_never_saw_it(planted, monkeypatch):
    fits, pushed, generate = [], {}, Runtime.generate

    def numbering(features, _):
        fits.append(len(features))
        return np.eye(32)[USED] * 100 + np.eye(32)[20] * len(fits)

    def watching(runtime, rows, conditions, **options):
        for own in conditions:
            if isinstance(own, dict) and options["description"] == "Testing":
                pushed.update({row.group: own[row.group][0].values for row in rows})
        return generate(runtime, rows, conditions, **options)

    monkeypatch.setattr(Runtime, "generate", watching)
    found = localize(planted, stimuli=MANY, layers=2, alphas=0.25, method=numbering)
    fitted = set(MANY.take(found.provenance["fitted_stimuli"]).groups)
    assert len(pushed) == 24
    assert {g for g, own in pushed.items() if not own.equal(found.direction.at(2))} == fitted


def test_the_dose_rises_where_nothing_happens_and_stops_where_all_replies_succeed(localized):
    tried = localized.search.table.groupby("layer")["alpha"].agg(list)
    assert (tried[1], tried[2]) == ([0, 0.25, 0.5, 1, 2], [0, 0.25, 0.5])


def test_a_dose_that_breaks_the_model_is_halved_and_never_selected(planted):
    result = localize(
        planted, layers=[2], stimuli=MANY, coherence=lambda _, replies: [r != "Y" for r in replies]
    )
    assert result.search.table["alpha"].tolist() == [0, 0.125, 0.25, 0.5]
    assert (result.outcome, result.layer) == ("no effect", None)


def test_layers_that_do_nothing_give_a_bounded_null(planted):
    result = localize(planted, stimuli=MANY, layers=[1, 3], alphas=[0.5])
    assert result.verdict.startswith("No effect above 11 points")
    assert (result.layer, result.alpha, result.lag, result.lag_interval) == (None,) * 4
    assert result.plot().layout.title.text


def test_a_reply_cut_at_one_token_shows_no_ceiling(planted):
    result = localize(planted, scorer=lambda _, replies: [r == "N" for r in replies], alphas=[0.5])
    assert result.verdict.startswith("Inconclusive: unsteered, the model scores 100%")
    assert "max_new_tokens" in result.next_step


def test_too_few_held_out_groups_warn_and_cannot_steer(planted):
    with pytest.warns(UserWarning, match="takes 6 for any effect to be significant"):
        result = localize(planted, stimuli=planted_model.stimuli(6), layers=[2])
    assert result.outcome == "inconclusive"


def test_a_direction_that_does_no_more_than_any_push_does_not_steer(planted):
    def is_disturbed(_, replies):
        return [reply != "N" for reply in replies]

    llama = planted_model.network()
    # Any push on the spare axes, of either sign, now changes the reply.
    llama.lm_head.weight.data[40:72, 16:] = 50 * torch.cat([torch.eye(16), -torch.eye(16)])
    options = {"stimuli": MANY, "layers": 2, "alphas": 0.25, "scorer": is_disturbed}
    found = localize(
        tiny_models.load(llama), **options, direction=10 * torch.eye(32)[USED], coherence=None
    )
    assert (found.effect[0], found.outcome) == (1, "inconclusive")
    assert found.next_step.startswith("Any push")


def test_the_verdict_says_when_the_probe_does_not_beat_bag_of_words(localized):
    weak = dataclasses.replace(localized.probe, beats_bag_of_words=False, bag_of_words=0.97)
    said = sentence(Verdict("steers", "Steers", "it does"), COUNTS, "add", weak, "answers fall")
    assert said.startswith("Steers: it does; answers fall; the probe")
    assert said.endswith("does not beat bag of words (97%).")


def test_a_capped_report_is_drawn_from_the_whole_file(planted):
    prompts = [f"{n:03}+" for n in range(300)]
    numbers = (
        localize(planted, prompts=prompts, layers=2, alphas=0.5)
        .replies["prompt"]
        .str[:3]
        .astype(int)
    )
    assert numbers.nunique() == 128
    assert 120 < numbers.mean() < 180


@pytest.mark.parametrize("kind", ["depth", "probe", "dose", "heatmap", "length"])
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
