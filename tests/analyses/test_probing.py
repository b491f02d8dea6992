import tracemalloc

import numpy as np
import pytest
import torch
from designs import paired_stimuli, phrasing_only, planted
from safetensors.torch import load_file
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.profiler import profile

import intent_interp as ii
from intent_interp.core.resampling import relabel_groups
from intent_interp.vectors.probe_solver import held_out_predictions

STIMULI = paired_stimuli()


def scikit_learn(features, labels, folds):
    pipeline = make_pipeline(
        StandardScaler(),
        PCA(min(40, features.shape[1]), svd_solver="full"),
        LogisticRegression(C=1, tol=1e-10, max_iter=10_000),
    )
    return cross_val_predict(pipeline, features.astype(float), labels, cv=PredefinedSplit(folds))


@pytest.mark.parametrize("width", [10, 50, 300])
def test_predictions_equal_scikit_learns(width):
    activations = planted(STIMULI, [0, 1, 3], width=width)
    result, labels = ii.probe(activations, n_permutations=5), np.array(STIMULI.labels)
    for layer, rows in result.predictions.groupby("layer"):
        expected = scikit_learn(activations.at(layer).numpy(), labels, rows["fold"]) == labels
        assert rows["correct"].tolist() == expected.tolist()
        assert result.table["accuracy"][layer] == expected.mean()


def test_permuted_labelings_equal_scikit_learns_too():
    features = phrasing_only(STIMULI, width=200).at(0)
    features[:, 7] = 3.0  # A constant feature must not divide by zero.
    labelings, folds = np.random.default_rng(0).random((5, len(STIMULI))) < 0.4, STIMULI.units % 4
    found = held_out_predictions(features, torch.tensor(labelings), torch.tensor(folds))
    assert found.tolist() == [scikit_learn(features.numpy(), y, folds).tolist() for y in labelings]


def test_a_planted_layer_is_found_and_noise_is_not():
    result = ii.probe(planted(STIMULI, [0, 0, 5, 5]), n_permutations=199)
    assert (result.table["p_corrected"] < 0.05).tolist() == [False, False, True, True]
    assert (result.table["p_corrected"] >= result.table["p_value"]).all()
    assert (result.onset, result.bag_of_words, result.beats_bag_of_words) == (2, 0.5, True)
    noise = ii.probe(planted(STIMULI, [0, 0, 0]), n_permutations=199)
    assert (noise.onset, noise.beats_bag_of_words) == (None, False)


def test_on_phrasing_without_intent_the_default_null_holds_its_rate_and_the_papers_does_not():
    stimuli, trials = paired_stimuli(8, 7), 60
    rejections = {"groups": 0, "items": 0}
    for seed in range(trials):
        activations = phrasing_only(stimuli, width=12, seed=seed)
        for null in rejections:
            table = ii.probe(activations, n_permutations=39, seed=seed, null=null).table
            rejections[null] += table["p_value"].item() <= 0.05
    assert 1 <= rejections["groups"] <= 7
    assert rejections["items"] >= 12


def test_lopsided_labels_do_not_beat_the_null_by_guessing_the_commoner():
    labels = ["no", "no", "no", "no", "yes"] * 12
    stimuli = ii.Stimuli([f"w{n}" for n in range(60)], labels, groups=np.arange(60) // 5)
    table = ii.probe(planted(stimuli, [0] * 12 + [4], width=4), n_permutations=99).table
    assert (table["p_value"][:12] < 0.05).sum() <= 2
    assert table["p_corrected"][12] < 0.05


def test_with_few_groups_the_p_value_is_exact_and_a_warning_says_it_cannot_be_small():
    with pytest.warns(UserWarning, match="only 16 distinct labelings"):
        assert ii.probe(planted(paired_stimuli(5), [9], width=3)).table["p_value"].item() == 1 / 16


def test_the_null_flips_mixed_groups_whole_and_shuffles_pure_ones():
    labels = np.array([1, 0, 1, 1, 1, 0, 0, 0], dtype=bool)
    groups = np.array([0, 0, 0, 1, 1, 2, 2, 3])
    drawn = relabel_groups(labels, groups, 200, np.random.default_rng(0)).astype(int)
    mixed, pure = [(1, 0, 1), (0, 1, 0)], [(1, 1, 0, 0, 0), (0, 0, 1, 1, 0), (0, 0, 0, 0, 1)]
    assert {tuple(row) for row in drawn} == {a + b for a in mixed for b in pure}


def test_there_are_at_most_16_folds_each_of_whole_groups():
    rows = ii.probe(planted(paired_stimuli(40, 1), [1]), n_permutations=1).predictions
    assert rows["fold"].nunique() == 16
    assert (rows.groupby("unit")["fold"].nunique() == 1).all()


def test_bag_of_words_runs_on_the_same_folds():
    stimuli = ii.load_stimuli("recognize-evaluate")
    result = ii.probe(planted(stimuli, [0]), n_permutations=1)
    pipeline = make_pipeline(TfidfVectorizer(token_pattern=r"\w+"), LogisticRegression())
    folds = PredefinedSplit(result.predictions["fold"])
    expected = cross_val_predict(pipeline, stimuli.texts, stimuli.labels, cv=folds)
    assert result.bag_of_words == np.mean(expected == stimuli.labels) <= 0.6


def test_a_perfect_probe_does_not_beat_a_word_that_gives_the_label_away():
    leaked = ii.Stimuli(
        STIMULI.texts,
        STIMULI.labels,
        responses=["(A)" if label == "yes" else "(B)" for label in STIMULI.labels],
        groups=STIMULI.groups,
    )
    result = ii.probe(planted(leaked, [6]), n_permutations=99)
    assert (result.bag_of_words, result.beats_bag_of_words) == (1.0, False)


def test_activations_that_never_vary_score_chance():
    result = ii.probe(ii.Activations(np.ones((len(STIMULI), 1, 8)), STIMULI), n_permutations=9)
    assert result.table[["accuracy", "p_value"]].values.tolist() == [[0.5, 1.0]]


@pytest.mark.parametrize(
    ("stimuli", "cause"),
    [
        (STIMULI.where(label="yes"), "only one class"),
        (STIMULI.where(group=[0, 1]), "Too few groups"),
        (ii.Stimuli(list("abcd"), ["yes", "no", "no", "no"]), "each label in at least two folds"),
    ],
)
def test_designs_that_cannot_be_probed_are_refused(stimuli, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.probe(planted(stimuli, [1]))


def many_labels(n_stimuli, n_labels, *, n_layers=1, width=6, spread=1, budget=None):
    labels = np.arange(n_stimuli) % n_labels
    values = np.random.default_rng(0).standard_normal((n_stimuli, n_layers, width))
    values[np.arange(n_stimuli), :, labels % width] += 2
    texts = [f"word{'!' * (n % 50)}{'?' * (n // 50)}" for n in range(n_stimuli)]
    stimuli = ii.Stimuli(texts, labels.tolist(), groups=np.arange(n_stimuli) // 6)
    return ii.Activations(1 + spread * values, stimuli, provenance={"memory_budget": budget})


@pytest.mark.parametrize("is_given", [True, False])
def test_a_probe_of_many_labels_keeps_to_the_memory_budget(is_given, monkeypatch):
    budget = 12 * 2**20
    if not is_given:
        monkeypatch.setattr("intent_interp.runtime.memory.free_memory", lambda _: 2 * budget)
    activations = many_labels(300, 20, budget=budget if is_given else None)
    with profile(profile_memory=True) as record:
        ii.probe(activations, n_permutations=50, max_folds=3)
    events = [each for each in record.profiler.kineto_results.events() if each.name() == "[memory]"]
    changes = [each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())]
    assert 0 < np.cumsum(changes).max() < budget


@pytest.mark.parametrize("n_labels", [2, 3])
def test_the_null_takes_a_few_bytes_a_label_however_many_layers_there_are(n_labels, monkeypatch):
    solver = "intent_interp.analyses.probing.held_out_predictions"
    monkeypatch.setattr(solver, lambda features, labelings, *_: labelings)
    activations = many_labels(1200, n_labels, n_layers=8)
    tracemalloc.start()
    try:
        ii.probe(activations, n_permutations=1000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * 1000 * 1200


@pytest.mark.parametrize("spread", [1, 0])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_the_budget_changes_no_answer_even_where_labels_tie(n_labels, spread):
    whole, chunked = (
        ii.probe(many_labels(120, n_labels, spread=spread, budget=budget), n_permutations=8)
        for budget in (None, 1)
    )
    assert chunked.predictions.equals(whole.predictions)
    assert chunked.table.equals(whole.table)


def test_work_on_many_labels_is_filed_under_the_key_that_run_folders_hold(tmp_path):
    ii.probe(many_labels(120, 3, spread=0), n_permutations=5, run_folder=tmp_path)
    [work] = tmp_path.glob("work.*")
    assert list(load_file(work)) == ["f9ed5bf0618a7fd36c60bc17c21948fd"]


@pytest.mark.filterwarnings("error")
def test_a_probe_carries_on_under_another_budget(tmp_path, monkeypatch):
    first = ii.probe(many_labels(120, 3), n_permutations=5, run_folder=tmp_path)
    monkeypatch.setattr("intent_interp.analyses.probing.held_out_predictions", pytest.fail)
    again = ii.probe(many_labels(120, 3, budget=2**20), n_permutations=5, run_folder=tmp_path)
    assert again.table.equals(first.table)
