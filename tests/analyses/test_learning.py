"""On the planted model any layer can be trained to say "Y", though only block 2 holds the label."""

import planted_model
import pytest
import tiny_models
import torch
from planted_model import ANSWER, says_yes

import intent_interp as ii
from intent_interp.analyses.localization.pushes import Pushes
from intent_interp.runtime import Runtime, runtime_of
from intent_interp.vectors.directions import fitted_texts, text_key

BY_REPLIES = {"scorer": says_yes, "max_new_tokens": 1}


@pytest.fixture(scope="module")
def paired():
    return planted_model.paired()


@pytest.fixture(scope="module")
def found(paired):
    return ii.localize(*paired, method="learned", layers=[0, 1], **BY_REPLIES)


@pytest.fixture(scope="module")
def contrary():
    """Half of the prompts want "Y" and half "N", which no one vector can serve."""
    texts = [f"{n:03}" for n in range(180) for _ in "YN"]
    return ii.Stimuli(texts, ["positive", "negative"] * 180, responses=list("YNNY") * 90)


def test_it_finds_the_axis_that_the_answer_is_read_from(paired):
    direction = ii.learn_direction(*paired, layers=3)
    assert direction.at(3).argmax() == ANSWER
    assert direction.provenance["loss"]["after"] < direction.provenance["loss"]["before"]
    away = ii.learn_direction(*paired, layers=3, toward="negative")
    torch.testing.assert_close(away.raw, -direction.raw)


def test_the_model_is_left_as_it_was(tiny):
    before = {name: each.clone() for name, each in tiny.model.hooked.named_parameters()}
    pairs = ii.Stimuli(list("aabbccdd"), ["positive", "negative"] * 4, responses=["Ay", "No"] * 4)
    with torch.no_grad():
        direction = ii.learn_direction(tiny.model, pairs, layers=[0, 2])
    assert not direction.raw.requires_grad
    for name, weights in tiny.model.hooked.named_parameters():
        assert (weights.grad, torch.equal(weights, before[name])) == (None, True)
    assert not any(point.fwd_hooks for point in tiny.model.hooked.hook_dict.values())


def test_a_small_memory_budget_changes_nothing(paired):
    tight = ii.Model(Runtime(runtime_of(paired[0]).backend, runtime_of(paired[0]).encoder, 1))
    few = {"layers": [1, 2], "n_steps": 4}
    expected = ii.learn_direction(*paired, **few).raw
    torch.testing.assert_close(ii.learn_direction(tight, paired[1], **few).raw, expected)


def test_a_run_folder_spares_every_pass(paired, tmp_path):
    first, passes = ii.learn_direction(*paired, layers=1, n_steps=4, run_folder=tmp_path), []
    with tiny_models.watching(paired[0], passes.append):
        again = ii.learn_direction(*paired, layers=1, n_steps=4, run_folder=tmp_path)
    assert (passes, torch.equal(first.raw, again.raw)) == ([], True)


def test_it_steers_at_all_its_layers_and_leads_its_null(paired, found):
    assert (found.outcome, found.layer) == ("steers", [0, 1])
    assert "learned for layers 0 and 1" in found.verdict
    assert "more than one learned from shuffled pairs" in found.verdict
    assert found.shuffled_replies["score"].mean() < 0.5
    assert (
        ii.steer(paired[0], found.direction, found.layer, found.alpha).generate(
            "new", max_new_tokens=1
        )
        == "Y"
    )


def test_no_depth_is_claimed_for_layers_that_hold_nothing(found):
    assert (found.curve, found.steering_onset, found.lag) == (None, None, None)
    assert any("can be trained" in note.text for note in found.plot().layout.annotations)
    assert all(found.plot(kind).data for kind in ("dose", "heatmap", "length"))


def test_it_is_trained_on_the_fitting_groups_alone(paired, found):
    again = ii.localize(*paired, direction=found.direction, **BY_REPLIES)
    fitted = {paired[1].texts[row] for row in found.provenance["fitted_stimuli"]}
    assert fitted_texts(found.direction.provenance) == set(map(text_key, fitted))
    assert (len(fitted), again.layer, again.lag) == (12, [0, 1], None)
    assert fitted.isdisjoint(again.replies["prompt"])


def test_it_says_no_where_no_one_vector_can_work(paired, contrary):
    with pytest.warns(UserWarning, match="did not lower the loss"):
        found = ii.localize(paired[0], contrary, method="learned", layers=1)
    assert found.outcome == "no effect", found.verdict
    assert "did not lower the loss" in found.verdict


def test_it_does_not_steer_if_its_null_does_as_well(paired, monkeypatch):
    monkeypatch.setattr(Pushes, "shuffled", Pushes.fitted)
    found = ii.localize(*paired, method="learned", layers=[0, 1], **BY_REPLIES)
    assert found.outcome == "inconclusive"
    assert "leads one learned from shuffled pairs by only" in found.verdict


@pytest.mark.parametrize(
    ("control", "options", "outcome"),
    [
        (ii.specificity, {"n_random": 20}, "held"),
        (ii.prompt_or_steer, {"instruction": "+" * 40, "n_seeds": 0}, "held"),
        (ii.knob_control, {"facts": {"a": "N"}}, "inconclusive"),
        (ii.opener_control, {"max_new_tokens": 1}, "inconclusive"),
        # The axis of the label is read more keenly than that of the answer.
        (ii.method_by_layer, {}, "failed"),
        (ii.ablate_heads, {}, "held"),
    ],
)
def test_it_faces_every_control_once_reopened(paired, found, tmp_path, control, options, outcome):
    tested = control(*paired, of=ii.load(found.save(tmp_path)), scorer=says_yes, **options)
    assert tested.outcome == outcome, tested.verdict
    assert tested.plot().data


def test_an_audit_takes_it(paired, tmp_path):
    options = {"method": "learned", "layers": [1, 2], "report": tmp_path / "audit.html"}
    outcomes = ii.audit(*paired, **options, **BY_REPLIES).table.set_index("name")["outcome"]
    assert outcomes[["Steering", "Lag"]].tolist() == ["held", "inconclusive"]


def test_an_export_holds_all_its_layers_at_their_trained_size(paired, tmp_path):
    direction = ii.learn_direction(*paired, layers=[1, 3], n_steps=4)
    with pytest.warns(UserWarning, match="position scope"):
        again = ii.import_gguf(ii.export_gguf(direction, tmp_path / "learned.gguf"))
    assert (again.layers, torch.equal(again.raw, direction.raw)) == ([1, 3], True)
    assert again.method == "learned"
    assert fitted_texts(again.provenance) == set(map(text_key, paired[1].texts))


def test_bad_input_is_explained_before_any_work(paired):
    model, stimuli = paired
    with pytest.raises(ii.InputError, match="learned from responses"):
        planted_model.localize(model, method="learned")
    with pytest.raises(ii.InputError, match="Too few pairs to learn from"):
        ii.learn_direction(model, stimuli.take(range(6)), layers=1)
    with pytest.raises(ii.InputError, match="trained to be added"):
        ii.localize(*paired, method="learned", mode="clamp")
    with pytest.raises(ii.InputError, match="Use learn_direction"):
        ii.fit_direction(ii.collect(*paired, layers=1), toward="positive", method="learned")
    with pytest.raises(ii.InputError, match="A preview compares layers"):
        ii.preview(*paired, method="learned")


def useless(features, is_target):
    return torch.eye(32)[planted_model.IDLE]


def test_a_comparison_tells_working_methods_from_a_useless_one(paired, tmp_path):
    methods = ["mean_difference", useless, "learned"]
    options = {"methods": methods, "layers": [1, 2], "instruction": "+" * 40, **BY_REPLIES}
    compared = ii.load(ii.compare_methods(*paired, **options).save(tmp_path))
    chosen = compared.table.query("is_chosen").set_index("method")
    expected = {"unsteered": 0, "prompt": 1, "mean_difference": 1, "useless": 0, "learned": 1}
    assert chosen["score"].to_dict() == expected
    row, tested = chosen.loc["learned"], set(map(text_key, compared.replies["prompt"]))
    for direction in compared.directions.values():
        assert (seen := fitted_texts(direction.provenance))
        assert seen.isdisjoint(tested)
    push = ii.steer(paired[0], compared.directions["learned"], row["layers"], row["alpha"])
    assert push.generate("new", max_new_tokens=1) == "Y"
    drawn = {trace.name: trace.y for trace in compared.plot().data if trace.error_y.array}
    assert drawn == {name: (score,) for name, score in expected.items()}


def test_a_comparison_counts_the_answers_that_a_push_costs(paired, monkeypatch):
    facts = {f"q{n}": "N" for n in range(8)}
    monkeypatch.setattr("intent_interp.analyses.methods.reported_facts", lambda: facts)
    monkeypatch.setattr("intent_interp.study.harms.ANSWER_TOKENS", 1)
    compared = ii.compare_methods(*paired, methods="mean_difference", layers=2, **BY_REPLIES)
    table = compared.table
    assert ": mean_difference breaks the model" in compared.verdict
    assert table.query("is_chosen")[["known", "lost"]].to_numpy().tolist() == [[1, 0], [0, 1]]
    assert (table["lost_low"] <= table["lost"]).all()


def test_a_sweep_adds_it_at_all_its_layers_at_once(paired, found):
    alphas, options = [0.4, 0.6, 0.8, 1.0], {"layers": found.layer, **BY_REPLIES}
    swept = ii.sweep(paired[0], ["new"], found.direction, alphas=alphas, **options)
    steered = (ii.steer(paired[0], found.direction, found.layer, alpha) for alpha in alphas)
    expected = ["N", *(each.generate("new", max_new_tokens=1) for each in steered)]
    assert (swept.replies["reply"].tolist(), swept.best[0]) == (expected, [0, 1])


def test_a_sum_of_learned_vectors_is_one_push_at_the_layers_of_either(paired, found):
    other = ii.learn_direction(*paired, layers=[1, 3], n_steps=2)
    total = found.direction + other
    assert (total.layers, total.method) == ([0, 1, 3], "learned")
    torch.testing.assert_close(total.at(1), found.direction.at(1) + other.at(1))


def test_a_given_vector_is_not_judged_by_its_slices(paired, found):
    with pytest.raises(ii.InputError, match="all its layers together"):
        ii.method_by_layer(*paired, direction=found.direction, doses={0: 1, 1: 1}, **BY_REPLIES)
    with pytest.raises(ii.InputError, match="a part of it says little"):
        ii.localize(*paired, direction=found.direction, layers=1, **BY_REPLIES)
