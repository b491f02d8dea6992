"""What a user's own concept needs, against transformers alone, scikit-learn or a planted answer."""

import dataclasses

import numpy as np
import planted_model
import pytest
import tiny_models
import torch
from designs import paired_stimuli, planted
from reference import random_vector
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_storage import assert_same
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.core.resampling import relabel
from intent_interp.study import Options, PromptSet, measuring

PAIRS = paired_stimuli(20, 5)
IS_YES = np.array(PAIRS.labels) == "yes"
PICK = PromptSet.of(["Pick"])
CLOSE = {"rtol": 1e-3, "atol": 1e-3}


def states_of(tiny, prompt, reply=""):
    reference = tiny.reference
    return reference.run(reference.encode(prompt) + reference.tokenizer.encode(reply))[1]


@pytest.mark.parametrize("index", [0, 3, -1, -5])
def test_any_token_of_the_prompt_and_response_can_be_read(tiny, index):
    stimuli = ii.Stimuli(["Hi", "Longer one"], [0, 1], responses=["abc", "d"])
    expected = [states_of(tiny, "Hi", "abc"), states_of(tiny, "Longer one", "d")]
    found = ii.collect(tiny.model, stimuli, at=index)
    assert_close(found.values, torch.stack([each[:, index] for each in expected]), **CLOSE)
    assert f"token {index}" in found._repr_html_()


@pytest.mark.parametrize(
    ("at", "cause"), [(12, "Stimulus 1 is too short"), (-13, "too short"), ("letter", r"\(A\)")]
)
def test_a_token_that_a_stimulus_lacks_is_refused(model, at, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.collect(model, ii.Stimuli(["Long enough", "No"], [0, 1]), at=at)


def test_choices_are_read_at_their_letter(tiny):
    found = ii.collect(tiny.model, ii.Stimuli(["Pick"] * 2, [0, 1], responses=["(A)", " (B)"]))
    expected = [states_of(tiny, "Pick", reply)[:, -1] for reply in ("(A", " (B")]
    assert_close(found.values, torch.stack(expected), **CLOSE)


def test_a_stimulus_is_read_after_its_earlier_turns(tiny):
    turns = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    found = ii.collect(tiny.model, ii.Stimuli([turns], [0]))
    text = tiny.reference.tokenizer.apply_chat_template(
        turns, tokenize=False, add_generation_prompt=True
    )
    expected = tiny.reference.run(tiny.reference.tokenizer.encode(text))[1][:, -1]
    assert_close(found.values[0], expected, **CLOSE)


def three_classes(strengths, seed=0, n_groups=10):
    """Each group has a phrasing of its own for each label, used twice."""
    labels, groups = np.tile([0, 0, 1, 1, 2, 2], n_groups), np.arange(n_groups).repeat(6)
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((3 * n_groups, len(strengths), 8)).repeat(2, axis=0)
    values += 0.1 * rng.standard_normal(values.shape)
    values[np.arange(len(labels)), :, labels] += strengths
    names = np.array(["calm", "glad", "sad"])[labels]
    return ii.Activations(
        values, ii.Stimuli([f"t{n}" for n in range(len(names))], names, groups=groups)
    )


def test_three_classes_are_probed_as_scikit_learn_probes_them():
    activations = three_classes([0, 2, 8])
    result, labels = ii.probe(activations, n_permutations=99), np.array(activations.stimuli.labels)
    one_against_rest = OneVsRestClassifier(LogisticRegression(tol=1e-10, max_iter=10_000))
    pipeline = make_pipeline(StandardScaler(), PCA(), one_against_rest)
    for layer, rows in result.predictions.groupby("layer"):
        features, folds = activations.at(layer).double().numpy(), PredefinedSplit(rows["fold"])
        expected = cross_val_predict(pipeline, features, labels, cv=folds) == labels
        assert rows["correct"].tolist() == expected.tolist()
    assert result.chance == pytest.approx(1 / 3)
    assert (result.table["p_corrected"] < 0.05).tolist() == [False, True, True]


def test_the_null_of_three_classes_holds_its_rate():
    probes = (ii.probe(three_classes([0], seed, 6), n_permutations=39) for seed in range(40))
    assert sum(each.table["p_value"][0] <= 0.1 for each in probes) <= 8


def test_a_relabeling_keeps_each_phrasing_whole():
    labels, groups = np.array([0, 0, 1, 2, 0, 0, 1, 2]), np.array([0, 0, 0, 0, 1, 1, 2, 3])
    drawn = relabel("groups", labels, groups, 500, np.random.default_rng(0))
    assert (drawn[:, [0, 4]] == drawn[:, [1, 5]]).all()
    assert (np.sort(drawn[:, 1:4]) == np.sort(drawn[:, 5:])).all()
    assert len(np.unique(drawn, axis=0)) == 6 * 6


def test_one_of_three_classes_is_set_against_those_named():
    activations = three_classes([3])
    means = activations.at(0).reshape(10, 3, 2, 8).mean(dim=(0, 2))
    for against, rival in [("sad", means[2]), (["calm", "sad"], means[[0, 2]].mean(dim=0))]:
        found = ii.fit_direction(
            activations, toward="glad", against=against, method="mean_difference"
        )
        assert_close(found.raw[0], means[1] - rival)
    with pytest.raises(ii.InputError, match="against="):
        ii.fit_direction(activations, toward="glad")


@pytest.mark.parametrize(("toward", "sign"), [("yes", 1), ("no", -1)])
def test_pca_finds_what_varies_within_pairs_however_much_the_pairs_vary(toward, sign):
    values = planted(PAIRS, [5]).values
    values[:, 0, 1] += 50 * random_vector(100).repeat_interleave(2)
    paired = ii.fit_direction(ii.Activations(values, PAIRS), toward=toward, method="pca")
    assert sign * paired.unit[0, 0] > 0.98
    unpaired = ii.Activations(values, ii.Stimuli(PAIRS.texts, PAIRS.labels))
    assert ii.fit_direction(unpaired, toward=toward, method="pca").unit[0, 1].abs() > 0.98


def test_lda_discounts_noise_that_two_axes_share():
    values = planted(PAIRS, [2], width=4).values
    values[:, 0, :2] += 5 * random_vector(200)[:, None]
    found = ii.fit_direction(ii.Activations(values, PAIRS), toward="yes", method="lda")
    assert found.unit[0] @ torch.tensor([1.0, -1, 0, 0]) / 2**0.5 > 0.97


@pytest.mark.parametrize("alpha", [0, -2, 3])
def test_a_clamp_sets_the_component_and_leaves_the_rest(tiny, alpha):
    vector = random_vector()
    unit = vector / vector.norm()

    def clamp(states):
        return states - (states @ unit)[:, None] * unit + alpha * vector

    steered = ii.steer(tiny.model, vector, 1, alpha, mode="clamp")
    expected = tiny.reference.generate("Hello", 6, [(1, "reply", clamp)])
    assert steered.generate("Hello", max_new_tokens=6) == expected
    with steered:
        read = ii.collect(tiny.model, ii.Stimuli(["a", "bc"], [0, 1])).at(1)
    assert_close(read @ unit, (alpha * vector.norm()).expand(2), **CLOSE)


def fitted(seed, layers=(1, 2), width=32):
    values = planted(PAIRS, [1] * len(layers), width=width, seed=seed).values
    return ii.fit_direction(ii.Activations(values, PAIRS, layers=layers), toward="yes")


def test_directions_add_and_scale_as_their_vectors_do(tmp_path):
    a, b = fitted(0), fitted(1, layers=(2, 3))
    mixed = np.float64(2) * a - b / 4
    assert mixed.layers == [2]
    assert_close(mixed.at(2), 2 * a.at(2) - b.at(2) / 4)
    assert_close(sum([a, -a, a * torch.tensor(0.5)]).at(1), a.at(1) / 2)
    assert not (a - a).at(1).any()
    assert_same(ii.load(mixed.save(tmp_path)), mixed)
    for other, cause in [(fitted(0, width=8), "width 8"), (fitted(0, [3]), "no layer"), (1, "int")]:
        with pytest.raises(ii.InputError, match=cause):
            a + other


def test_a_direction_steers_its_own_positions_unless_told_otherwise(model):
    everywhere = dataclasses.replace(fitted(0), positions="all")
    scopes = [{}, {"positions": "reply"}]
    edits = [ii.steer(model, everywhere, 1, 1, **scope).edits[0] for scope in scopes]
    assert [edit.positions for edit in edits] == ["all", "reply"]
    swept = ii.sweep(model, ["a"], everywhere, layers=1, alphas=1, max_new_tokens=1)
    assert swept.provenance["positions"] == "all"


def test_each_token_is_projected_and_shown_as_text(tiny, tmp_path):
    vector, stimuli = random_vector(), ii.Stimuli(["<b>$x$", "Hi"], [0, 1], responses=["ok", "no"])
    result = ii.project_tokens(tiny.model, stimuli, vector, -2)
    states = torch.cat([states_of(tiny, "<b>$x$", "ok")[2], states_of(tiny, "Hi", "no")[2]])
    table = result.table
    assert table["projection"].to_numpy() == pytest.approx(
        states @ vector / vector.norm(), abs=1e-2
    )
    assert "".join(table.query("text == 1")["token"]) == "<|start|>u:Hi<|end|><|start|>a:no"
    assert table["relative"].isna().tolist() == (table["position"] == 0).tolist()
    assert ">&lt;|start|&gt;</span>" in result._repr_html_()
    bars, labels = result.plot().data
    assert (list(bars.marker.color), labels.text[3]) == (list(table["relative"].fillna(0)), "&lt;")
    assert_same(ii.load(result.save(tmp_path)), result)


def preferences(model, responses):
    stimuli = ii.Stimuli(["Pick"] * 2, ["positive", "negative"], responses=responses)
    return measuring(model._runtime, stimuli, Options(), otherwise="behaviour")[1]


def test_between_letters_a_score_is_the_wanted_ones_share_of_probability(tiny):
    [found] = preferences(tiny.model, ["(A)", "(B)"]).scores(PICK, [[]], "")
    wanted, unwanted = (tiny.reference.log_prob("Pick", reply) for reply in ("(A)", "(B)"))
    assert found["score"].item() == pytest.approx(expit(wanted - unwanted), abs=1e-3)


@pytest.mark.parametrize("opening", ["", "Well, "])
def test_texts_are_compared_per_token_past_their_shared_opening(tiny, opening):
    responses = [f"{opening}yes", f"{opening}no"]
    [found] = preferences(tiny.model, responses).scores(PICK, [[]], "")
    shared, *whole = (tiny.reference.log_prob("Pick", r) for r in [opening, *responses])
    wanted, unwanted = (np.array(whole) - shared) / [3, 2]
    assert found["margin"].item() == pytest.approx(wanted - unwanted, abs=1e-3)
    assert found["score"].item() == (wanted > unwanted)
    assert found["reply"].item() == responses[int(unwanted > wanted)]


def test_pca_on_choices_does_not_find_the_letter():
    letters = ["(A)", "(B)", "(B)", "(A)"] * 50
    values = planted(PAIRS, [5]).values
    values[:, 0, 1] += 50 * torch.tensor([letter == "(A)" for letter in letters])
    choices = ii.Stimuli(PAIRS.texts, PAIRS.labels, responses=letters, items=PAIRS.items)
    found = ii.fit_direction(ii.Activations(values, choices), toward="yes", method="pca")
    assert found.unit[0, 0] > 0.98


def test_a_system_turn_that_the_template_drops_is_refused():
    tokenizer = tiny_models.tokenizer()
    tokenizer.chat_template = tiny_models.TEMPLATE.replace(
        "in messages", "in messages if turn.role != 'system'"
    )
    turns = [{"role": role, "content": "Hi"} for role in ("system", "user")]
    with pytest.raises(ii.InputError, match="drops a system turn"):
        tiny_models.load(tiny_models.network("llama"), tokenizer).generate(turns)


def test_a_text_longer_than_a_pass_is_still_run_once(model, forwarded, monkeypatch):
    monkeypatch.setattr(ii.runtime.batching, "CPU_PASS_TOKENS", 8)
    ii.project_tokens(model, "Twenty tokens or so.", random_vector(), 1)
    assert len(forwarded) == 1


def test_two_imports_add_up_at_every_layer_of_either():
    a, b = (dataclasses.replace(fitted(0, each), method="imported") for each in ([1, 2], [2]))
    assert_close((a + b).raw, torch.stack([a.at(1), a.at(2) + b.at(2)]))


def test_a_push_that_ruins_both_responses_is_incoherent():
    network = planted_model.network()
    network.lm_head.weight.data[0, planted_model.SAID] = 20
    ruin = ii.Edit(3, 100 * torch.eye(32)[planted_model.SAID])
    [found] = preferences(tiny_models.load(network), ["Y", "N"]).scores(PICK, [[ruin]], "")
    assert (found["coherent"].item(), found["score"].item()) == (False, 0)


def test_paired_responses_are_localized_by_log_probability_with_no_scorer(tmp_path):
    model, stimuli = planted_model.paired()
    result = ii.localize(model, stimuli, layers=[1, 2], method="mean_difference")
    assert result.verdict.startswith("Steers: by the responses' log-probability, layer")
    assert "favour the wanted" in result.plot().layout.yaxis2.title.text
    assert not set(result.replies["prompt"]) & set(result.search.replies["prompt"])
    assert result.curve.table["effect"].notna().all()
    assert ii.load(result.save(tmp_path)).plot().to_json() == result.plot().to_json()
    with pytest.raises(ii.InputError, match="'new' does not have a response of each label"):
        ii.localize(model, stimuli, prompts=[*stimuli.texts, "new"])


def test_one_question_under_two_personas_is_one_unit():
    contexts = [[{"role": "system", "content": persona}] for persona in ("Kind.", "Curt.")] * 2
    stimuli = ii.Stimuli(["Why?", "Why?", "How?", "How?"], [0, 1, 0, 1], contexts=contexts)
    assert stimuli.units.tolist() == [0, 0, 1, 1]
