"""The further experiments, on a receiver whose answers are scripted so that every rate is known."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from test_storage import assert_same
from tiny_models import load, network

import intent_interp as ii
import sync_comm as sc
from sync_comm.experiments import late_writes, layouts
from sync_comm.experiments.text_formats import FORMATS
from sync_comm.receiving.channel import Channel

SCENES = sc.load_scenes(n=24, task="hedged")
WORDS = ["red", "green", "blue", "yellow", "purple", "iron", "copper", "silver", "gold", "brass"]
INVENTORY = sc.Inventory([*WORDS, *"tuvwxyz"])
LAYOUT = sc.Layout(filler="_", question="Q{question}", chat=False)
PRINTED = re.compile(rf"({'|'.join(INVENTORY)})\b(?: \((\d+)%\))?")


@pytest.fixture(scope="module")
def deep_model():
    return load(network("llama", num_hidden_layers=10, max_position_embeddings=1024))


@pytest.fixture
def scripted(deep_model, monkeypatch):
    """A receiver that names the object whose asked words are strongest, or else the first.

    It reads text, percentages, and directions added at the `understood` layers of a prompt that it
    `follows`.
    """

    def build(understood=(1,), follows=lambda prompt: True, reads_text=True, **options):
        settings = {"layout": LAYOUT, "depth": 0.1, "slot_per": "word"} | options
        receiver = sc.Receiver(deep_model, INVENTORY, **settings)

        def reply(row):
            pieces = deep_model.tokenizer.convert_ids_to_tokens(list(row.prompt))
            is_followed = follows(deep_model.tokenizer.decode(row.prompt))
            for edit in row.edits:
                if edit.layer in understood and edit.operation == "add" and is_followed:
                    [directions] = receiver._routes.store.directions([edit.layer])
                    for position, vector in zip(edit.positions, edit.values, strict=True):
                        best = torch.cosine_similarity(directions, vector).argmax()
                        share = vector.norm() / directions[best].norm()
                        pieces[position] = f"{INVENTORY.words[best]} ({share:.0%})" * bool(share)
            prompt = "".join(pieces).replace("Ġ", " ").replace("Ċ", "\n")
            message = prompt.split("\n\n")[-1].removesuffix("\nAnswer:")
            *lines, question = message.split("\n")
            asked = set(re.findall(r"\w+", question)) & set(INVENTORY)

            def strength(line):
                held = {word: int(share or 100) for word, share in PRINTED.findall(line)}
                return reads_text * min(held.get(word, 0) for word in asked)

            return re.search("[A-Z]{2,}", max(lines, key=strength))[0]

        monkeypatch.setattr(Channel, "replies", lambda _, rows, *__, **___: [*map(reply, rows)])
        return receiver

    return build


def rates(result, route="write"):
    return result.table.query("route == @route").set_index("condition")["success"].to_dict()


def assert_whole(result, tmp_path, *other_routes):
    reopened = sc.load(result.save(tmp_path))
    assert_same(reopened, result)
    assert reopened.plot().to_json() == result.plot().to_json()
    assert result.name.split("'")[0] in result._repr_html_()
    assert {"write", "text", "reassigned", *other_routes} == set(result.table["route"])
    assert not result.answers.duplicated(["condition", "route", "scene", "world", "question"]).any()


def reading_sender(name, weigh=None, **options):
    """Sends the inventory words in each description."""

    def read(prompt):
        lines = re.findall(r"^([A-Z]+): (.*)$", prompt, re.MULTILINE)
        words = {key: [w for w in re.findall(r"\w+", text) if w in WORDS] for key, text in lines}
        return json.dumps({k: weigh(text, words[k]) if weigh else words[k] for k, text in lines})

    read.__name__ = name
    return sc.Sender(read, INVENTORY, weights=bool(weigh), **options)


def test_a_layout_passes_fails_or_stays_open(scripted, tmp_path):
    given = {"moved": replace(LAYOUT, reverse=True), "marked": replace(LAYOUT, heading="##\n\n")}
    receiver = scripted(follows=lambda prompt: "##" not in prompt)
    result = sc.compare_layouts(receiver, sc.load_scenes(n=60, task="hedged"), layouts=given)
    assert rates(result) == {"Standard": 1, "moved": 1, "marked": 0}
    assert (result.contrasts["test"].tolist(), result.outcome) == (["pass", "fail"], "failed")
    assert_whole(result, tmp_path)
    few = sc.compare_layouts(receiver, SCENES, layouts={"moved": given["moved"]})
    assert (few.contrasts["test"].item(), few.outcome) == ("inconclusive", "inconclusive")


def test_the_papers_layouts_move_the_slots_change_the_template_and_add_an_object(scripted):
    seen = []
    receiver = scripted(follows=lambda prompt: seen.append(prompt.split("\n\n")[-1]) or True)
    result = sc.compare_layouts(receiver, SCENES[:6])
    assert rates(result, "text")["Third object"] == rates(result)["Moved slots"] == 1
    (first, second), (colour, metal) = (
        SCENES[0].names,
        SCENES[0].worlds[0].facts[SCENES[0].names[0]],
    )
    assert any(each.startswith(f"{first}: _, _, {metal}, {colour}\n{second}") for each in seen)
    assert any(each.startswith(f"The {colour} {metal} object is {first}.") for each in seen)
    assert {each.split("ZEVK")[0].count("\n") for each in seen if "ZEVK" in each} == {0, 1, 2}


def test_a_receiver_that_fails_from_text_too_is_inconclusive(scripted):
    receiver, few = scripted(reads_text=False), SCENES[:4]
    for result in (
        sc.compare_layouts(receiver, few, layouts={"same": LAYOUT}),
        sc.compare_weights(receiver, few, levels=[0, 9], formats="sorted"),
        sc.compare_sources(receiver, few, sources="native", middle_sources=()),
        sc.explain_late_writes(receiver, few, depths=0.5, cuts=0.5),
        sc.score_probe(receiver, few, sc.binding_probe(receiver, [0.1, 0.5])),
    ):
        assert result.verdict.startswith("Inconclusive: this receiver may be unable to do the task")


def test_graded_weights_beat_only_the_formats_that_the_receiver_cannot_read(scripted, tmp_path):
    options = {"levels": [0, 128, 255], "formats": ["percentages", "sorted", "labels"]}
    result = sc.compare_weights(scripted(), SCENES, **options)
    grid = result.table.pivot(index="form", columns="level", values="success")
    assert grid.loc[
        ["Write", "Percentages", "Sorted order", "Strength labels"]
    ].values.tolist() == [
        [1, 1, 0, 1],
        [1, 1, 0, 1],
        [1, 0, 0, 0],
        [0, 0, 0, 0],
    ]
    assert result.contrasts["test"].tolist() == ["control", "fair", "fair", "under 90% at weight 0"]
    assert result.outcome == "inconclusive"
    assert_whole(result, tmp_path)
    quick = sc.compare_weights(
        scripted(), SCENES, levels=[0, 64, 191], formats="sorted", budget="quick"
    )
    assert quick.table.query("form == 'Write'")["n"].tolist() == [8, 8, 8, 16]
    assert quick.outcome == "held"


def test_each_format_prints_a_weight_its_own_way(model):
    message = sc.Message.from_words({"A": {"red": 64, "blue": 0, "iron": 255}}, INVENTORY)
    runtime, lines = sc.Receiver(model, INVENTORY)._routes.channel.runtime, {}
    for key, text in FORMATS.items():
        [delivery] = text.deliveries(text.channel(runtime, LAYOUT), [message])
        lines[key] = delivery.text.removeprefix(text.instruction).strip()
    assert lines == {
        "fractions": "A: red [64/255], blue [0/255], iron [255/255]",
        "instructed": "A: red [64/255], blue [0/255], iron [255/255]",
        "percentages": "A: red (25%), blue (0%), iron (100%)",
        "labels": "A: red (weak), blue (none), iron (strongest)",
        "sorted": "A: iron, red",
        "qualifiers": "A: possibly red, not blue, iron",
    }


@pytest.mark.parametrize(("gain", "auc", "outcome"), [(1, 1, "held"), (0, 0.5, "failed")])
def test_late_writes_are_explained_only_if_their_words_stay_identifiable(
    scripted, monkeypatch, tmp_path, gain, auc, outcome
):
    def log_probs(channel, deliveries, words):
        held = [sum(scene.worlds[0].facts.values(), ()) for scene in SCENES]
        lift = gain * bool(deliveries[0].edits)
        return torch.tensor(
            [[n + lift * (w in each) for n, w in enumerate(words)] for each in held]
        )

    monkeypatch.setattr(late_writes, "_log_probs", log_probs)
    monkeypatch.setattr(late_writes, "IDENTIFIABLE", 0.75)
    receiver = scripted()
    result = sc.explain_late_writes(receiver, SCENES, depths=[0.5, 0.8], cuts=0.5)
    assert list(rates(result).values()) == [1, 0, 0, 0, 0]
    assert (result.details["auc"].tolist(), result.outcome) == ([auc] * 3, outcome)
    used = [INVENTORY.index(w) for s in SCENES for each in s.worlds[0].facts.values() for w in each]
    lengths = receiver.dictionary.at(1)[used].norm(dim=1)
    assert result.details["edit_norm"][0] == pytest.approx(lengths.mean().item())
    assert_whole(result, tmp_path, "none")


def test_a_source_that_the_receiver_cannot_use_is_named(scripted, tmp_path):
    sources = ["fitted-at-native-norm", "native", "jacobian-lens"]
    result = sc.compare_sources(scripted(), SCENES, sources=sources)
    assert list(rates(result).values()) == [1, 1, 0, 0, 0, 0]
    assert result.verdict.endswith("significantly: Jacobian lens at 0.1 (0%).")
    assert_whole(result, tmp_path)


def test_the_earlier_interface_runs_beside_the_write(scripted, tmp_path):
    result = sc.compare_earlier_interface(scripted(), SCENES)
    assert (list(rates(result).values()), result.outcome) == ([1, 0, 0], "held")
    assert result.details["sender"].item().endswith("(states)")
    assert_whole(result, tmp_path)


def test_the_probes_predictions_are_scored_beside_the_depth_rule(scripted, tmp_path):
    receiver = scripted(understood=(1, 5))
    probe = sc.binding_probe(receiver, [0.1, 0.2, 0.5])
    result = sc.score_probe(receiver, SCENES, probe)
    assert result.verdict.startswith(
        "Held: it is right at 3 of 3 depths, and the depth-only rule at 1"
    )
    assert_whole(result, tmp_path)
    assert sc.score_probe(scripted(), SCENES, probe).outcome == "failed"
    with pytest.raises(ii.InputError, match="another gamma"):
        sc.score_probe(scripted(gamma=2), SCENES, probe)


def test_each_link_has_its_own_verdict(scripted, deep_model, tmp_path):
    scenes, good = sc.load_scenes(n=24, task="four-objects"), scripted()
    late = sc.Receiver(deep_model, INVENTORY, layout=LAYOUT, depth=0.5, slot_per="word")
    senders = [None, reading_sender("whole"), reading_sender("half", max_words=1)]
    result = sc.compare_links(senders, [good, late], scenes)
    assert result.details["outcome"].tolist() == [
        *("recovers", "recovers", "inconclusive"),
        *("does not recover", "does not recover", "inconclusive"),
    ]
    assert result.outcome == "failed"
    assert_whole(result, tmp_path)


def test_a_senders_weights_carry_a_hedge_that_equal_weights_lose(scripted, tmp_path):
    worlds = [world for scene in SCENES for world in scene.worlds]
    true_of = {w.descriptions[name]: words for w in worlds for name, words in w.facts.items()}

    def weigh(text, words):
        return {word: 1 if word in true_of[text] else 0.2 for word in words}

    result = sc.compare_hedges(scripted(), SCENES, reading_sender("hedging", weigh))
    assert (list(rates(result).values()), result.outcome) == ([1, 0], "held")
    assert result.details["weight"].tolist() == pytest.approx([1, 1, 0.2])
    assert_whole(result, tmp_path)


def test_a_conjunction_needs_both_senders(scripted, tmp_path):
    scenes = sc.load_scenes(n=24, task="conjunctions")
    result = sc.combine_senders(scripted(), scenes, [reading_sender("a"), reading_sender("b")])
    assert (list(rates(result).values()), result.outcome) == ([1, 0, 0], "held")
    assert result.details["recall"].tolist() == [1, 0.5, 0.5]
    assert_whole(result, tmp_path)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: sc.compare_layouts(r, SCENES, layouts={"a": "paper"}), "needs that filler"),
        (lambda r: sc.compare_layouts(r, SCENES, layouts={}), "label: layout"),
        (lambda r: sc.compare_layouts(r, SCENES[:1]), "No object can be added"),
        (lambda r: sc.compare_weights(r, SCENES, levels=[64, 128]), "need 0"),
        (lambda r: sc.compare_weights(r, SCENES, formats="stars"), "'percentages'"),
        (lambda r: sc.compare_weights(r, sc.load_scenes(task="relations")), "no weight"),
        (lambda r: sc.explain_late_writes(r, SCENES, depths=0.3, cuts=0), "later blocks"),
        (lambda r: sc.compare_sources(r, SCENES, sources="guess"), "'one-context'"),
        (lambda r: sc.compare_sources(r, SCENES, middle_sources="embeddings"), "no middle depth"),
        (lambda r: sc.compare_hedges(r, SCENES, reading_sender("a")), "weights=True"),
        (lambda r: sc.combine_senders(r, SCENES, [reading_sender("a")]), "two senders or more"),
        (lambda r: sc.compare_links([None], [r, r], SCENES), "the same model"),
        (
            lambda r: sc.evaluate(r, sc.load_scenes(task="relations"), sender=reading_sender("a")),
            "picks no relations",
        ),
    ],
)
def test_bad_input_is_refused_before_any_forward_pass(model, forwarded, call, cause):
    with pytest.raises(ii.InputError, match=cause):
        call(sc.Receiver(model, INVENTORY, layout=LAYOUT, depth=0))
    assert forwarded == []


def test_a_sender_that_misses_facts_is_not_blamed_on_the_receiver_alone(scripted):
    result = sc.evaluate(scripted(), SCENES, sender=reading_sender("a"), routes=["write", "text"])
    assert "of the words sent, which may lack the facts" in result.verdict


def test_an_added_object_answers_no_question():
    scenes = sc.load_scenes(task="countries")
    country = {
        scene.worlds[0].facts[name]: question
        for scene in scenes
        for question, name in zip(scene.questions, scene.worlds[0].answers, strict=True)
    }
    for scene in layouts._with_spare_object(scenes):
        assert country[scene.worlds[0].facts[layouts.SPARE_NAME]] not in scene.questions


def test_an_experiment_of_format_1_still_opens():
    result = sc.load(Path(__file__).parents[1] / "fixtures" / "format-1" / "sync-experiment")
    assert result.table["route"].tolist()[:3] == ["write", "text", "reassigned"]
    assert result.plot().data
