"""The experiments, on receivers whose answers are scripted so that every rate is known."""

import dataclasses
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from test_storage import assert_same
from tiny_models import load, network

import intent_interp as ii
import sync_comm as sc
from sync_comm.experiments.scores import contrast, holm, summary
from sync_comm.receiving.channel import Channel

SCENES = sc.load_scenes("confirmation", 36)
WORDS = sorted(
    {word for scene in SCENES for facts in scene.worlds[0].facts.values() for word in facts}
)
INVENTORY = sc.Inventory(WORDS)
LAYOUT = sc.Layout(filler="_", question="Q{question}", chat=False)
SETTINGS = {"layout": LAYOUT, "depth": 0.1, "slot_per": "word"}
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def deep_model():
    return load(network("llama", num_hidden_layers=10))


@pytest.fixture
def scripted(deep_model, monkeypatch):
    """A receiver that reads text, and added directions at the `understood` layers, perfectly.

    Where it finds no object for a question it names the first.
    """

    def build(understood=(1,), reads_text=True, **options):
        receiver = sc.Receiver(deep_model, INVENTORY, layout=LAYOUT, depth=0.1)

        def reply(row):
            pieces = deep_model.tokenizer.batch_decode([[token] for token in row.prompt])
            for edit in row.edits:
                if edit.layer in understood and edit.operation == "add":
                    [directions] = receiver._routes.store.directions([edit.layer])
                    for position, vector in zip(edit.positions, edit.values, strict=True):
                        pieces[position] = WORDS[
                            torch.cosine_similarity(directions, vector).argmax()
                        ]
            *lines, question = "".join(pieces).split("\n")
            asked = set(re.findall(r"\w+", question)) & set(WORDS)
            fitting = [line for line in lines if asked & set(re.findall(r"\w+", line))]
            return ((reads_text and fitting) or lines)[0].partition(":")[0]

        monkeypatch.setattr(Channel, "replies", lambda _, rows, *__, **___: [*map(reply, rows)])
        return sc.Receiver(deep_model, INVENTORY, **SETTINGS | options)

    return build


def test_a_perfect_link_recovers_and_every_control_fails(scripted, tmp_path):
    result = sc.evaluate(scripted(), SCENES)
    rates = result.table.set_index("route")
    assert rates["success"][["write", "text", "descriptions"]].tolist() == [1, 1, 1]
    assert rates["success"][["band", "other-world", "identity", "none"]].tolist() == [0] * 4
    assert rates["success"]["reassigned"] < 0.1
    assert rates.loc["other-world", ["changed", "unchanged"]].tolist() == [0, 1]
    assert rates.loc["none", "changed"] == 0.5
    assert result.outcome == "recovers substantially"
    assert len(result.answers) == 11 * 4 * len(SCENES)
    assert result.agreement.values.tolist() == [[True, True, False, len(SCENES)]]
    reopened = sc.load(result.save(tmp_path))
    assert_same(reopened, result)
    assert reopened.plot().to_json() == result.plot().to_json()


@pytest.mark.parametrize(
    ("script", "routes", "opening"),
    [
        ({"understood": ()}, ["write", "text"], "Does not recover"),
        (
            {"reads_text": False},
            ["write", "text"],
            "Inconclusive, as this receiver cannot do the task even from text",
        ),
        ({}, ["write", "text"], "Inconclusive without the reassigned route"),
        ({}, ["text"], "Inconclusive without the write route: the text route succeeds in 100%"),
        ({}, ["write", "reassigned"], "Recovers:"),
    ],
)
def test_verdicts(scripted, script, routes, opening):
    assert sc.evaluate(scripted(**script), SCENES, routes=routes).verdict.startswith(opening)


def test_two_scenes_cannot_show_that_a_link_fails(scripted):
    few, many = (
        sc.evaluate(scripted(understood=()), scenes, routes=["write", "text"])
        for scenes in (SCENES[:2], SCENES)
    )
    assert (few.outcome, few.next_step) == ("inconclusive", "Use about 24 scenes, not 2.")
    assert (many.outcome, many.next_step) == ("does not recover", None)


def test_few_families_show_no_failure_however_many_scenes_or_invalid_answers(scripted, monkeypatch):
    alike = [replace(scene, family=str(n % 2)) for n, scene in enumerate(SCENES)]
    receiver = scripted()
    monkeypatch.setattr(Channel, "replies", lambda _, rows, *__, **___: ["?"] * len(rows))
    result = sc.evaluate(receiver, alike, routes="write")
    assert (result.outcome, result.table["high"].item() > 0.9) == ("inconclusive", True)


def test_an_open_experiment_has_a_next_step_and_grey_controls(scripted):
    result = sc.compare_earlier_interface(scripted(reads_text=False), SCENES)
    assert result.next_step.startswith("Use a larger receiver")
    by_route = sc.evaluate(scripted(), SCENES[:2], routes=["write", "reassigned"]).plot()
    colours = {key.name: key.marker.color for f in (result.plot(), by_route) for key in f.data}
    assert colours["reassigned"] == colours["control"]


@pytest.mark.parametrize(
    ("domains", "title"),
    [
        (["pets", "pets"], "SYNC from complete facts (pets) on"),
        (["pets", "coats"], "SYNC from complete facts on"),
        (["custom", "custom"], "SYNC from complete facts on"),
    ],
)
def test_the_figure_of_one_named_task_says_which(scripted, domains, title):
    scenes = [replace(scene, domain=name) for scene, name in zip(SCENES, domains, strict=False)]
    assert title in sc.evaluate(scripted(), scenes, routes="text").plot().to_json()


def test_a_senders_misses_are_counted_apart(scripted):
    worlds = iter([(n, world) for n, scene in enumerate(SCENES) for world in scene.worlds])

    def forgetful(_):
        number, world = next(worlds)
        return "{}" if number < 9 else json.dumps(world.facts)

    result = sc.evaluate(
        scripted(), SCENES, sender=sc.Sender(forgetful, INVENTORY), routes=["write", "text"]
    )
    assert result.agreement.values.tolist() == [[True, True, False, 27], [False, False, True, 9]]


def test_the_scan_and_the_probe_find_the_planted_depth(scripted, tmp_path):
    receiver = scripted(understood=(2,))
    scan = sc.scan_depths(receiver, SCENES[:6], depths=[0.1, 0.2, 0.5], gammas=[0.5, 1])
    probe = sc.binding_probe(receiver, [0.1, 0.2, 0.5])
    assert scan.table["success"].tolist() == [0, 0, 1, 1, 0, 0]
    assert (scan.best, scan.text[0]) == ((0.2, 1), 1)
    assert probe.table[["binding", "usable"]].values.tolist() == [[0, False], [1, True], [0, False]]
    for result in (scan, probe):
        assert_same(sc.load(result.save(tmp_path / result.kind)), result)
        assert result.verdict in result._repr_html_()
    assert len(scan.plot(probe=probe).data) > len(scan.plot().data)
    assert scan.plot("heatmap").data
    assert probe.plot().data


def test_auto_depth_follows_the_probe_and_says_when_text_fails_too(scripted):
    assert scripted(understood=(2,), depth="auto").layers == (2,)
    with pytest.warns(UserWarning, match="No depth is predicted usable"):
        scripted(understood=(), depth="auto")
    with pytest.warns(UserWarning, match="even from text"):
        receiver = scripted(reads_text=False, depth="auto")
    scan = {"scenes": SCENES[:3], "depths": 0.1, "gammas": 1}
    assert "may be unable to do the task even from text" in sc.scan_depths(receiver, **scan).verdict
    by_write_alone = dataclasses.replace(sc.scan_depths(scripted(), **scan), text=(0, 0, 0.1))
    assert "succeeds in 100%; text succeeds in 0%" in by_write_alone.verdict


def test_a_random_model_gives_invalid_answers_and_no_success(deep_model):
    receiver = sc.Receiver(deep_model, INVENTORY, layout=LAYOUT)
    result = sc.evaluate(receiver, SCENES[:1], routes=["write", "text", "identity", "none"])
    assert result.table[["success", "validity"]].values.tolist() == [[0, 0]] * 4
    replies = result.answers.groupby("route")["reply"].agg(list)
    assert replies["identity"] == replies["none"] != replies["write"]
    with (
        ii.steer(deep_model, torch.ones(32), 0, 1),
        pytest.raises(ii.ModelError, match="unsteered"),
    ):
        sc.evaluate(receiver, SCENES[:1])


def answers_from(success):
    """`success` has shape (template, family, scene)."""
    return pd.DataFrame(
        {
            "template": t,
            "family": f"{t}-{f}",
            "scene": f"{t}-{f}-{s}",
            "correct": bool(won),
            "valid": True,
            "changed": True,
        }
        for (t, f, s), won in np.ndenumerate(success)
    )


def test_success_is_a_share_of_scenes_however_large_their_families():
    answers = answers_from(np.array([[[1, 1, 1], [0, 0, 0]]])).iloc[:4]
    assert summary(answers)["success"] == 0.75


def test_a_lead_that_comes_from_few_templates_is_not_significant():
    clumped = np.zeros((8, 3, 8))
    clumped[:3] = 1
    spread = np.broadcast_to(np.arange(8) < 3, clumped.shape)
    wide, narrow = (
        contrast(answers_from(each), answers_from(0 * each)) for each in (clumped, spread)
    )
    assert wide["lead"] == narrow["lead"] == 3 / 8
    assert (wide["p_value"], narrow["p_value"]) == (2 / 2**3, 2 / 2**8)
    assert wide["high"] - wide["low"] > 3 * (narrow["high"] - narrow["low"])


def test_a_family_that_spans_templates_is_one_cluster():
    success = np.zeros((12, 4, 2))
    success[:, :2] = 1
    won, lost = (answers_from(each) for each in (success, 0 * success))
    won["family"] = lost["family"] = won["family"].str.partition("-")[2]
    assert contrast(won, lost)["p_value"] == 2 / 2**2


def test_the_verdict_says_when_no_lead_could_be_significant(scripted):
    few = [scene for scene in SCENES if scene.template == SCENES[0].template]
    assert (
        "too few templates" in sc.evaluate(scripted(), few, routes=["write", "reassigned"]).verdict
    )


def test_scenes_without_descriptions_skip_or_refuse_that_route(scripted):
    worlds = tuple(replace(world, descriptions={}) for world in SCENES[0].worlds)
    bare = replace(SCENES[0], worlds=worlds)
    assert "descriptions" not in sc.evaluate(scripted(), [bare]).table["route"].tolist()
    with pytest.raises(ii.InputError, match="has no descriptions"):
        sc.evaluate(scripted(), [bare], routes="descriptions")


def test_the_probe_leaves_out_the_words_of_the_worked_examples(scripted):
    example = {"facts": {"A": WORDS[:2]}, "question": "?", "answer": "A"}
    probe = sc.binding_probe(scripted(layout=replace(LAYOUT, examples=[example])), 0.1)
    asked = set(probe.answers["word"])
    assert asked <= set(WORDS[2:])
    assert len(asked) == len(WORDS[2:]) // 2 * 2


def test_setting_the_depth_moves_the_write(scripted):
    receiver = scripted(understood=(2,))
    receiver.depth = 0.2
    result = sc.evaluate(receiver, SCENES[:2], routes="write")
    assert (result.table["success"].item(), result.provenance["layers"]) == (1, [2])


def test_a_model_in_place_of_a_sender_is_named(deep_model):
    with pytest.raises(ii.InputError, match="must be of type Sender, not Model"):
        sc.score_senders(iter([deep_model]), SCENES)


def test_holm_equals_a_worked_example():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_files_of_format_1_still_open():
    kinds = ["evaluation", "depth-scan", "binding-probe", "sender-scores", "dictionary"]
    evaluation, scan, probe, senders, dictionary = (
        sc.load(FORMAT_1 / f"sync-{kind}") for kind in kinds
    )
    assert evaluation.table["route"].tolist() == ["write", "text"]
    assert scan.table["depth"].tolist() == probe.table["depth"].tolist() == [0.2]
    assert senders.table["recall"].tolist()[:2] == [0, 1]
    assert dictionary.at(1).shape == (len(dictionary.words), 32)
    assert all(result.plot().data for result in (evaluation, scan, probe, senders))
