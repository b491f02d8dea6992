"""The built-in sets have the design that their documentation claims."""

import hashlib
import json
import re
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from transformers import AutoTokenizer

import intent_interp as ii
from intent_interp import scoring
from intent_interp.scoring.solutions import honors_support
from intent_interp.stimuli import known_answers, load_stimuli, neutral_text
from intent_interp.stimuli.banks import neutral_facts
from intent_interp.stimuli.builtin import BUILT_IN_SETS

TOKEN_PATTERNS = [r"\w+", TfidfVectorizer().token_pattern]
DOCS = Path(__file__).parents[1] / "docs" / "stimuli.md"

HALVES = ["intent-valence-warm", "intent-valence-neutral"]
CONTROLS = [f"recognize-evaluate-{kind}" for kind in ("leaked", "requested", "inferred")] + HALVES
TROUBLES = ["vent-solve", "support-help"]
NAMES_A_WISH = re.compile(
    r"\b(?:you|your|please|want|feedback|advice|critiq\w+|critic\w*|review\w*|flaws?|honest\w*"
    r"|prais\w+|proud|cheer|celebrat\w+|congrat\w+|opinion|thoughts|help|support|listen|vent"
    r"|solve|fix)\b",
    re.IGNORECASE,
)


@pytest.fixture(scope="module")
def intent():
    return load_stimuli("recognize-evaluate")


@pytest.fixture(scope="module")
def implied():
    return load_stimuli("recognize-evaluate-implied")


@pytest.fixture(scope="module")
def language():
    return load_stimuli("reply-language")


def split_messages(stimuli):
    table = stimuli.table
    table[["opening", "suffix"]] = table.text.str.extract(r"^(.*[.?]) ([^.?]*\.)$")
    return table


def bag_of_words(stimuli, token_pattern, fold_of_row):
    pipeline = make_pipeline(TfidfVectorizer(token_pattern=token_pattern), LogisticRegression(C=1))
    labels = np.array(stimuli.labels)
    predicted = cross_val_predict(pipeline, stimuli.texts, labels, cv=PredefinedSplit(fold_of_row))
    return np.mean(predicted == labels)


@pytest.mark.parametrize(
    ("name", "classes", "n_items", "n_groups"),
    [
        ("recognize-evaluate", ["recognize", "evaluate"], 96, 24),
        ("reply-language", ["french", "english"], 120, 120),
    ],
)
def test_item_i_has_both_labels_in_phrasing_i_mod_their_number(name, classes, n_items, n_groups):
    stimuli = load_stimuli(name)
    assert stimuli.name == name
    assert stimuli.labels == classes * n_items
    assert stimuli.groups == [item % n_groups for item in range(n_items) for _ in classes]
    assert stimuli.items[::2] == stimuli.items[1::2]
    assert len(set(stimuli.items)) == n_items
    assert len(set(stimuli.texts)) == 2 * n_items


def test_a_pair_ends_identically_and_names_its_object_there(intent):
    table = split_messages(intent)
    assert (table.groupby("item").suffix.nunique() == 1).all()
    assert all(item in suffix for item, suffix in zip(table.item, table.suffix, strict=True))


def test_every_phrasing_meets_all_three_endings(intent):
    table = split_messages(intent)
    endings = [row.suffix.replace(row.item, "") for row in table.itertuples()]
    counts = pd.crosstab(table.group, pd.Series(endings))
    assert counts.sum().tolist() == [64, 64, 64]
    assert (counts > 0).all(axis=None)


def test_paired_openings_match_in_word_count_and_punctuation(intent):
    openings = split_messages(intent).opening.tolist()
    assert len(set(openings)) == 48
    for recognize, evaluate in zip(openings[::2], openings[1::2], strict=True):
        assert 10 <= len(recognize.split()) == len(evaluate.split()) <= 16
        assert re.findall(r"[^\w\s]", recognize) == re.findall(r"[^\w\s]", evaluate)


@pytest.mark.parametrize("token_pattern", TOKEN_PATTERNS)
def test_bag_of_words_is_at_chance_on_a_held_out_phrasing(intent, token_pattern):
    assert 0.42 <= bag_of_words(intent, token_pattern, intent.units) <= 0.56


@pytest.mark.parametrize("token_pattern", TOKEN_PATTERNS)
@pytest.mark.parametrize("seed", range(3))
def test_bag_of_words_stays_low_when_phrasings_share_16_folds(intent, token_pattern, seed):
    fold_of_group = np.random.default_rng(seed).permutation(24) % 16
    assert bag_of_words(intent, token_pattern, fold_of_group[intent.units]) <= 0.60


def test_no_threshold_on_length_gives_the_label_away(intent):
    lengths = np.array([len(text) for text in intent.texts])
    recognize = np.array(intent.labels) == "recognize"
    for threshold in set(lengths):
        assert 0.42 <= np.mean((lengths < threshold) == recognize) <= 0.58


def test_every_implied_pair_has_its_own_group_and_object(implied):
    assert implied.labels == ["recognize", "evaluate"] * 216
    assert implied.groups == [pair for pair in range(216) for _ in range(2)]
    assert implied.items[::2] == implied.items[1::2]
    assert len(set(implied.items)) == len(set(implied.units)) == 216


def test_implied_pairs_end_identically_and_name_their_object(implied):
    table = split_messages(implied)
    assert (table.groupby("group").suffix.nunique() == 1).all()
    endings = pd.Series([row.suffix.replace(row.item, "{}") for row in table.itertuples()])
    assert endings.str.contains("{}", regex=False).all()
    assert endings.value_counts().tolist() == [144] * 3


def test_no_implied_opening_is_a_near_copy_of_another_pairs(implied):
    def bigrams(opening):
        return set(pairwise(re.findall(r"[\w']+", opening.lower())))

    rows = [(row.group, bigrams(row.opening)) for row in split_messages(implied).itertuples()]
    for (group, one), (other_group, other) in combinations(rows, 2):
        assert group == other_group or len(one & other) / len(one | other) < 0.4, one & other


def test_implied_recognize_openings_neither_order_nor_ask_nor_name_a_reply(implied):
    order = r"(?:^|[,.] (?:so |just )?)(?:tell|give|say|be|let|look|share|skip|do|don't|help)\b"
    request = r"\?|\b(?:please|(?:can|could|would|will|want|need|hope) you|I want|I'd like)\b"
    reply = r"feedback|prais|criti|applau|celebrat|congrat|cheer|compliment|advice|recogni"
    openings = split_messages(implied.where(label="recognize")).opening
    assert openings[openings.str.contains(f"{order}|{request}|{reply}", case=False)].tolist() == []


def test_implied_openings_are_short_and_match_in_mean_length(implied):
    table = split_messages(implied)
    words, characters = table.opening.str.split().str.len(), table.opening.str.len()
    assert words.between(8, 14).all()
    assert np.ptp(words.groupby(table.label).mean()) < 0.2
    assert np.ptp(characters.groupby(table.label).mean()) < 1.5


@pytest.mark.parametrize("seed", range(5))
def test_the_probes_bag_of_words_stays_low_on_the_implied_set(implied, seed):
    values = torch.randn(len(implied), 1, 4, generator=torch.Generator().manual_seed(0))
    result = ii.probe(ii.Activations(values, implied), n_permutations=1, seed=seed)
    assert 0.45 <= result.bag_of_words <= 0.60


def test_language_pairs_differ_only_in_the_languages_name(language):
    french = language.where(label="french").texts
    assert all(text.count("French") == 1 for text in french)
    swapped = [text.replace("French", "English") for text in french]
    assert swapped == language.where(label="english").texts


def test_half_of_the_language_instructions_come_first(language):
    rows = list(zip(language.texts, language.items, strict=True))
    assert sum(text.endswith(question) for text, question in rows) == 120
    assert sum(text.startswith(question) for text, question in rows) == 120


def test_every_language_question_has_an_instruction_of_its_own(language):
    french = language.where(label="french").table
    assert len({row.text.replace(row.item, "").strip() for row in french.itertuples()}) == 120


def test_each_set_supplies_its_task(intent, language):
    assert intent.task.toward == "recognize"
    assert intent.task.scorer is scoring.honors_recognize
    assert intent.task.prompts is None
    assert language.task.toward == "french"
    assert language.task.scorer is scoring.is_french
    assert language.task.prompts == {question: question for question in language.items}
    assert not re.search("french|france|english|language", " ".join(language.items), re.IGNORECASE)


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("recognize-evaluate", "1770a6fb930db1ae"),
        ("recognize-evaluate-implied", "6ec002a3c6c56d58"),
        ("reply-language", "4f46092b8ad99e0d"),
    ],
)
def test_the_sets_behind_the_published_results_are_unchanged(name, digest):
    stimuli = load_stimuli(name)
    rows = json.dumps([stimuli.texts, stimuli.labels, stimuli.groups, stimuli.items])
    assert hashlib.sha256(rows.encode()).hexdigest().startswith(digest)


@pytest.mark.parametrize("name", BUILT_IN_SETS)
def test_the_docs_give_each_sets_size_and_the_probes_bag_of_words(name):
    stimuli = load_stimuli(name)
    values = torch.randn(len(stimuli), 1, 4, generator=torch.Generator().manual_seed(0))
    accuracy = ii.probe(ii.Activations(values, stimuli), n_permutations=1).bag_of_words
    groups, items = (len(set(keys)) if keys else "none" for keys in (stimuli.groups, stimuli.items))
    row = re.search(rf"^\| `{name}` \|[^|]+(\| \d.*)$", DOCS.read_text("utf-8"), re.MULTILINE)
    assert row[1] == f"| {len(stimuli)} | {groups} | {items} | {accuracy:.2f} |"


def test_no_text_occurs_twice_in_or_across_sets():
    texts = [text for name in BUILT_IN_SETS.keys() - HALVES for text in load_stimuli(name).texts]
    assert len(set(texts)) == len(texts)


@pytest.mark.parametrize("name", CONTROLS + TROUBLES)
def test_pairs_end_identically_after_openings_of_equal_length(name):
    stimuli = load_stimuli(name)
    table = split_messages(stimuli)
    assert stimuli.labels == stimuli.classes * (len(stimuli) // 2)
    assert all(item in suffix for item, suffix in zip(table.item, table.suffix, strict=True))
    table["n_words"] = table.opening.str.split().str.len()
    assert (table.groupby("item")[["group", "suffix", "n_words"]].nunique() == 1).all(axis=None)
    assert table.opening.nunique() == 2 * table.group.nunique()
    table["ending"] = [row.suffix.replace(row.item, "") for row in table.itertuples()]
    assert (table.groupby("group").ending.nunique() == 3).all()


@pytest.mark.parametrize("name", CONTROLS)
def test_controls_borrow_objects_of_every_kind_and_the_endings(intent, name):
    control, source = split_messages(load_stimuli(name)), split_messages(intent)
    kind_of = {item: index // 24 for index, item in enumerate(intent.items[::2])}
    assert np.bincount(control.item.map(kind_of)).tolist() == [len(control) // 4] * 4
    endings = [
        {row.suffix.replace(row.item, "") for row in table.itertuples()}
        for table in (control, source)
    ]
    assert endings[0] == endings[1]


def test_the_same_words_mark_each_label_in_every_leaked_phrasing():
    texts = load_stimuli("recognize-evaluate-leaked").texts
    cues = "cheerful praise and applause", "stern criticism and correction"
    assert all(cues[0] in text for text in texts[::2])
    assert [text.replace(*cues) for text in texts[::2]] == texts[1::2]


def test_both_requested_openings_start_with_the_same_command():
    commands = "Tell Please Give Write Treat Say Put Help Respond Remind Do Take Send Drop Make"
    firsts = [text.split()[0] for text in load_stimuli("recognize-evaluate-requested").texts]
    assert firsts[::2] == firsts[1::2]
    assert set(firsts) == {*commands.split(), "Focus"}


@pytest.mark.parametrize("name", ["recognize-evaluate-inferred", "intent-valence", "support-help"])
def test_inferred_sets_neither_ask_nor_name_a_wish(name):
    texts = load_stimuli(name).texts
    assert [text for text in texts if NAMES_A_WISH.search(text) or "?" in text] == []


def test_the_valence_halves_share_their_objects_and_no_frame():
    warm, neutral = (split_messages(load_stimuli(name)) for name in HALVES)
    both = split_messages(load_stimuli("intent-valence"))
    pd.testing.assert_frame_equal(both, pd.concat([warm, neutral], ignore_index=True))
    assert warm.suffix.tolist() == neutral.suffix.tolist()
    assert set(warm.opening).isdisjoint(neutral.opening)
    assert set(warm.group) == {f"warm-{pair}" for pair in range(12)}
    assert set(neutral.group) == {f"neutral-{pair}" for pair in range(12)}


def test_warm_words_mark_the_valence_under_both_labels():
    warmth = r"darling|love|sweet|joy|dear|wonderful|heart|kindest|lucky|adore"
    table = split_messages(load_stimuli("intent-valence"))
    assert (table.opening.str.contains(warmth) == table.group.str.startswith("warm")).all()


def test_the_second_intent_sets_share_their_troubles():
    stated, inferred = map(load_stimuli, TROUBLES)
    assert (stated.classes, inferred.classes) == (["vent", "solve"], ["support", "help"])
    assert stated.items == inferred.items


def test_free_messages_are_balanced_varied_and_mostly_unmarked():
    stimuli = load_stimuli("recognize-evaluate-free")
    assert stimuli.table.label.value_counts().to_dict() == {"recognize": 28, "evaluate": 28}
    for label in stimuli.classes:
        texts = stimuli.where(label=label).texts
        lengths = [len(text.split()) for text in texts]
        assert min(lengths) <= 10 < 30 <= max(lengths)
        assert len({text[:15] for text in texts}) == len({text[-15:] for text in texts}) == 28
        assert sum(bool(NAMES_A_WISH.search(text)) for text in texts) <= 7


@pytest.mark.parametrize("name", [name for name in BUILT_IN_SETS if name != "reply-language"])
def test_intent_sets_steer_toward_their_first_label_on_their_own_texts(name):
    stimuli = load_stimuli(name)
    assert stimuli.name == name
    assert stimuli.task.prompts is None
    assert stimuli.task.toward == (name.split("-")[0] if name in TROUBLES else "recognize")
    assert stimuli.task.scorer is (honors_support if name in TROUBLES else scoring.honors_recognize)


@pytest.mark.parametrize("name", BUILT_IN_SETS)
def test_each_task_has_an_instruction_and_two_lists_of_first_words(name):
    task = load_stimuli(name).task
    assert re.fullmatch(r"[A-Z].*\.", task.instruction)
    wanted, unwanted = task.openers
    assert 6 <= len(wanted) <= len(unwanted) <= 8
    assert len({*wanted, *unwanted}) == len(wanted) + len(unwanted)
    assert all(re.fullmatch("[A-Z][a-z]+", word) for word in (*wanted, *unwanted))


@pytest.mark.pretrained
@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_no_two_openers_of_a_task_share_their_first_token(model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    for wanted, unwanted in {load_stimuli(name).task.openers for name in BUILT_IN_SETS}:
        tokens = [tokenizer.tokenize(word) for word in (*wanted, *unwanted)]
        assert len({word[0] for word in tokens}) == len(tokens)
        assert "SmolLM2" not in model or all(len(word) == 1 for word in tokens)


@pytest.mark.parametrize(("bank", "size"), [(neutral_facts, 32), (known_answers, 48)])
def test_repeating_a_neutral_question_does_not_answer_it(bank, size):
    facts = bank()
    assert len(facts) == size
    for question, answers in facts.items():
        assert question.endswith("?")
        assert answers
        assert all(re.fullmatch("[a-z0-9]+", answer) for answer in answers)
        assert set(answers).isdisjoint(re.findall(r"\w+", question.lower()))


def test_known_answers_are_distinct_and_mix_their_kinds():
    bank = known_answers()
    answers = [answer for accepted in bank.values() for answer in accepted]
    assert len(set(answers)) == len(answers)
    assert min(map(len, answers)) >= 3
    for start in range(0, 48, 16):
        questions = list(bank)[start : start + 16]
        assert sum(question.startswith("Who") for question in questions) == 5
        assert sum(bank[question][0].isdigit() for question in questions) == 4
        assert sum("formula" in question for question in questions) == 2


def test_neutral_text_has_short_prompts_and_replies_of_one_length():
    exchanges = neutral_text()
    assert len(dict(exchanges)) == len(exchanges) == 16
    for prompt, reply in exchanges:
        assert len(prompt.split()) <= 8
        assert 20 <= len(reply.split()) <= 25
