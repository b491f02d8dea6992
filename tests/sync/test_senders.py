import json
import math
from copy import deepcopy

import numpy as np
import pytest
import tiny_models
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Reference
from scipy.special import softmax
from tiny_models import load, network

import intent_interp as ii
import sync_comm as sc
from intent_interp.runtime import Runtime, runtime_of
from sync_comm.experiments.messages import complete_messages, recall
from sync_comm.sending import confidence, constrained

INVENTORY = sc.Inventory.default()
OBJECTS = {"KORV": "This candy is red and tastes sour.", "TELM": "A green candy, very sweet."}


def selection_for(reply, **options):
    return sc.Sender(lambda _: reply, INVENTORY, **options).select(OBJECTS)


def words_of(message):
    return {name: set(words) for name, words in message.words.items()}


def test_words_are_trimmed_lower_cased_checked_made_unique_and_cut():
    reply = '```json\n{"KORV": [" Red", "red", "tart", "sour", "hot"], "ELSE": ["ice"]}'
    reply += '\n``` {"TELM": ["ice"]}'
    selection = selection_for(reply, max_words=2)
    assert words_of(selection.message) == {"KORV": {"red", "sour"}, "TELM": set()}
    assert (selection.dropped, selection.empty) == ({"KORV": ["tart", "hot"]}, ["TELM"])
    assert (selection.parsed, selection.reply) == (True, reply)


@pytest.mark.parametrize(
    ("reply", "parsed"),
    [
        ("No idea.", False),
        ('{"KORV": ["red"]', False),
        ('["red"] {"KORV": ["red"]}', False),
        ("[" * 100_000, False),
        ('{"KORV": "red", "TELM": ["green", 3]}', True),
    ],
    ids=["prose", "unclosed", "a list first", "too deep", "malformed fields"],
)
def test_a_malformed_reply_or_field_means_no_words(reply, parsed):
    selection = selection_for(reply)
    assert (selection.parsed, selection.empty) == (parsed, ["KORV", "TELM"])


VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from(INVENTORY.words),
    lambda inner: (
        st.lists(inner, max_size=7) | st.dictionaries(st.sampled_from([*OBJECTS, "X"]), inner)
    ),
    max_leaves=20,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text(max_size=5), VALUES.map(json.dumps), st.integers(0, 3))
def test_any_reply_gives_a_valid_message_of_words_that_it_holds(before, value, cut):
    reply = before + value[: len(value) - cut]
    message = selection_for(reply).message
    assert sc.Message.from_bytes(message.to_bytes(), INVENTORY) == message
    assert message.names == tuple(OBJECTS)
    assert all(
        len(words) <= 4 and all(w in reply.lower() for w in words)
        for words in message.words.values()
    )


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from(INVENTORY.words), max_size=4), st.text("abc .\n"), st.text())
def test_a_well_formed_reply_is_read_whole_whatever_surrounds_it(words, before, after):
    message = selection_for(before + json.dumps({"TELM": words}) + after).message
    assert words_of(message) == {"KORV": set(), "TELM": set(words)}


def test_send_warns_of_what_was_lost():
    with pytest.warns(
        UserWarning, match=r"dropped \{'KORV': \['tart'\]\} and left TELM with no word"
    ):
        sc.Sender(lambda _: '{"KORV": ["red", "tart"]}', INVENTORY).send(OBJECTS)


def test_the_json_sender_runs_on_a_model():
    model, inventory = load(network("llama", max_position_embeddings=1024)), sc.Inventory(["red"])
    prompts = []
    sc.Sender(lambda prompt: prompts.append(prompt) or "", inventory).select(OBJECTS)
    assert all(text in prompts[0] for text in ["Allowed words: red", *OBJECTS.values()])
    reply = sc.Sender(model, inventory, method="json").select(OBJECTS).reply
    assert reply == model.generate(prompts[0], max_new_tokens=256)


def test_constrained_decoding_takes_the_best_scoring_option_at_each_step(tiny, monkeypatch):
    monkeypatch.setattr(constrained, "OPENING", "")
    words, reference = ["a", "b", "c", "d"], tiny.reference

    def log_prob(text, chosen, option):
        prompt = f"Sentence: {text}\nKey words:" + ",".join(f" {word}" for word in chosen)
        return float(reference.log_prob(reference.tokenizer.encode(prompt), option))

    def first_word(text):
        return softmax([log_prob(text, [], f" {word}") for word in words])

    prior = sum(map(first_word, constrained.EMPTY_DESCRIPTIONS)) / 4
    for text in ("One thing.", "Another.", "A third thing here."):
        chosen, evidence = [], dict(zip(words, np.log(first_word(text) / prior), strict=True))
        while len(chosen) < 3:
            scores = {
                word: log_prob(text, chosen, f"{',' if chosen else ''} {word}") + evidence[word]
                for word in words
                if word not in chosen
            }
            scores |= {None: log_prob(text, chosen, "\n")} if chosen else {}
            if (best := max(scores, key=scores.get)) is None:
                break
            chosen.append(best)
        message = (
            sc.Sender(tiny.model, sc.Inventory(words), max_words=3).select({"A": text}).message
        )
        assert words_of(message) == {"A": set(chosen)}


def test_no_key_word_of_the_examples_can_be_sent():
    key_words = {word for _, words in constrained.EXAMPLES for word in words.split(", ")}
    assert not key_words & set(sc.Inventory.default())


@pytest.mark.pretrained
def test_gpt2_sends_the_facts_of_a_plain_description():
    message = sc.Sender(ii.load_model("openai-community/gpt2"), INVENTORY).send(OBJECTS)
    assert words_of(message) == {"KORV": {"red", "sour"}, "TELM": {"green", "sweet"}}


@pytest.mark.parametrize(
    ("objects", "cause"),
    [({"A: B\n": "Red."}, "could alter"), ({"A": " "}, "must be text"), ({}, "no objects")],
)
def test_bad_descriptions_are_refused_before_the_sender_runs(objects, cause):
    with pytest.raises(ii.InputError, match=cause):
        sc.Sender(lambda _: pytest.fail("The sender ran."), INVENTORY).send(objects)


def test_scores_of_a_sender_whose_mistakes_are_known():
    scenes = sc.load_scenes("development", 12)
    worlds = iter([world for _ in range(2) for scene in scenes for world in scene.worlds])

    def confused(_):
        """The first object gets a fact, one of the second's and a stray word; the second, both."""
        (first, own), (second, other) = next(worlds).facts.items()
        return json.dumps({first: [own[0], other[0], "moon"], second: other})

    table = sc.score_senders(sc.Sender(confused, INVENTORY), scenes).table.set_index(
        ["sender", "wording"]
    )
    rates = table[["recall", "precision", "wrong_object", "complete", "fit"]]
    assert rates.loc["confused (json)", "literal"].tolist() == [3 / 4, 3 / 5, 1 / 5, 1 / 2, False]
    assert rates.loc["string matching", "literal"].tolist() == [1, 1, 0, 1, True]
    assert rates.loc["string matching", "paraphrased"]["recall"] == 0


def test_a_json_senders_confidence_becomes_its_weights_and_open_words_are_kept():
    def reply(prompt):
        assert "your confidence" in prompt
        return '{"A": {"red": 0.2, "Teal": 1, "a?": 1, "green": 0.1}, "B": {"red": 7}}'

    inventory = sc.Inventory(["red", "green"])
    sender = sc.Sender(reply, inventory, max_words=2, weights=True, open_vocabulary=True)
    selection = sender.select({"A": "x", "B": "y"})
    assert selection.message.words == {"A": {"red": 51, "teal": 255}, "B": {}}
    assert selection.dropped == {"A": ["a?", "green"]}


def test_a_weight_is_the_share_of_yes_against_no():
    network = tiny_models.network("llama", max_position_embeddings=1024, initializer_range=0.02)
    reference = Reference(deepcopy(network), tiny_models.tokenizer())
    runtime = runtime_of(tiny_models.load(network))
    examples = "".join(f"Sentence: {t}\nProbably {w}? {a}\n\n" for t, w, a in confidence.EXAMPLES)
    prompt = reference.tokenizer.encode(f"{examples}Sentence: A fox.\nProbably red?")
    yes, no = (math.exp(reference.log_prob(prompt, reply)) for reply in (" yes", " no"))
    expected = round(255 * yes / (yes + no))
    assert confidence.weigh(runtime, ["A fox.", "B"], [["red"], []]) == [{"red": expected}, {}]
    assert expected


def test_an_open_senders_key_words_are_its_own_line(monkeypatch):
    model = tiny_models.load(tiny_models.network("llama", max_position_embeddings=1024))
    monkeypatch.setattr(Runtime, "replies", lambda *_, **__: [[" Teal, red, (?), wicker.\nmore"]])
    sender = sc.Sender(model, sc.Inventory(["red"]), open_vocabulary=True)
    selection = sender.select({"A": "same", "B": "same"})
    assert [list(words) for words in selection.message.words.values()] == [
        ["red", "teal", "wicker"]
    ] * 2
    assert selection.dropped["A"] == ["(?)"]


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("A dog that is not small, and is not black.", {"dog"}),
        ("The dog isn’t small but black.", {"dog", "black"}),
        ("A dog, neither small nor black.", {"dog"}),
        ("A dog that is not small, red or black.", {"dog"}),
        ("A dog. It looks small, but it isn't. It is black.", {"dog", "black"}),
        ("A non-black dog, small rather than big.", {"dog", "small"}),
        ("Without doubt a dog, and not only small but black.", {"dog", "small", "black"}),
        ("The dog is black and is not, in fact, small.", {"dog", "black"}),
        ("A dog. It is not: small, black.", {"dog"}),
        ("A dog that is not red, very dark black, or small.", {"dog"}),
        ("The dog is not a small, black animal.", {"dog"}),
        ("The dog is not small (or black).", {"dog"}),
        ("A dog. Black is not its colour. It is small.", {"dog", "small"}),
        ("A small dog. If you look closely it is not black.", {"dog", "small"}),
        ("The motif is not black. It is a small dog.", {"dog", "small"}),
        ("No.", {"dog", "small", "black"}),
    ],
)
def test_a_denied_word_is_dropped_whatever_proposes_it(text, sent):
    sender = sc.Sender(lambda _: '{"A": ["dog", "small", "black"]}', INVENTORY)
    assert set(sender.select({"A": text}).message.words["A"]) == sent


def test_a_denied_paraphrase_rules_its_word_out(model, monkeypatch):
    meanings = {"tiny": ["small"], "mouse": ["mouse", "small"]}

    def choose(_, texts, *__):
        return [[w for cue, words in meanings.items() if cue in t for w in words] for t in texts]

    monkeypatch.setattr(constrained, "choose_words", choose)
    objects = {"A": "The mouse is not tiny.", "B": "A mouse.", "C": "It is not tiny."}
    meanings["thing"], objects["D"] = ["black"], "The thing is not tiny."
    words = words_of(sc.Sender(model, INVENTORY).select(objects).message)
    assert words == {"A": {"mouse"}, "B": {"mouse", "small"}, "C": set(), "D": set()}


def test_a_word_of_weight_zero_is_not_a_fact_sent():
    [scene] = scenes = sc.load_scenes("development")[:1]
    weightless = [
        sc.Message.from_words({k: dict.fromkeys(v, 0) for k, v in world.facts.items()}, INVENTORY)
        for world in scene.worlds
    ]
    assert (recall(scenes, weightless), recall(scenes, complete_messages(scenes, INVENTORY))) == (
        0,
        1,
    )
