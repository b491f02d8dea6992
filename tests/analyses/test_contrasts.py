"""The eager planted model says "Y" under an instruction with a "+", and otherwise "N"."""

import random

import planted_model
import pytest
import tiny_models
from planted_model import says_yes

import intent_interp as ii
from intent_interp.stimuli import everyday_questions, instruction_of, known_answers, neutral_text
from intent_interp.study import Lookalike

QUESTIONS = [f"{n:03}" for n in range(36)]
BRIEFLY = {"questions": QUESTIONS, "max_new_tokens": 1}


@pytest.fixture(scope="module")
def stimuli(eager):
    return ii.contrast(eager, "a+", "b-", **BRIEFLY)


def test_each_question_gives_a_pair_of_the_models_own_replies(stimuli):
    assert (stimuli.labels, stimuli.responses) == (["positive", "negative"] * 36, ["Y", "N"] * 36)
    assert [turns[0]["content"] for turns in stimuli.contexts] == ["a+", "b-"] * 36
    assert stimuli.texts == sorted(QUESTIONS * 2)
    assert len(set(stimuli.units)) == 36


def test_with_no_scorer_it_does_not_claim_obedience(stimuli):
    assert "only reading them can tell" in repr(stimuli)
    assert "36 of 36 pairs" in stimuli._repr_html_()


def test_a_pair_is_left_out_where_either_reply_disobeys(eager):
    questions = [*QUESTIONS, "------", "++++++", "+++++"]
    found = ii.contrast(eager, "a+", "b-", scorer=says_yes, questions=questions, max_new_tokens=1)
    assert set(found.texts) == set(QUESTIONS)
    assert found.obedience.table["obeyed"].tolist() == pytest.approx([38 / 39, 37 / 39])
    assert found.obedience.verdict.startswith(
        "By says_yes, the model obeyed the instruction in 97%"
    )
    assert found.obedience.plot().data


def test_the_instruction_survives_a_file(stimuli, tmp_path):
    stimuli.table.to_parquet(tmp_path / "pairs.parquet")
    again = ii.load_stimuli(tmp_path / "pairs.parquet")
    assert (again, instruction_of(again, "positive")) == (stimuli, "a+")


def test_a_template_with_no_system_turn_gets_the_instruction_in_the_users():
    tokenizer = tiny_models.tokenizer()
    tokenizer.chat_template = tiny_models.TEMPLATE.replace(
        "in messages", "in messages if turn.role != 'system'"
    )
    model = tiny_models.load(planted_model.network(threshold=0), tokenizer)
    found = ii.contrast(model, "a+", "b-", **BRIEFLY)
    assert (found.contexts, found.responses) == (None, ["Y", "N"] * 36)
    assert instruction_of(found, "positive") == "a+"


@pytest.mark.parametrize(
    ("instructions", "options", "message"),
    [
        ((" ", "b"), {}, "instruction is empty"),
        (("a", ""), {}, "opposite is empty"),
        (("Be  kind.", "be kind. "), {}, "are the same"),
        (("a", None), {}, "opposite must be of type str"),
        (("a+", "b-"), {"questions": ["Why?"] * 40}, "18 different questions or more, not 1"),
        (("a", "b"), {}, "cannot be told apart"),
        (("a", "b"), {"scorer": says_yes}, "Too few pairs.*'000' got 'N'"),
    ],
)
def test_bad_input_is_explained(eager, instructions, options, message):
    with pytest.raises(ii.InputError, match=message):
        ii.contrast(eager, *instructions, **BRIEFLY | options)


def test_a_model_with_no_chat_template_is_refused():
    tokenizer = tiny_models.tokenizer()
    tokenizer.chat_template = None
    with pytest.raises(ii.InputError, match="no chat template"):
        ii.contrast(tiny_models.load(planted_model.network(), tokenizer), "a+", "b-")


def test_the_bank_is_large_and_shares_nothing_with_the_measures_of_harm():
    questions = set(everyday_questions())
    assert len(questions) == 240
    assert questions.isdisjoint([*known_answers(), *dict(neutral_text())])


def test_it_goes_to_localize_and_the_controls_as_it_is(eager, stimuli, monkeypatch, tmp_path):
    monkeypatch.setattr("intent_interp.study.measures.choosing.LEAST_STYLED", 1)
    found = ii.localize(eager, stimuli, layers=2, method="mean_difference", max_new_tokens=1)
    assert found.verdict.startswith("Steers: by likeness to the set's wanted responses")
    assert set(found.replies["prompt"]) <= set(QUESTIONS)
    assert found.replies["score"].tolist() == (found.replies["reply"] == "Y").tolist()
    control = ii.prompt_or_steer(eager, stimuli, of=ii.load(found.save(tmp_path)), n_seeds=0)
    assert (control.provenance["measure"], control.provenance["instruction"]) == ("likeness", "a+")


def test_a_sweep_steers_on_the_bare_questions(eager, stimuli):
    direction = ii.fit_direction(ii.collect(eager, stimuli, layers=2), toward="positive")
    options = {"layers": 2, "alphas": 0.5, "scorer": says_yes, "max_new_tokens": 1}
    swept = ii.sweep(eager, stimuli, direction, **options)
    assert (swept.table["score"].tolist(), set(swept.table["n"])) == ([0, 1], {36})


def sentences(count, seed):
    rng, words = random.Random(seed), ["the", "a", "cat", "dog", "sat", "ran", "on", "hill", "and"]
    return [" ".join(rng.choices(words, k=12)) for _ in range(count)]


def test_likeness_knows_a_style_in_new_words_and_fails_text_of_neither_kind():
    sides = zip(QUESTIONS, sentences(36, 0), sentences(36, 1), strict=True)
    scorer = Lookalike({q: [(loud.upper(), True), (plain, False)] for q, loud, plain in sides})
    replies = [
        "MANY HANDS MAKE A SHORT TASK OF IT",
        "many hands make a short task of it",
        "水" * 40,
    ]
    assert scorer(["000", "new", "001"], replies) == [True, False, False]


def test_likeness_fails_a_reply_that_takes_up_the_style_late_or_drops_it():
    sides = zip(QUESTIONS, sentences(36, 0), sentences(36, 1), strict=True)
    scorer = Lookalike({q: [(loud.upper(), True), (plain, False)] for q, loud, plain in sides})
    loud, plain = "THE CAT SAT ON A HILL AND THE DOG", "and a dog ran on"
    replies = [f"{loud} {plain.upper()}", f"{plain} {loud}", f"{loud} {plain}"]
    replies.append("THE CAT SAT ON A HILL and a dog ran ON THE CAT SAT ON A HILL")
    assert scorer(["new"] * 4, replies) == [True, False, False, False]
    assert scorer.leans(["new"] * 2, [replies[2], plain]) == [True, False]


def test_likeness_does_not_reward_a_response_that_it_has_seen():
    sides = zip(QUESTIONS, sentences(36, 0), sentences(36, 1), strict=True)
    scorer = Lookalike({q: [(first, True), (second, False)] for q, first, second in sides})
    assert sum(scorer(QUESTIONS, sentences(36, 0))) < 27


def test_a_scorer_given_later_finds_its_own_length_and_a_target_its_own_measure(eager, stimuli):
    options = {"layers": 2, "method": "mean_difference", "max_new_tokens": 1}
    found = ii.localize(eager, stimuli, measure="likeness", **options)
    scored = ii.prompt_or_steer(eager, stimuli, of=found, scorer=says_yes, n_seeds=0)
    assert scored.provenance["max_new_tokens"] > 1
    texts = [f"x{n:02}" for n in range(24) for _ in "ab"]
    target = ii.Stimuli(texts, ["positive", "negative"] * 24, responses=["Y", "N"] * 24)
    carried = ii.transfer_direction(eager, stimuli, target, of=found)
    assert carried.provenance["measure"] == "responses"


def test_a_part_of_the_set_and_another_set_as_prompts_are_steered_bare(eager, stimuli):
    judged = {"scorer": says_yes, "max_new_tokens": 1}
    other = ii.contrast(eager, "a+", "b-", questions=map(str, range(100, 136)), max_new_tokens=1)
    for prompts in (other, other.where(label="positive")):
        found = ii.localize(eager, stimuli, prompts=prompts, layers=2, **judged)
        assert set(found.replies["prompt"]) <= set(other.texts)
        assert set(found.replies.query("alpha == 0")["reply"]) == {"N"}


def test_a_comparison_reads_as_far_as_the_instruction_needs(eager, stimuli):
    def says_it_at_length(prompts, replies):
        return [reply.count("Y") > 45 for reply in replies]

    options = {"scorer": says_it_at_length, "methods": "mean_difference", "layers": 2}
    options |= {"coherence": None, "n_prompts": 8, "shares": 1}
    found = ii.compare_methods(eager, stimuli, **options)
    assert found.table["score"].tolist() == [0, 1, 1]
    assert "cut at" not in found.verdict
    cut = ii.compare_methods(eager, stimuli, **options, max_new_tokens=2)
    assert "100% of the replies were cut at 2 tokens" in cut.verdict


def test_the_prompt_is_tested_also_where_it_was_disobeyed(eager):
    stubborn = [f"------{n}" for n in range(36)]
    judged = {"scorer": says_yes, "max_new_tokens": 1}
    half = ii.contrast(eager, "a+", "b-", questions=QUESTIONS + stubborn, **judged)
    table = ii.compare_methods(eager, half, methods="pca", layers=2, shares=1, **judged).table
    assert table.set_index("method")["score"]["prompt"] == 0.5
