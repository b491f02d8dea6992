import hashlib
import json
import re
from collections import Counter, defaultdict
from dataclasses import asdict, replace

import pytest

from intent_interp.core.errors import InputError
from sync_comm.inventory import Inventory
from sync_comm.tasks import load_scenes

BANKS = {bank: load_scenes(bank) for bank in ("development", "confirmation")}
EVERY = [*BANKS["development"], *BANKS["confirmation"]]
INVENTORY = set(Inventory.default())
SIZES = [("development", n) for n in (24, 48, 96)] + [("confirmation", n) for n in (72, 144, 576)]


@pytest.fixture(params=SIZES, ids=lambda size: f"{size[0]}-{size[1]}")
def scenes(request):
    bank, n = request.param
    return BANKS[bank][:n]


def words_of(text):
    return re.findall(r"[a-z]+", text.lower())


def values(scene):
    return {word for words in scene.worlds[0].facts.values() for word in words}


def asked(scene):
    found = [values(scene) & set(words_of(question)) for question in scene.questions]
    assert [len(words) for words in found] == [1, 1]
    return tuple(words.pop() for words in found)


def steady_answer(scene):
    return scene.worlds[0].answers[scene.changed.index(False)]


def grouped(scenes, field):
    groups = defaultdict(list)
    for scene in scenes:
        groups[getattr(scene, field)].append(scene)
    return list(groups.values())


def even(items, kinds):
    counts = Counter(items)
    return len(counts) == kinds and len(set(counts.values())) == 1


@pytest.mark.parametrize(
    ("bank", "size", "families", "templates"),
    [("development", 96, 12, 6), ("confirmation", 576, 36, 12)],
)
def test_a_bank_has_the_designed_clusters(bank, size, families, templates):
    scenes = BANKS[bank]
    assert len({scene.id for scene in scenes}) == len(scenes) == size
    assert even((s.family for s in scenes), families)
    assert even((s.template for s in scenes), templates)
    assert even(((s.domain, s.template) for s in scenes), templates)
    assert even(((s.family, s.template, frozenset(values(s))) for s in scenes), families)
    assert even((frozenset(s.names) for s in scenes), 8)


def test_the_banks_are_frozen():
    """Published figures refer to these scenes by id."""
    text = json.dumps([asdict(scene) for scene in EVERY])
    text = text.replace(', "relations": [], "views": []', "")
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "876f7983f85df39e"


def test_n_keeps_the_first_scenes():
    assert load_scenes(n=5) == BANKS["confirmation"][:5]


def test_the_banks_share_no_name_sentence_or_family():
    def parts(scene):
        sentences = scene.worlds[0].descriptions.values()
        return {*scene.names, *sentences, scene.family, scene.template, frozenset(values(scene))}

    development, confirmation = (set().union(*map(parts, bank)) for bank in BANKS.values())
    assert not development & confirmation


def test_each_answer_is_the_one_object_with_the_asked_value():
    for scene in EVERY:
        for world in scene.worlds:
            for word, answer in zip(asked(scene), world.answers, strict=True):
                assert [name for name in scene.names if word in world.facts[name]] == [answer]


def test_the_second_world_swaps_exactly_one_attribute():
    for scene in EVERY:
        assert sorted(scene.changed) == [False, True]
        before, after = (list(zip(*world.facts.values(), strict=True)) for world in scene.worlds)
        for changed, old, new in zip(scene.changed, before, after, strict=True):
            assert new == (old[::-1] if changed else old)


def test_no_scene_repeats_another_under_other_names_or_with_its_worlds_exchanged():
    def essence(scene):
        worlds = frozenset(tuple(world.facts.values()) for world in scene.worlds)
        return scene.domain, scene.questions, worlds

    assert len(set(map(essence, EVERY))) == len(EVERY)


def test_a_description_holds_its_two_facts_and_no_other_inventory_word():
    for world in (world for scene in EVERY for world in scene.worlds):
        for name, sentence in world.descriptions.items():
            assert INVENTORY & set(words_of(sentence)) == set(world.facts[name])
            assert name not in sentence


def test_a_paraphrase_holds_no_stem_of_its_domains_values():
    for domain in grouped(EVERY, "domain"):
        stems = {word[:4] for scene in domain for word in values(scene)}
        texts = {text for s in domain for world in s.worlds for text in world.paraphrases.values()}
        assert not [w for text in texts for w in words_of(text) if w.startswith(tuple(stems))]


def test_names_differ_from_their_first_letter():
    for first, second in {scene.names for scene in EVERY}:
        assert re.fullmatch(r"([A-PR-WY][A-Z]{3}){2}", first + second)
        assert first[0] != second[0]


def test_the_first_scenes_take_equally_from_every_family(scenes):
    bank = next(bank for bank in BANKS.values() if bank[0] == scenes[0])
    assert even((scene.family for scene in scenes), len(grouped(bank, "family")))


def test_each_family_is_balanced_over_the_swap_the_holder_and_the_asked_value(scenes):
    for family in grouped(scenes, "family"):
        assert even((s.changed for s in family), 2)
        assert even((word for s in family for word in asked(s)), 4)
        assert even((word for s in family for word in s.worlds[0].facts[s.names[0]]), 4)


def test_an_answers_place_is_independent_of_the_swap_in_each_domain(scenes):
    for domain in grouped(scenes, "domain"):
        assert even(((s.changed, *map(s.names.index, s.worlds[0].answers)) for s in domain), 8)
        assert even((word for s in domain for word in asked(s)), 8)


def test_names_predict_neither_the_domain_nor_the_answer(scenes):
    assert even(((s.domain, frozenset(s.names)) for s in scenes), 3 * 8)
    first, steady = Counter(s.names[0] for s in scenes), Counter(map(steady_answer, scenes))
    for one, other in {scene.names for scene in scenes}:
        assert abs(first[one] - first[other]) <= 2
        assert abs(steady[one] - steady[other]) <= 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"bank": "test"}, "one of"), ({"n": 0}, "at least 1"), ({"n": 577}, "has 576 scenes")],
)
def test_a_bad_request_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        load_scenes(**arguments)


def test_an_inconsistent_world_is_refused():
    world = EVERY[0].worlds[0]
    for changes, cause in [
        ({"answers": ("NOBODY",)}, "none of the objects"),
        ({"descriptions": {"NOBODY": "Red."}}, "descriptions are of"),
        ({"facts": {"A B": ("red",)}}, "could alter"),
    ]:
        with pytest.raises(InputError, match=cause):
            replace(world, **changes)


def test_a_scene_that_could_not_measure_anything_is_refused():
    scene = EVERY[0]
    first, second = scene.worlds
    for other, cause in [
        (first, "without a message"),
        (replace(second, facts=first.facts), "same facts"),
        (replace(second, answers=second.answers[:1]), "one answer per question"),
        (replace(second, facts=dict(reversed(second.facts.items()))), "same names, in order"),
    ]:
        with pytest.raises(InputError, match=cause):
            replace(scene, worlds=(first, other))
