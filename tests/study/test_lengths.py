"""Replies are long enough for their score to settle, and a cut is never taken for a ceiling."""

import planted_model
import pytest
import torch

import intent_interp as ii
from intent_interp.runtime import Runtime
from intent_interp.runtime.engine import Reply

STIMULI, PROMPTS = planted_model.stimuli(32), [f"Prompt {n}" for n in range(4)]


def no_advice(_, replies):
    return ["!" not in reply for reply in replies]


@pytest.fixture
def speaks(monkeypatch):
    """Has the model say one text unsteered and another steered, at a token a character."""

    def script(unsteered, steered=None):
        def generate(_, rows, conditions, *, max_new_tokens, **__):
            texts = [(steered or unsteered) if edits else unsteered for edits in conditions]
            return [
                [Reply(t[:max_new_tokens], len(t) >= max_new_tokens)] * len(rows) for t in texts
            ]

        monkeypatch.setattr(Runtime, "generate", generate)

    return script


def localize(model, **options):
    task = {"toward": "plus", "scorer": no_advice, "coherence": None}
    return ii.localize(model, STIMULI, layers=2, alphas=0.25, **task, **options)


@pytest.mark.parametrize(("advice_at", "length"), [(10, 40), (70, 80), (130, 160), (190, 200)])
def test_a_sweep_runs_until_the_unsteered_score_settles(planted, speaks, advice_at, length):
    speaks("a" * advice_at + "!" + "a" * 300)
    found = ii.sweep(
        planted, PROMPTS, torch.ones(32), layers=1, alphas=1, scorer=no_advice, coherence=None
    )
    assert found.provenance["max_new_tokens"] == length
    assert found.table["score"].tolist() == [0, 0]


def test_a_push_that_only_puts_the_advice_off_does_not_steer(planted, speaks):
    speaks("a" * 10 + "!", "a" * 100 + "!")
    found = localize(planted)
    assert (found.outcome, found.provenance["max_new_tokens"]) == ("no effect", 120)
    curve = found.lengths.query("condition == 'steered' and prompts == 'test'")
    assert dict(zip(curve["n_tokens"], curve["score"], strict=True)) == {
        20: 1,
        40: 1,
        60: 1,
        80: 1,
        120: 0,
    }
    drawn = {trace.name: trace for trace in found.plot("length").data if trace.showlegend is False}
    tested = drawn.pop(f"steered, {curve['n'].iloc[0]} prompts")
    assert list(tested.y) == [1, 1, 1, 1, 0]
    alike = [name for name, trace in drawn.items() if trace.line.color == tested.line.color]
    assert [(name.split(",")[0], name.endswith("run on")) for name in alike] == [("steered", True)]


@pytest.mark.parametrize(
    ("reply", "limit", "outcome"),
    [
        ("a" * 70 + "!", 40, "inconclusive"),
        ("a" * 70 + "!", None, "no effect"),
        ("a" * 70, None, "ceiling"),
        ("a" * 30, 40, "ceiling"),
        ("a" * 250 + "!", None, "inconclusive"),
    ],
)
def test_a_ceiling_is_claimed_only_of_replies_that_end(planted, speaks, reply, limit, outcome):
    speaks(reply)
    found = localize(planted, max_new_tokens=limit)
    assert found.outcome == outcome
    assert limit is None or found.replies["reply"].str.len().max() <= limit
    assert ("max_new_tokens" in (found.next_step or "")) == (outcome == "inconclusive")


def test_a_ceiling_does_not_rest_on_the_sample_that_set_the_length(planted, speaks, monkeypatch):
    speaks("a" * 70 + "!")
    monkeypatch.setattr("intent_interp.study.measures.replies.settled_length", lambda _: 40)
    found = localize(planted)
    assert (found.outcome, found.provenance["max_new_tokens"]) == ("no effect", 200)


@pytest.mark.parametrize(
    ("control", "options"),
    [
        (ii.specificity, {"n_random": 1, "n_shuffled": 0}),
        (ii.opener_control, {}),
        (ii.prompt_or_steer, {"instruction": "Be kind.", "n_seeds": 1}),
    ],
)
def test_a_control_reads_as_far_as_its_push_puts_the_advice_off(planted, speaks, control, options):
    speaks("a" * 10 + "!", "a" * 130 + "!")
    task = {"toward": "plus", "scorer": no_advice, "coherence": None}
    found = control(planted, STIMULI, layer=2, alpha=0.25, **task, **options)
    assert found.provenance["max_new_tokens"] == 160


def test_a_setting_that_breaks_past_the_length_read_gives_way(planted, monkeypatch):
    def generate(_, rows, conditions, *, max_new_tokens, **__):
        layers = [
            next(iter(own.values()))[0].layer if isinstance(own, dict) else None
            for own in conditions
        ]
        texts = [{1: "a" * 100 + "#", 2: "a"}.get(layer, "!") for layer in layers]
        return [[Reply(t[:max_new_tokens], len(t) > max_new_tokens)] * len(rows) for t in texts]

    monkeypatch.setattr(Runtime, "generate", generate)
    judges = {"scorer": no_advice, "coherence": lambda _, replies: ["#" not in r for r in replies]}
    assert (
        ii.localize(planted, STIMULI, toward="plus", layers=[1, 2], alphas=1, **judges).layer == 2
    )


def test_a_control_speaks_of_the_cut_unless_the_length_was_seen_to_settle(planted, speaks):
    speaks("!" + "a" * 300, "a" * 300)
    found = localize(planted)
    options = {"of": found, "instruction": "Be kind.", "n_seeds": 0}
    assert "cut at" not in ii.prompt_or_steer(planted, STIMULI, **options).verdict
    assert "cut at 9" in ii.prompt_or_steer(planted, STIMULI, **options, max_new_tokens=9).verdict
    assert "cut at" in ii.prompt_or_steer(planted, STIMULI, **options, alpha=1).verdict


def test_the_default_length_fits_a_short_context(model):
    found = ii.sweep(model, ["x" * 150, "y"], torch.ones(32), layers=1, alphas=1, scorer=no_advice)
    assert 40 <= found.provenance["max_new_tokens"] <= 256 - 150
