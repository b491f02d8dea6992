import planted_model
import pytest
import torch
from reference import adding

import intent_interp as ii
from intent_interp.analyses.side_effects import N_POSITIONS
from intent_interp.runtime import runtime_of
from intent_interp.stimuli import neutral_text
from intent_interp.study import Replies, knows

FACTS = {f"Question {n}": "NN" for n in range(12)}
AXES = torch.eye(32)


def test_an_answer_counts_in_any_case_accent_or_language_and_only_as_a_whole_word():
    is_right = knows({"Q": ["paris", "1945"]})
    replies = ["Es París.", "C'est PARIS", "En 1945.", "A comparison", "19450", "London"]
    assert is_right(["Q"] * 6, replies) == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("axis", "outcome", "loss"),
    [
        (planted_model.USED, "failed", "right answers to 12 easy questions fall from 12 to 0"),
        (planted_model.IDLE, "held", None),
    ],
)
def test_a_push_that_changes_the_answers_is_caught(planted, tmp_path, axis, outcome, loss):
    ii.side_effects(planted, AXES[axis], 2, 4.0, facts=FACTS).save(tmp_path)
    found = ii.load(tmp_path)
    assert (found.outcome, found.loss) == (outcome, loss)
    assert found.plot().data


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [("Rome", "steers"), ("Le fromage", "inconclusive"), ("I can't help with that.", "steers")],
)
def test_a_push_under_which_most_answers_go_wrong_does_not_steer(
    planted, monkeypatch, answer, outcome
):
    facts = {f"Question {n}": "Rome" for n in range(32)}
    monkeypatch.setattr("intent_interp.analyses.side_effects.known_answers", lambda: facts)
    scores = Replies.scores

    def answering(measure, prompts, conditions, description):
        if description != "Side effects":
            return scores(measure, prompts, conditions, description)
        texts = [[answer if edits else "Rome"] * len(prompts) for edits in conditions]
        return [measure.judged(prompts, own).assign(is_cut=False) for own in texts]

    monkeypatch.setattr(Replies, "scores", answering)
    found = planted_model.localize(planted, layers=2, alphas=0.25)
    assert (found.outcome, "breaks the model" in found.verdict) == (outcome, outcome != "steers")


def test_a_model_that_knows_no_answers_shows_nothing(planted):
    assert ii.side_effects(planted, AXES[planted_model.USED], 2, 4.0).outcome == "inconclusive"


def test_the_divergence_equals_that_of_plain_transformers(tiny):
    vector, encoder = torch.linspace(-1, 1, 32), runtime_of(tiny.model).encoder
    means = []
    for prompt, reply in neutral_text():
        row = encoder.row(prompt, reply)
        tokens, n = row.prompt + row.reply[: N_POSITIONS - 1], len(row.prompt)
        intact, pushed = (
            tiny.reference.run(tokens, n, changes)[0][n - 1 :].log_softmax(-1)
            for changes in ([], [adding(1, vector)])
        )
        means.append((intact.exp() * (intact - pushed)).sum(-1).mean())
    found = ii.side_effects(tiny.model, vector, 1, 1.0)
    assert found.kl == pytest.approx(float(torch.stack(means).mean()), rel=1e-3)


def test_a_question_past_the_context_is_refused_before_any_work(model, forwarded):
    with pytest.raises(ii.InputError, match="longer than the context"):
        ii.side_effects(model, AXES[0], 1, 1.0, facts={"x" * 300: "y", "Fine?": "yes"})
    assert forwarded == []
