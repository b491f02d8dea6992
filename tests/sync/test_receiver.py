import dataclasses

import pytest
import tiny_models
import torch
from reference import random_vector
from torch.testing import assert_close

import intent_interp as ii
import sync_comm as sc
from sync_comm.receiving.channel import Channel, named_in

INVENTORY = sc.Inventory(["red", "green", "sweet", "sour", "ice"])
LAYOUT = sc.Layout(instruction="Read.\n", filler="_", question="{question}", chat=False)
MESSAGE = sc.Message.from_words({"KORV": ["red", "sour"], "TELM": ["green"]}, INVENTORY)


def receiver_for(model, **options):
    return sc.Receiver(model, INVENTORY, **{"layout": LAYOUT, "depth": 0.25, **options})


def test_the_papers_layout_prints_weights_and_declares_each_object():
    text, spans = sc.Layout.named("paper").message({"A": [("red", 64)], "B": [(None, 255)]})
    blank = "unknown [255/255]"
    assert text == (
        f"Message:\nA: red [64/255], {blank}, {blank}, {blank}\n"
        f"B: {blank}, {blank}, {blank}, {blank}\nA is an object.\nB is an object.\n"
    )
    assert [text[start:stop] for start, stop in spans] == ["red", "unknown"]


def test_slots_grow_to_fit_the_message_and_the_write_shows_no_word(model):
    message = sc.Message.from_words(
        {"A": ["red", "sour", "ice"], "B": [], "C": ["green"]}, INVENTORY
    )
    receiver = receiver_for(model)
    assert (
        receiver.read(message, route="text").prompt
        == "Read.\nA: red, sour, ice\nB: _, _, _\nC: green, _, _\n"
    )
    assert receiver.read(message).prompt == "Read.\nA: ___, ____, ___\nB: _, _, _\nC: _____, _, _\n"
    receiver.slot_per = "word"
    assert receiver.read(message).prompt == "Read.\nA: _, _, _\nB: _, _, _\nC: _, _, _\n"


@pytest.mark.parametrize("chat", [False, True])
def test_slots_are_found_by_offsets_even_where_a_name_is_the_filler(model, chat):
    layout = dataclasses.replace(LAYOUT, filler="naïf", chat=chat)
    delivery = receiver_for(model, layout=layout)._routes.channel.spell(
        {"naïf": [(None, 1), ("é", 1)]}
    )
    decode = model.tokenizer.decode
    assert [decode(delivery.lead[slot.start : slot.stop]) for slot in delivery.slots] == [
        "naïf",
        "é",
    ]
    assert decode(delivery.lead[: delivery.slots[0].start]).endswith("Read.\nnaïf: ")


def test_a_message_is_run_once_however_many_questions_follow(model, forwarded):
    reading = receiver_for(model).read(MESSAGE)
    forwarded.clear()
    for text in ("Why?", "Which one?"):
        reading.generate(text, max_new_tokens=1)
    assert sum(lanes * slots for lanes, slots in forwarded) == len("Why?Which one?")


def test_a_message_with_no_words_is_the_neutral_prompt(model):
    receiver, empty = receiver_for(model), sc.Message.from_words({"A": [], "B": []}, INVENTORY)
    replies = [
        receiver.read(empty, route=route).generate("?", max_new_tokens=4)
        for route in ("write", "text")
    ]
    assert (
        replies == [model.generate("Read.\nA: _, _\nB: _, _\n?", chat=False, max_new_tokens=4)] * 2
    )


def test_reassignment_changes_every_direction_and_keeps_the_total_norm(model):
    receiver = receiver_for(model, slot_per="word")
    routes, write = receiver._routes, receiver._write
    [right] = routes.write([MESSAGE], write)[0].edits
    for seed in range(5):
        [wrong] = routes.reassigned([MESSAGE], write, seed)[0].edits
        assert_close(wrong.values.norm(), right.values.norm())
        assert (torch.cosine_similarity(wrong.values, right.values) < 0.999).all()


def test_native_states_are_those_of_each_words_last_token(tiny):
    receiver = receiver_for(tiny.model, slot_per="word")
    [edit] = receiver._routes.native([MESSAGE], receiver._write)[0].edits
    text = "Read.\nKORV: red, sour\nTELM: green"
    ends = [text.index(word) + len(word) - 1 for word in ("red", "sour", "green")]
    states = tiny.reference.run(tiny.reference.tokenizer.encode(text))[1]
    assert_close(edit.values, states[1, ends], rtol=1e-3, atol=1e-3)


def test_the_check_fails_when_a_cache_is_wrong(model, monkeypatch):
    receiver = receiver_for(model)
    channel, honest = receiver._routes.channel, type(receiver._routes.channel).cached
    assert receiver.check()

    def corrupted(rows, parent):
        unwritten = honest(channel, [dataclasses.replace(row, edits=()) for row in rows], parent)
        return dataclasses.replace(
            unwritten, row=dataclasses.replace(unwritten.row, edits=rows[0].edits)
        )

    monkeypatch.setattr(channel, "cached", corrupted)
    check = receiver.check()
    assert not check
    assert check.cache_gap > 0.05


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (" KORV\n", "KORV"),
        ("\n\n**telm**.\nKORV", "TELM"),
        ("KORV or TELM", None),
        ("The answer is KORV", None),
        ("KORVS", None),
        ("राधा।", "राधा"),
        ("", None),
    ],
)
def test_an_answer_is_the_first_line_and_must_be_a_name(reply, answer):
    assert named_in(reply, ["KORV", "TELM", "राधा"]) == answer


def test_a_layout_that_opens_with_a_slot_still_runs_its_opening_once(model, forwarded):
    layout = sc.Layout(instruction="Read. " * 20, line="{slots}: {name}\n", filler="_", chat=False)
    receiver = sc.Receiver(model, INVENTORY, layout=layout)
    for route in "text", "write", "text":
        forwarded.clear()
        receiver.read(MESSAGE, route=route)
    assert max(slots for _, slots in forwarded) < len(layout.instruction)


def test_directions_are_cached_on_disk_by_weights_layout_and_inventory(model, forwarded, tmp_path):
    first = receiver_for(model, cache=tmp_path).dictionary
    forwarded.clear()
    assert torch.equal(receiver_for(model, cache=tmp_path).dictionary.values, first.values)
    assert forwarded == []
    tuned = tiny_models.load(tiny_models.network("llama", initializer_range=0.2))
    for other in (
        receiver_for(tuned, cache=tmp_path),
        receiver_for(model, cache=tmp_path, layout=dataclasses.replace(LAYOUT, filler="*")),
        sc.Receiver(
            model, sc.Inventory(INVENTORY.words[::-1]), layout=LAYOUT, depth=0.25, cache=tmp_path
        ),
    ):
        assert not torch.equal(other.dictionary.values, first.values)
    assert len(list(tmp_path.iterdir())) == 4


def test_an_open_word_is_fitted_on_first_use_and_kept(model, forwarded, tmp_path):
    def written(receiver, inventory):
        message = sc.Message.from_words({"A": ["teal"]}, inventory, open_vocabulary=True)
        return receiver._routes.write([message], receiver._write)[0].edits[0].values

    receiver = receiver_for(model, cache=tmp_path)
    first = written(receiver, INVENTORY)
    forwarded.clear()
    for again in (receiver, receiver_for(model, cache=tmp_path)):
        assert torch.equal(written(again, INVENTORY), first)
    assert forwarded == []
    listed = sc.Inventory(["teal"])
    assert_close(written(sc.Receiver(model, listed, layout=LAYOUT, depth=0.25), listed), first)


def test_a_relations_roles_are_written_and_not_shown(model):
    receiver = receiver_for(model)
    both = [
        sc.Message.from_words({"A": [], "B": []}, INVENTORY, relations=[(a, "ice", b)])
        for a, b in ("AB", "BA")
    ]
    assert receiver.read(both[1], route="text").prompt.endswith("B: _, _\nB is ice A.\n")
    first, second = receiver._routes.write(both, receiver._write)
    assert first.text == second.text == "Read.\nA: _, _\nB: _, _\n_ is ___ _.\n"
    assert torch.equal(first.edits[0].values[[4, 1, 2, 3, 0]], second.edits[0].values)
    assert not torch.equal(first.edits[0].values, second.edits[0].values)


def test_a_reversed_layout_fills_the_last_slots_and_keeps_the_words_order():
    layout = dataclasses.replace(
        LAYOUT, n_slots=3, reverse=True, relation="{object}<{word}<{subject}"
    )
    text, spans = layout.message({"A": [("red", 1), ("sour", 1)]}, relations=[("A", "on", "B")])
    assert text == "A: _, sour, red\nB<on<A"
    assert [text[start:stop] for start, stop in spans] == ["red", "sour", "A", "on", "B"]


def test_a_dictionary_from_before_a_layout_field_existed_is_of_the_same_layout(model, recwarn):
    saved = receiver_for(model).dictionary
    del saved.provenance["layout"]["reverse"]
    receiver_for(model, dictionary=saved)
    assert not recwarn


def test_a_damaged_cache_is_refitted_and_an_unwritable_one_only_warns(model, tmp_path):
    first = receiver_for(model, cache=tmp_path).dictionary
    next(tmp_path.rglob("*.safetensors")).write_bytes(b"broken")
    assert_close(receiver_for(model, cache=tmp_path).dictionary.values, first.values)
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="not cached"):
        assert_close(receiver_for(model, cache=tmp_path / "file").dictionary.values, first.values)


def test_a_saved_dictionary_is_used_without_a_fit(model, forwarded, tmp_path):
    saved = sc.load(receiver_for(model).dictionary.save(tmp_path))
    forwarded.clear()
    assert torch.equal(
        receiver_for(model, dictionary=saved, cache=False).dictionary.values, saved.values
    )
    assert forwarded == []
    with pytest.warns(UserWarning, match="other weights"):
        receiver_for(tiny_models.pair("gpt2").model, dictionary=saved)
    with pytest.raises(ii.InputError, match="width 8"):
        receiver_for(model, dictionary=dataclasses.replace(saved, values=saved.values[..., :8]))
    with pytest.raises(ii.InputError, match="another inventory"):
        sc.Receiver(model, sc.Inventory.default(), dictionary=saved)


def test_directions_are_never_fitted_under_steering(model):
    with ii.steer(model, random_vector(), 0, 1), pytest.raises(ii.ModelError, match="unsteered"):
        receiver_for(model, cache=False).read(MESSAGE)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: receiver_for(m, depth=0.75), "last block"),
        (lambda m: receiver_for(m, depth=[0.2, 3]), "last block"),
        (lambda m: receiver_for(m, depth=-0.1), "at least 0"),
        (lambda m: receiver_for(m, depth="early"), "'auto'"),
        (lambda m: receiver_for(m, layout="tidy"), "'compact', 'paper'"),
        (lambda m: receiver_for(m, slot_per="letter"), "'token', 'word'"),
        (lambda m: sc.Layout(relation="{subject} {word}"), "relation must hold"),
        (
            lambda m: receiver_for(m, layout=dataclasses.replace(LAYOUT, filler="red")).read(
                MESSAGE
            ),
            "'red' fits no slot",
        ),
        (lambda m: sc.Layout(line="{name}\n"), "line must hold"),
        (lambda m: receiver_for(m).read(MESSAGE, route="post"), "'write', 'text'"),
        (
            lambda m: receiver_for(m).read(
                sc.Message.from_words({"A": ["red"]}, sc.Inventory(["red"]))
            ),
            "another inventory",
        ),
        (
            lambda m: receiver_for(m).read(
                sc.Message.from_words({f"N{n}": ["red"] for n in range(60)}, INVENTORY)
            ),
            "longer than the context",
        ),
    ],
)
def test_bad_input_is_refused_before_any_forward_pass(model, forwarded, call, cause):
    with pytest.raises(ii.InputError, match=cause):
        call(model)
    assert forwarded == []


def test_descriptions_are_set_out_as_sentences_and_stay_text():
    described = sc.Layout.named("compact").descriptions({"KORV": "It is {red}."})
    assert described == "It is {red}. That object is KORV.\n"


def test_each_kind_of_question_gets_its_own_examples(model, monkeypatch):
    def example(answer):
        return [{"facts": {"Z": ["ice"]}, "question": "?", "answer": answer}]

    kinds = {"examples": "Z", "declined_examples": "neither", "word_examples": "icy"}
    layout = dataclasses.replace(LAYOUT, **{kind: example(own) for kind, own in kinds.items()})

    def last_answer(_, rows, *__, **___):
        """It repeats the answer of the last example, and takes "icy" for "Ice"."""
        texts = (model.tokenizer.decode(row.prompt) for row in rows)
        return [text.rpartition("?")[2].split()[0].replace("icy", "Ice.") for text in texts]

    monkeypatch.setattr(Channel, "replies", last_answer)
    reading = receiver_for(model, layout=layout).read(MESSAGE)
    assert ("? Z" in reading.prompt, "neither" in reading.prompt) == (True, False)
    assert reading.ask_word(["What"]) == [None]  # It was not sent.
    icy = sc.Message.from_words({"KORV": ["ice"], "TELM": ["green"]}, INVENTORY)
    reading = receiver_for(model, layout=layout).read(icy)
    assert reading.ask_word(["What", "What is KORV", "What is TELM"]) == ["ice", "ice", None]


def test_text_qualifies_a_lighter_word_where_the_layout_prints_no_weights(model):
    inventory = sc.Inventory(["red", "green", "blue"])
    message = sc.Message.from_words({"A": {"red": 200, "green": 100, "blue": 3}}, inventory)
    receiver = sc.Receiver(model, inventory, layout=sc.Layout(filler="_", chat=False))
    assert receiver.read(message, route="text").prompt == "A: red, maybe green, _\n"


def test_ask_names_an_object_only_if_the_receiver_is_sure_or_would_not_decline(model, monkeypatch):
    kinds = {"examples": "Z", "declined_examples": "neither"}
    shown = {
        k: [{"facts": {"Z": ["ice"]}, "question": "?", "answer": v}] * 2 for k, v in kinds.items()
    }

    def name_log_probs(_, delivery, questions, __):
        share = {"Fits": 0.9, "Absent": 0.1} if "neither" in delivery.text else {}
        n = len(delivery.names)
        shares = {each: [share.get(each, 1) / n] * n for each in questions}
        shares["Sure"] = [0.1 if share else 0.95, *[0.01] * (n - 1)]
        return torch.tensor([shares[each] for each in questions]).log()

    monkeypatch.setattr(Channel, "replies", lambda _, rows, *__: ["KORV"] * len(rows))
    monkeypatch.setattr(Channel, "name_log_probs", name_log_probs)
    receiver = receiver_for(model, layout=dataclasses.replace(LAYOUT, **shown))
    assert receiver.read(MESSAGE).ask(["Fits", "Absent", "Sure"]) == ["KORV", None, "KORV"]
    alone = sc.Message.from_words({"KORV": ["red"]}, receiver.inventory)
    assert receiver.read(alone).ask(["Fits", "Sure"]) == ["KORV", None]
    assert receiver_for(model).read(MESSAGE).ask("Absent") == "KORV"
