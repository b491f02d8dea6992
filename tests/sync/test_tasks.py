"""Each task's answers, worked out again from its questions' words."""

import re
from collections import Counter

import pandas as pd
import pytest

import intent_interp as ii
import sync_comm as sc
from intent_interp.runtime.journal import key_of

TABLE = pd.DataFrame(
    {
        "animal": ["Fox", "owl", "eel", "sea lion"],
        "mood": ["calm", "shy", "bold", "calm"],
        "home": ["a den", "a tree", "a river", "a rock"],
    }
)
QUESTIONS = {"animal": "Which one lives in {home}?", "mood": "Which is {}?"}
TASKS = ["four-objects", "conjunctions", "countries", "open-vocabulary", "relations", "hedged"]


def holders(world, question):
    asked = set(re.findall(r"\w+", question)) & {w for each in world.facts.values() for w in each}
    return [name for name, words in world.facts.items() if asked <= set(words)]


@pytest.mark.parametrize("task", ["four-objects", "conjunctions", "open-vocabulary", "hedged"])
def test_one_object_fits_each_question_and_one_answer_changes(task):
    for scene in sc.load_scenes(task=task):
        assert sum(scene.changed) == 1
        for world in scene.worlds:
            assert [holders(world, q) for q in scene.questions] == [[a] for a in world.answers]


@pytest.mark.parametrize("task", TASKS)
def test_banks_share_no_name_and_have_clusters_and_no_favoured_place(task):
    development, confirmation = (
        sc.load_scenes(b, task=task) for b in ("development", "confirmation")
    )
    assert (len(development), len(confirmation)) == (48, 192)
    assert not {n for s in development for n in s.names} & {
        n for s in confirmation for n in s.names
    }
    assert len({scene.template for scene in confirmation[:48]}) >= 12
    places = Counter(s.names.index(a) for s in confirmation for w in s.worlds for a in w.answers)
    assert len(places) == len(confirmation[0].names)
    assert min(places.values()) > 0.7 * max(places.values())


def test_the_published_scenes_stay_as_they_are():
    assert (
        key_of([sc.load_scenes(task=task) for task in TASKS]) == "fd360cb9a377521f45af2f111d979c01"
    )


def test_no_single_attribute_answers_a_conjunction():
    for scene in sc.load_scenes(task="conjunctions"):
        for world in scene.worlds:
            assert set(Counter(w for each in world.facts.values() for w in each).values()) == {2}
            assert all(len(holders(world, text)) == 2 for v in world.views for text in v.values())


def test_a_relation_swaps_its_roles_and_nothing_else():
    for scene in sc.load_scenes(task="relations"):
        first, second = scene.worlds
        assert (first.facts, first.relations[0]) == (second.facts, second.relations[0][::-1])
        for world in scene.worlds:
            [(subject, word, other)] = world.relations
            roles = {
                f"Which object is {word} something?": subject,
                f"Something is {word} which object?": other,
            }
            assert world.answers[0] == roles[scene.questions[0]]
            assert [world.answers[1]] == holders(world, scene.questions[1])


def test_landmarks_give_no_country_away_and_open_words_are_not_in_the_inventory():
    def words(bank, task):
        return {
            w
            for s in sc.load_scenes(bank, task=task)
            for f in s.worlds[0].facts.values()
            for w in f
        }

    for scene in sc.load_scenes(task="countries"):
        countries = [question.split()[-1].strip("?").lower() for question in scene.questions]
        assert not any(each in str(scene.worlds[0].facts) for each in countries)
    taken = words("development", "countries") | sc.Layout.named("places").example_words
    assert not words("confirmation", "countries") & taken
    assert not words("confirmation", "open-vocabulary") & set(sc.Inventory.default())


def test_a_hedge_names_the_likely_value_first_half_of_the_time():
    firsts = []
    for scene in sc.load_scenes(task="hedged"):
        swapped, (name, other) = scene.changed.index(True), scene.names
        world = scene.worlds[0]
        likely, rival = (
            world.descriptions[name].index(world.facts[n][swapped]) for n in (name, other)
        )
        firsts.append((swapped, likely < rival))
    assert set(Counter(firsts).values()) == {48}


def test_a_users_table_is_asked_by_another_column():
    homes = dict(zip(TABLE["animal"].str.lower(), TABLE["home"], strict=True))
    scenes = sc.make_scenes(TABLE, QUESTIONS, n=30, n_objects=3)
    assert scenes == sc.make_scenes(TABLE.to_dict("list"), QUESTIONS, n=30, n_objects=3)
    assert scenes != sc.make_scenes(TABLE, QUESTIONS, n=30, n_objects=3, seed=1)
    for scene in scenes:
        for world in scene.worlds:
            (animal, _), (_, mood) = (world.facts[name] for name in world.answers)
            assert scene.questions == (f"Which one lives in {homes[animal]}?", f"Which is {mood}?")
            assert len({words[1] for words in world.facts.values()}) == 3


def test_a_columns_name_and_a_cells_text_stay_text():
    table = {"a.b{}": ["x", "y"], "note.0": ["{0}", "$<b>"], 7: [1, 2]}
    [scene] = sc.make_scenes(table, {"a.b{}": "{note.0} and {7}?"}, n=1)
    assert set(scene.questions) == {"{0} and 1?", "$<b> and 2?"}
    assert set(scene.worlds[0].descriptions.values()) == {"Its a.b{} is x.", "Its a.b{} is y."}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sc.load_scenes(task="cities"), "one of 'attributes', .*'countries'"),
        (lambda: sc.make_scenes("animals.csv"), "Read a file with pandas"),
        (lambda: sc.make_scenes(TABLE[:1]), "2 to 10,000 rows"),
        (lambda: sc.make_scenes({"a": range(10_001)}), "2 to 10,000 rows"),
        (lambda: sc.make_scenes(TABLE, n=10_001), "at most 10,000"),
        (lambda: sc.make_scenes(TABLE, n_objects=4), "Too many objects for this table"),
        (lambda: sc.make_scenes(TABLE, n_objects=13), "more names"),
        (lambda: sc.make_scenes({str(n): ["a", "b"] for n in range(65)}), "1 to 64 attributes"),
        (lambda: sc.make_scenes(TABLE, {"size": "{}?"}), "no column 'size'"),
        (lambda: sc.make_scenes(TABLE, {"mood": "Which?"}), "needs {} where"),
        (lambda: sc.make_scenes(TABLE, {"mood": "{?"}), "stray brace"),
        (lambda: sc.make_scenes(TABLE, {"mood": "{home}?"}), "'calm' goes with both"),
        (lambda: sc.make_scenes({"a": ["x", None]}), "Row 1, column 'a' is empty"),
        (lambda: sc.make_scenes({"a": ["x", 0.5]}), "holds 0.5"),
        (lambda: sc.make_scenes({"a": ["x", "y?"]}), "Row 1, column 'a' fits no slot"),
        (lambda: sc.make_scenes({"a": ["x", "y" * 33]}), "fits no slot.*32 characters"),
        (lambda: sc.make_scenes(TABLE, conjunction="{mood}?"), "just the two columns"),
        (lambda: sc.make_scenes(TABLE, QUESTIONS, descriptions={"home": "{}"}), "only"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause(call, cause):
    with pytest.raises(ii.InputError, match=cause):
        call()


def test_no_two_objects_share_a_word_though_two_columns_do():
    table = {
        "colour": ["Orange", "red", "blue", "grey"],
        "fruit": ["fig", "orange", "pear", "plum"],
    }
    for scene in sc.make_scenes(table):
        first, second = scene.worlds[0].facts.values()
        assert not set(first) & set(second)
