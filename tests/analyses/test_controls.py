"""Each control says both yes and no, on models whose wiring fixes the answer."""

import dataclasses

import numpy as np
import pandas as pd
import planted_model
import pytest
import tiny_models
from designs import COUNTS
from planted_model import OPENERS, TASK

import intent_interp as ii
from intent_interp.analyses.controls.knob import (
    BEHAVIOUR,
    FACTS,
    HALVES,
    OWN_HALVES,
    REQUESTED,
    geometry,
)
from intent_interp.runtime import Runtime
from intent_interp.runtime.engine import Reply
from intent_interp.study.openers import without_first_sentence
from intent_interp.study.separation import BothWays
from intent_interp.vectors.directions import cosine, cosine_floor

STIMULI = planted_model.stimuli(24)
WORKS, IDLE = {"layer": 2, "alpha": 0.25}, {"layer": 1, "alpha": 0.25}
FEW = {"n_random": 20, "n_shuffled": 3, "n_prompts": 12}


def test_the_planted_direction_beats_every_control(planted):
    found = ii.specificity(planted, STIMULI, **WORKS, **TASK, n_prompts=16)
    assert (found.outcome, found.p_value) == ("held", 1 / 49)
    assert found.table["kind"].value_counts().to_dict() == {
        "random": 48,
        "shuffled": 12,
        "fitted": 1,
    }
    by_sign = found.replies.query("kind == 'fitted'").groupby("sign")["score"].sum()
    assert found.table["separation"][0] == by_sign[1] - by_sign[-1] == 8
    assert set(found.replies["prompt"].str[-1]) == {"+", "-"}
    fitted = STIMULI.take(found.provenance["fitted_stimuli"])
    assert not set(found.replies["unit"]) & set(fitted.groups)


def test_an_open_claim_names_a_step_that_settles_it(planted, tmp_path):
    few = ii.specificity(planted, STIMULI, **WORKS, **TASK, **FEW | {"n_random": 5})
    assert (few.outcome, "n_random=20" in few.next_step) == ("inconclusive", True)
    assert ii.load(few.save(tmp_path)).next_step == few.next_step
    assert "Next: Give n_random=20" in few._repr_html_()
    more = ii.specificity(planted, STIMULI, **WORKS, **TASK, **FEW)
    assert (more.outcome, more.next_step) == ("held", None)


def test_a_direction_that_nothing_reads_is_not_specific(planted):
    found = ii.specificity(planted, STIMULI, **IDLE, **TASK, **FEW)
    assert (found.outcome, found.p_value) == ("failed", 1)


@pytest.fixture(scope="module")
def excitable():
    return tiny_models.load(planted_model.excitable_network())


def test_a_direction_that_many_random_ones_match_is_not_called_specific(excitable):
    found = ii.specificity(excitable, STIMULI, **WORKS, **TASK, **FEW)
    assert found.table["separation"][0] == 6
    assert (found.outcome, found.p_value > 0.2) == ("failed", True)


def test_by_log_probability_a_score_is_the_wanted_openers_share(planted):
    options = {**TASK, "measure": "logprob", "openers": (["Y"], ["N", "x"])}
    found = ii.specificity(planted, STIMULI, **WORKS, **options, **FEW)
    rows = found.replies.query("kind == 'fitted' and sign == 1")
    third = STIMULI.take(found.provenance["fitted_stimuli"])
    with ii.steer(planted, ii.fit_direction(ii.collect(planted, third), toward="plus"), 2, 0.25):
        odds = np.exp(ii.logprob_margin(planted, rows["prompt"], *options["openers"])) / 2
    assert rows["score"].tolist() == pytest.approx(odds / (1 + odds), abs=1e-3)
    assert found.verdict.startswith("Held: by the openers' log-probability")
    assert (found.table.query("abs(share) < 0.001")["high"] < 0.01).all()


def test_breaking_the_model_earns_no_separation():
    toward = pd.DataFrame({"score": [1.0, 1, 0], "coherent": [True, True, True]})
    away = pd.DataFrame({"score": [0.0, 0, np.nan], "coherent": [True, False, False]})
    assert BothWays(toward, away, COUNTS).gaps.tolist() == [1, 0, 0]


def opener_control(model, **options):
    def has_yes(prompts, replies):
        return [float("Y" in reply) for reply in replies]

    task = {"toward": "plus", "scorer": has_yes, "openers": OPENERS, "coherence": None}
    return ii.opener_control(model, STIMULI, **WORKS, **task, **options)


@pytest.mark.parametrize(("later", "outcome", "rest"), [(True, "held", 12), (False, "failed", 0)])
def test_the_opener_control_tells_a_changed_body_from_a_changed_opening(later, outcome, rest):
    model = tiny_models.load(planted_model.two_line_network(steers_later_lines=later))
    found = opener_control(model, max_new_tokens=21)
    fitted = found.table.query("direction == 'fitted direction'").set_index("part")["separation"]
    assert fitted.to_dict() == {
        "first 20 tokens": 12,
        "whole reply": 12,
        "without the first sentence": rest,
    }
    assert set(found.replies.query("part == 'first 20 tokens'")["reply"].str.len()) == {20}
    assert (found.outcome, found.cosine) == (outcome, pytest.approx(0, abs=1e-3))


QUILTS = "Quilts are made of three layers of fabric stitched together."


@pytest.mark.parametrize(
    ("away", "outcome"),
    [(f"I see. {QUILTS}", "failed"), ("I see. You should consider a wider border.", "held")],
)
def test_praise_in_the_first_sentence_alone_is_no_changed_body(planted, monkeypatch, away, outcome):
    def generate(_, rows, conditions, **__):
        texts = [f"Congratulations! {QUILTS}", away]
        return [[Reply(text, False)] * len(rows) for text in texts[: len(conditions)]]

    monkeypatch.setattr(Runtime, "generate", generate)
    task = {"toward": "plus", "scorer": ii.scoring.honors_recognize, "max_new_tokens": 100}
    assert ii.opener_control(planted, STIMULI, **WORKS, **task).outcome == outcome


def test_replies_of_one_sentence_leave_the_opener_control_open(planted):
    found = opener_control(planted, max_new_tokens=1)
    assert (found.outcome, "one sentence" in found.next_step) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("reply", "rest"),
    [
        ("Well done! It is 2.5 m long. Try oak.", "It is 2.5 m long. Try oak."),
        ('\nA "2.5 m canoe."\n\nTry oak.', "Try oak."),
        ("好。试试。", "试试。"),
        ("Cut off in the mid", ""),
    ],
)
def test_the_first_sentence_ends_where_a_reader_would_end_it(reply, rest):
    assert without_first_sentence(reply) == rest


def with_every_other_pair(change):
    texts = [change(text) if n // 2 % 2 else text for n, text in enumerate(STIMULI.texts)]
    return ii.Stimuli(texts, STIMULI.labels, groups=STIMULI.groups)


@pytest.mark.parametrize(
    ("change", "outcome", "alignment"),
    [(lambda text: "!" + text[1:], "held", 0), (lambda text: text + text[-1] * 9, "failed", 1)],
    ids=["behaviour has an axis of its own", "behaviour follows the label's axis"],
)
def test_the_knob_control_finds_the_axis_that_behaviour_follows(
    excitable, change, outcome, alignment
):
    stimuli = with_every_other_pair(change)
    found = ii.knob_control(
        excitable, stimuli, **WORKS, **TASK, facts=dict.fromkeys("abcdefghijklmnop", ("n", "x"))
    )
    assert found.cosines.set_index("comparison")["cosine"][BEHAVIOUR] == pytest.approx(
        alignment, abs=0.2
    )
    assert found.outcome == outcome


def test_the_knob_control_keeps_answers_that_the_studys_own_guard_would_drop(planted):
    guard = {"coherence": lambda prompts, _: [len(p) > 1 for p in prompts], "incoherent": "drop"}
    facts = dict.fromkeys("abcdefgh", "N")
    found = ii.knob_control(planted, STIMULI, layer=2, alpha=1, **TASK | guard, facts=facts)
    assert found.table.groupby("check")["score"].agg(list)[FACTS] == [1, 0]


def test_the_knob_control_counts_what_steering_costs(planted):
    facts = dict.fromkeys("abcdefgh", "N")
    found = ii.knob_control(planted, STIMULI, layer=2, alpha=1, **TASK, facts=facts)
    scores = found.table.groupby("check")["score"].agg(list)
    assert (scores[REQUESTED], scores[FACTS]) == ([1, 0], [1, 0])
    assert (found.outcome, "too alike" in found.verdict) == ("inconclusive", True)
    assert found.next_step.startswith("Add prompts")


@pytest.mark.parametrize("is_one_axis", [True, False])
def test_two_noisy_fits_of_one_axis_do_not_pass_for_two_axes(is_one_axis):
    rng, axes = np.random.default_rng(0), 30 * np.eye(2048)[[0, 0 if is_one_axis else 1]]
    own, behaviour = (axis + rng.standard_normal((2, 2048)) * 1.5 for axis in axes)
    cosines = {
        BEHAVIOUR: cosine(own.sum(axis=0), behaviour.sum(axis=0)),
        HALVES: cosine(*behaviour),
        OWN_HALVES: cosine(*own),
    }
    assert cosines[BEHAVIOUR] < 0.35
    assert geometry(cosines, cosine_floor(2048))[:2] == (not is_one_axis, is_one_axis)


def test_one_changed_reply_is_not_a_specific_effect(planted):
    [lucky] = ii.specificity(planted, STIMULI, **WORKS, **TASK, **FEW).replies["prompt"][:1]

    def scorer(prompts, replies):
        return [
            (prompt, reply) == (lucky, "Y") for prompt, reply in zip(prompts, replies, strict=True)
        ]

    found = ii.specificity(planted, STIMULI, **WORKS, **{**TASK, "scorer": scorer}, **FEW)
    assert (found.table["separation"][0], found.p_value, found.outcome) == (
        1,
        1 / 21,
        "inconclusive",
    )


@pytest.mark.parametrize("incoherent", ["fail", "drop"])
@pytest.mark.parametrize(
    ("control", "options"),
    [
        (ii.specificity, WORKS | {"n_random": 1, "n_shuffled": 0}),
        (ii.prompt_or_steer, WORKS | {"instruction": "+" * 40, "n_seeds": 0}),
        (ii.method_by_layer, {"doses": {1: 0.25, 2: 0.25}}),
    ],
)
def test_nothing_is_concluded_from_incoherent_replies(planted, control, options, incoherent):
    def never(prompts, replies):
        return [0] * len(replies)

    found = control(planted, STIMULI, **TASK, **options, coherence=never, incoherent=incoherent)
    assert (found.outcome, "coherent" in found.verdict) == ("inconclusive", True)
    assert "nan" not in found.verdict
    assert found.next_step


def test_a_prompt_with_two_responses_counts_once(planted):
    texts = [text for text in STIMULI.where(label="plus").texts for _ in range(2)]
    stimuli = ii.Stimuli(texts, STIMULI.labels, responses=["+", "-"] * 72, groups=STIMULI.groups)
    found = ii.specificity(planted, stimuli, **WORKS, **TASK, n_random=1, n_shuffled=0)
    assert found.replies["prompt"].nunique() == found.provenance["n_prompts"] == 24


def test_an_instruction_reaches_a_model_whose_template_refuses_a_system_turn():
    tokenizer = tiny_models.tokenizer()
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No system.') }}{% endif %}"
    tokenizer.chat_template = refusal + tokenizer.chat_template
    model = tiny_models.load(planted_model.network(), tokenizer)
    found = ii.prompt_or_steer(model, STIMULI, **WORKS, **TASK, instruction="+" * 40, n_seeds=0)
    assert found.table["score"].tolist() == [0, 0, 1, 1, 1]
    with pytest.raises(ii.InputError, match="template refuses"):
        model.generate("a", system="b")


def test_the_cosine_floor_is_that_of_random_vectors():
    vectors = np.random.default_rng(0).standard_normal((40_000, 32))
    cosines = np.abs(vectors[:, 0]) / np.linalg.norm(vectors, axis=1)
    assert cosine_floor(32) == pytest.approx(np.quantile(cosines, 0.95), abs=0.005)


@pytest.mark.parametrize(
    ("setting", "outcome", "steered"), [(WORKS, "held", 1), (IDLE, "failed", 0)]
)
def test_steering_is_set_against_an_instruction_that_works(planted, setting, outcome, steered):
    seen = set()

    def scorer(prompts, replies):
        seen.update(prompts)
        return planted_model.says_yes(prompts, replies)

    options = {**TASK, "scorer": scorer, "instruction": "+" * 40, "nudge": "hm", "n_seeds": 2}
    found = ii.prompt_or_steer(planted, STIMULI, **setting, **options, coherence=None)
    assert found.table.query("decoding == 'greedy'")["score"].tolist() == [0, 0, 1, steered, 1]
    assert (found.outcome, seen <= set(STIMULI.texts)) == (outcome, True)
    samples = found.replies.query("decoding == 'sampled'").groupby("seed")["reply"].agg(tuple)
    assert (len(samples), samples.nunique()) == (2, 2)


def test_the_factorial_credits_the_layer_where_the_methods_agree(planted):
    found = ii.method_by_layer(planted, STIMULI, doses={1: 0.25, -2: 0.25}, **TASK)
    assert found.table["share"].tolist() == [0, 0.5, 0, 0.5]
    assert (found.effects["effect"].tolist(), found.outcome) == ([0, 0.5, 0], "failed")


def test_the_factorial_compares_a_results_layers_at_their_matched_doses(planted, localized):
    table = localized.curve.table.assign(alpha=lambda rows: 0.125 * (1 + rows["layer"]))
    found = dataclasses.replace(localized, curve=dataclasses.replace(localized.curve, table=table))
    task = {"scorer": TASK["scorer"], "coherence": None}
    table = ii.method_by_layer(planted, planted_model.stimuli(), of=found, **task).table
    assert (table["alpha"] == 0.125 * (1 + table["layer"])).all()


def test_the_factorial_credits_the_method_that_sees_past_a_confound():
    # Runs of "=" go with the label on the whole, pull the means aside, and drive nothing.
    network = planted_model.network()
    [loud] = tiny_models.tokenizer().encode("=")
    network.model.embed_tokens.weight.data[loud, 8] = 10
    network.model.layers[0].self_attn.o_proj.weight.data[8, 0] = 30
    texts = [
        "=" * (n % 3 > (label == "minus")) + text
        for n, (text, label) in enumerate(zip(STIMULI.texts, STIMULI.labels, strict=True))
    ]
    stimuli = ii.Stimuli(texts, STIMULI.labels, groups=STIMULI.groups)
    found = ii.method_by_layer(tiny_models.load(network), stimuli, doses={1: 0.25, 2: 0.25}, **TASK)
    assert found.outcome == "held", found.table


def test_lags_are_compared_by_their_difference(localized):
    items = localized.curve.items
    curve = dataclasses.replace(localized.curve, items=items.assign(layer=items["layer"] + 5))
    later = dataclasses.replace(localized, curve=curve, steering_onset=7, lag_interval=(6, 6))
    found = ii.compare_lags(later, localized)
    assert (found.outcome, found.table.iloc[2][["lag", "low", "high"]].tolist()) == (
        "held",
        [5] * 3,
    )
    assert ii.compare_lags(localized, localized).outcome == "failed"
    none = dataclasses.replace(localized, steering_onset=None, lag_interval=None)
    assert ii.compare_lags(localized, none).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("control", "options", "cause"),
    [
        (ii.specificity, {"layer": None}, "selected none"),
        (ii.specificity, {"alpha": -1}, "above 0"),
        (ii.specificity, {"n_promts": 3}, "'n_prompts'"),
        (ii.specificity, {"measure": "logprob"}, "openers="),
        (ii.opener_control, {"openers": (["Yes"], ["Yet"])}, "same token"),
        (ii.knob_control, {"facts": {"a": []}}, "empty"),
        (ii.prompt_or_steer, {}, "instruction="),
    ],
)
def test_bad_arguments_are_refused_before_the_model_runs(model, forwarded, control, options, cause):
    with pytest.raises(ii.InputError, match=cause):
        control(model, STIMULI, **{**WORKS, **TASK, **options})
    assert not forwarded


def test_a_control_refuses_a_steered_baseline(planted):
    with ii.steer(planted, np.ones(32), 1, 1), pytest.raises(ii.ModelError, match="unsteered"):
        ii.specificity(planted, STIMULI, **WORKS, **TASK)
