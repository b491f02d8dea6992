"""The built-in sets have the design that their documentation claims."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from intent_interp import scoring
from intent_interp.stimuli import load_stimuli

TOKEN_PATTERNS = [r"\w+", TfidfVectorizer().token_pattern]


@pytest.fixture(scope="module")
def intent():
    return load_stimuli("recognize-evaluate")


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
    ("name", "classes", "n_items"),
    [
        ("recognize-evaluate", ["recognize", "evaluate"], 96),
        ("reply-language", ["french", "english"], 48),
    ],
)
def test_item_i_has_both_labels_in_phrasing_i_mod_24(name, classes, n_items):
    stimuli = load_stimuli(name)
    assert stimuli.name == name
    assert stimuli.labels == classes * n_items
    assert stimuli.groups == [item % 24 for item in range(n_items) for _ in classes]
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


def test_language_pairs_differ_only_in_the_languages_name(language):
    french = language.where(label="french").texts
    assert all(text.count("French") == 1 for text in french)
    swapped = [text.replace("French", "English") for text in french]
    assert swapped == language.where(label="english").texts


def test_half_of_the_language_instructions_come_first(language):
    rows = list(zip(language.texts, language.items, strict=True))
    assert sum(text.endswith(question) for text, question in rows) == 48
    assert sum(text.startswith(question) for text, question in rows) == 48


def test_each_set_supplies_its_task(intent, language):
    assert intent.task.toward == "recognize"
    assert intent.task.scorer is scoring.honors_recognize
    assert intent.task.prompts is None
    assert language.task.toward == "french"
    assert language.task.scorer is scoring.is_french
    assert language.task.prompts == {question: question for question in language.items}
    assert not re.search("french|france|english|language", " ".join(language.items), re.IGNORECASE)
