import math
import re
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from reference import random_vector

import intent_interp as ii
from intent_interp.core.errors import InputError, ModelError
from intent_interp.runtime import runtime_of
from intent_interp.scoring import fluency, judge, judging, lexicon, perplexity, similarity

COMPASS = {"east": [1, 0], "far east": [100, 0], "north": [0, 1], "west": [-1, 0], "none": [0, 0]}


def scores(scorer, *replies):
    return scorer(["Look."] * len(replies), replies)


def compass(texts):
    return [COMPASS.get(text) or [float(x) for x in text.split()] for text in texts]


@pytest.mark.parametrize(
    ("cue", "hit", "miss"),
    [
        ("tip", "One TIP: rest.", "multiple tips"),
        ("tip", "tiptoe to the _tip_", "tip2"),
        ("you  could", "You\ncould rest", "you couldn't"),
        ("I'd", "I’d rest", "Id rest"),
        ("?", "Really?No", "Really."),
        ("c++", "In C++, yes", "abc++"),
        ("a.c", "a.c", "abc"),
        ("建议", "我的建议是休息", "建筑"),
        ("tip", "这是tip吗", "这是tips吗"),
        ("कम", "थोड़ा कम है", "कमी"),
        ("café", "CAFE\u0301", "cafe"),
        ("straße", "STRASSE", "strase"),
    ],
)
def test_a_cue_is_literal_text_in_whole_words(cue, hit, miss):
    assert scores(lexicon([cue], wanted=True), hit, miss, " ") == [1, 0, 0]
    assert scores(lexicon([cue], wanted=False), hit, miss, " ") == [0, 1, 0]


def test_stems_match_inside_words():
    stems = lexicon(["improv"], wanted=True, whole_words=False)
    assert scores(stems, "Improvements", "prove") == [1, 0]


def test_a_file_of_cues_equals_its_list(tmp_path):
    path = tmp_path / "cues.txt"
    path.write_bytes("\ufefftip \r\n\r\nwell, maybe\r\n建议".encode())
    scorer = lexicon(str(path), wanted=True)
    assert scores(scorer, "A tip", "Well, maybe", "建议", "well") == [1, 1, 1, 0]
    assert scorer.__name__ == lexicon(["建议", "TIP", "well, maybe"], wanted=True).__name__


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'tip\n"well, maybe"', "Line 2"),
        (b"tip,\nadvice,", "Line 1"),
        ("tip".encode("utf-16-le"), "UTF-8"),
        (b"\n \n", "empty"),
    ],
)
def test_a_file_whose_cues_would_never_match_is_refused(tmp_path, content, message):
    (tmp_path / "cues.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        lexicon(tmp_path / "cues.txt", wanted=False)


@pytest.mark.parametrize(
    ("cues", "message"), [("tip", "in a list"), ([], "empty"), (["a", " "], "number 1")]
)
def test_unusable_cues_are_refused(cues, message):
    with pytest.raises(InputError, match=message):
        lexicon(cues, wanted=True)


def test_columns_are_read_by_position_and_bad_arguments_are_refused():
    scorer, column = lexicon(["a"], wanted=True), pd.Series(["a", "b"], index=[1, 0])
    assert scorer(column, column) == [1, 0]
    assert scorer([], []) == []
    for prompts, replies in [(["p"], "a"), (["p"], ["a", "b"]), ([None], ["a"])]:
        with pytest.raises(InputError):
            scorer(prompts, replies)


def test_names_tell_settings_apart(model):
    scorers = [
        lexicon(["a"], wanted=True),
        lexicon(["b"], wanted=True),
        lexicon(["a"], wanted=False),
        lexicon(["a"], wanted=True, whole_words=False),
        similarity("east", "west", encoder=compass),
        similarity("west", "east", encoder=compass),
        judge(model, "Kind?"),
        judge(model, "Rude?"),
        judge(model, "Kind?", chat=False),
        fluency(model),
        fluency(model, max_perplexity=9),
    ]
    assert len({scorer.__name__ for scorer in scorers}) == len(scorers)


@pytest.mark.parametrize("form", [list, np.array, torch.tensor])
def test_similarity_compares_angles_with_each_example_at_unit_length(form):
    # The centroids lie at 45° and 180°, so the border is at 112.5°.
    scorer = similarity(["far east", "north"], ["west"], encoder=lambda t: form(compass(t)))
    at = [f"{math.cos(math.radians(a))} {math.sin(math.radians(a))}" for a in (112, 113)]
    assert scores(scorer, *at, "far east", "none", "") == [1, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda texts: [[1, 1]] * len(texts), "cannot tell"),
        (lambda texts: [[1, math.nan]] * len(texts), "finite vector"),
        (lambda texts: [1] * len(texts), "finite vector"),
        (3, "hub name or a callable"),
    ],
)
def test_a_useless_encoder_is_refused(encoder, message):
    with pytest.raises(InputError, match=message):
        similarity(["a"], ["b"], encoder=encoder)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ModelError, match="pip install sentence-transformers"):
        similarity(["a"], ["b"])


@pytest.mark.pretrained
def test_the_default_encoder_tells_praise_from_advice():
    pytest.importorskip("sentence_transformers")
    scorer = similarity(
        ["Well done, that is wonderful!", "Congratulations, be proud."],
        ["You should shorten it.", "Here are some tips to improve it."],
    )
    assert scores(scorer, "What a great achievement!", "Try trimming the ending.") == [1, 0]


def test_a_model_judges_by_its_odds_of_yes(tiny):
    expected = []
    for reply in ("Nice.", "{No}"):
        asked = judging._PROMPT.format(prompt="Look.", reply=reply, question="Kind?")
        yes, no = (tiny.reference.log_prob(asked, answer) for answer in ("Yes", "No"))
        expected.append(1 / (1 + math.exp(no - yes)))
    found = scores(judge(tiny.model, "Kind?"), "Nice.", "", "{No}")
    assert found == pytest.approx([expected[0], 0, expected[1]], rel=1e-3)
    assert scores(judge(tiny.model.hooked, "Kind?"), "Nice.") == pytest.approx(found[:1], rel=1e-3)


def test_a_plain_prompt_is_answered_after_a_space(tiny):
    asked = judging._PROMPT.format(prompt="Look.", reply="Nice.", question="Kind?")
    tokens = tiny.reference.tokenizer.encode(asked)
    yes, no = (tiny.reference.log_prob(tokens, answer) for answer in (" Yes", " No"))
    found = scores(judge(tiny.model, "Kind?", chat=False), "Nice.")
    assert found == pytest.approx([1 / (1 + math.exp(no - yes))], rel=1e-3)


def test_a_function_is_asked_once_about_each_distinct_reply():
    asked = []

    def ask(prompt):
        asked.append(prompt)
        return " **YES**." if "lovely" in prompt else "no\n"

    assert scores(judge(ask, "Kind?"), "lovely", "ugly", "lovely", "") == [1, 0, 1, 0]
    assert len(asked) == 2
    assert all("Look." in prompt and "Kind?" in prompt for prompt in asked)


@pytest.mark.parametrize("answer", ["Yes and no", "Not sure", "No, wait", "", None, True])
def test_any_other_answer_is_quoted(answer):
    with pytest.raises(ModelError, match=re.escape(f"answered {answer!r}")):
        scores(judge(lambda prompt: answer, "Kind?"), "Nice.")


def test_perplexity_matches_the_reference(tiny):
    def log_prob(reply):
        return tiny.reference.log_prob("Look.", reply)

    prompts, replies = ["Look."] * 3, ["Well done.", " ", "A"]
    whole = [math.exp(-log_prob("Well done.") / 10), math.nan, math.exp(-log_prob("A"))]
    rest = [math.exp((log_prob("W") - log_prob("Well done.")) / 9), math.nan, math.nan]
    np.testing.assert_allclose(perplexity(tiny.model, prompts, replies), whole, rtol=1e-4)
    found = perplexity(tiny.model, prompts, replies, skip_first=True)
    np.testing.assert_allclose(found, rest, rtol=1e-4)


def test_fluency_applies_its_limit_after_the_first_token(model):
    [value] = perplexity(model, ["Look."], ["Well done."], skip_first=True)
    assert scores(fluency(model, max_perplexity=value * 1.01), "Well done.", "") == [1, 0]
    assert scores(fluency(model, max_perplexity=value * 0.99), "Well done.") == [0]
    assert scores(fluency(model, max_perplexity=1), "A") == [1]


def test_fluency_reads_a_conversation_as_turns(model):
    turns = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Look."}]
    row = runtime_of(model).encoder.rows([turns], ["Well done."])[0]
    logits = model.hooked(torch.tensor([[*row.prompt, *row.reply]]))[0, len(row.prompt) : -1]
    value = torch.nn.functional.cross_entropy(logits, torch.tensor(row.reply[1:])).exp().item()
    seen = ["system: Be kind.\nuser: Look."], ["Well done."]
    assert [fluency(model, max_perplexity=value * x)(*seen) for x in (0.999, 1.001)] == [[0], [1]]


def test_fluency_fails_a_loop_whatever_its_perplexity(model):
    assert scores(fluency(model, max_perplexity=1e30), "very good " * 12, "Good.") == [0, 1]


def test_a_steered_model_does_not_score(model):
    scorers = [judge(model, "Kind?"), fluency(model), lambda *texts: perplexity(model, *texts)]
    with ii.steer(model, random_vector(), layer=1, alpha=1.0):
        for scorer in scorers:
            with pytest.raises(ModelError, match="edits are active"):
                scores(scorer, "Nice.")


def test_a_sweep_can_be_scored_by_the_model_it_steers(model):
    scorer, coherence = judge(model, "Kind?"), fluency(model, max_perplexity=1e30)
    options = {"scorer": scorer, "coherence": coherence, "max_new_tokens": 3}
    result = ii.sweep(model, ["Hi", "Look."], random_vector(), layers=1, alphas=2, **options)
    kept = result.replies[result.replies["coherent"]]
    assert len(kept)
    assert kept["score"].tolist() == pytest.approx(scorer(kept["prompt"], kept["reply"]), rel=1e-3)
    assert result.provenance["scorer"] == scorer.__name__


def test_a_lexicon_sees_past_characters_of_no_width(tmp_path):
    (path := tmp_path / "cues.txt").write_text("tip\u200b\n\u200b\nad\u00advice\n", "utf-8")
    for cues in (path, ["tip\u200b", "ad\u00advice"]):
        assert lexicon(cues, wanted=True)(["?"] * 3, ["A tip.", "Advice", "No."]) == [1, 1, 0]


@pytest.mark.parametrize("text", [",0\n0,tip\n1,advice\n", "tip,advice\n", "tip;advice\n"])
def test_a_lexicon_of_several_columns_is_refused(tmp_path, text):
    (path := tmp_path / "cues.txt").write_text(text)
    with pytest.raises(InputError, match="not one plain cue"):
        lexicon(path, wanted=False)
