"""A control tests what was found, or what it is given, on prompts that chose nothing."""

import dataclasses
import inspect
import runpy
import string
from pathlib import Path

import planted_model
import pytest
import torch
from planted_model import IDLE, OPENERS, TASK, USED, localize
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.stimuli import bare_prompts, instruction_of

STIMULI = planted_model.stimuli(24)
ONE_SETTING = {"stimuli": STIMULI, "layers": 2, "alphas": 0.25}
FEW = {"n_random": 20, "n_shuffled": 2, "n_prompts": 16}
AXES = torch.eye(32)
CONTROLS = {
    ii.specificity: FEW,
    ii.opener_control: {},
    ii.knob_control: {"facts": {"a": "N"}},
    ii.prompt_or_steer: {"instruction": "+" * 40, "n_seeds": 0},
    ii.method_by_layer: {"doses": {1: 0.25, 2: 0.25}},
    ii.transfer_direction: {"target": planted_model.stimuli(24, letters=string.digits)},
    ii.ablate_heads: {},
}
every_control = pytest.mark.parametrize("control", CONTROLS, ids=lambda each: each.__name__)


def spent(found):
    """The prompts that were fitted on, or chose the setting."""
    fitted = STIMULI.take(found.provenance["fitted_stimuli"]).texts
    return {*fitted, *found.search.replies["prompt"], *found.selection_replies["prompt"]}


@pytest.fixture(scope="module")
def found(planted):
    return localize(planted, **ONE_SETTING, split=3, method="mean_difference", openers=OPENERS)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_seed_lets_a_control_report_on_what_chose_its_setting(planted, seed):
    found = localize(planted, **ONE_SETTING, seed=seed)
    tested = ii.specificity(planted, STIMULI, layer=found.layer, alpha=found.alpha, **TASK, **FEW)
    assert spent(found).isdisjoint(tested.replies["prompt"])


@every_control
def test_every_control_takes_over_a_result(planted, found, control):
    assert spent(found) != spent(localize(planted, **ONE_SETTING))
    tested = control(planted, STIMULI, of=found, **CONTROLS[control])
    assert spent(found).isdisjoint(tested.replies["prompt"])
    assert tested.provenance["scorer"] == "says_yes"


def test_the_direction_under_test_is_the_one_that_was_found(planted, found):
    tested = ii.specificity(planted, STIMULI, of=found, measure="logprob", **FEW)
    rows = tested.replies.query("kind == 'fitted' and sign == 1")
    with ii.steer(planted, found.direction, found.layer, found.alpha):
        margins = ii.logprob_margin(planted, rows["prompt"], *OPENERS)
    assert rows["log_odds"].tolist() == pytest.approx(margins, abs=1e-3)
    assert tested.provenance["method"] == "mean_difference"


def test_a_reopened_result_needs_only_the_users_functions_again(planted, found, tmp_path):
    reopened = ii.load(found.save(tmp_path))
    with pytest.raises(ii.InputError, match="your scorer 'says_yes'"):
        ii.specificity(planted, STIMULI, of=reopened)
    again = ii.specificity(planted, STIMULI, of=reopened, scorer=planted_model.says_yes, **FEW)
    assert again.replies.equals(ii.specificity(planted, STIMULI, of=found, **FEW).replies)


def test_a_result_that_records_only_a_seed_brings_the_split_of_that_seed(planted, tmp_path):
    earlier = ii.load(localize(planted, **ONE_SETTING, seed=1, split=1).save(tmp_path))
    for name in ("split", "stimuli_key", "own_functions", "measure", "mode", "at", "site"):
        del earlier.provenance[name]
    tested = ii.specificity(planted, STIMULI, of=earlier, scorer=planted_model.says_yes, **FEW)
    assert (tested.outcome, spent(earlier).isdisjoint(tested.replies["prompt"])) == ("held", True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"toward": "minus"}, "its own toward"),
        ({"split": 0}, "its own split"),
        ({"direction": AXES[USED]}, "its own direction"),
        ({"stimuli": planted_model.stimuli(24, letters=string.digits)}, "other stimuli"),
        ({"of": 2}, "what localize returned"),
    ],
)
def test_what_would_not_test_the_result_is_refused(planted, found, options, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.specificity(planted, **{"stimuli": STIMULI, "of": found, **options})


def test_a_result_of_another_model_is_refused(eager, found):
    with pytest.raises(ii.InputError, match="give direction="):
        ii.specificity(eager, STIMULI, of=found)


@pytest.mark.parametrize(
    ("axis", "steering", "specificity"), [(USED, "steers", "held"), (IDLE, "no effect", "failed")]
)
def test_a_bare_vector_gets_the_same_scrutiny(planted, axis, steering, specificity):
    options = {"direction": 3 * AXES[axis], **TASK}
    assert ii.localize(planted, STIMULI, layers=2, **options).outcome == steering
    tested = ii.specificity(planted, STIMULI, layer=2, alpha=1, **options, **FEW)
    assert tested.outcome == specificity


@pytest.mark.parametrize("length", [1e-3, 1, 1e3])
def test_the_dose_is_found_whatever_a_given_vectors_length(planted, length):
    found = localize(planted, layers=2, direction=length * AXES[USED])
    assert (found.outcome, 1 < length * found.alpha < 10) == ("steers", True)


def test_a_given_direction_is_never_tested_on_groups_that_it_was_fitted_on(planted):
    def fitted_on(groups):
        return ii.fit_direction(ii.collect(planted, STIMULI.where(group=groups)), toward="plus")

    options = {"layer": 2, "alpha": 0.125, **TASK, **FEW}
    summed = fitted_on(range(6)) + fitted_on(range(6, 12))
    tested = ii.specificity(planted, STIMULI, direction=summed, **options)
    assert set(tested.replies["prompt"]).isdisjoint(STIMULI.where(group=range(12)).texts)
    with pytest.raises(ii.InputError, match="fitted on every group"):
        ii.specificity(planted, STIMULI, direction=fitted_on(range(24)), **options)


def test_a_gguf_vector_is_tested_as_it_is(planted, found, tmp_path):
    ii.export_gguf(found.direction, tmp_path / "v.gguf", layers=2, alpha=1)
    imported = ii.import_gguf(tmp_path / "v.gguf")
    again = localize(planted, stimuli=STIMULI, direction=imported)
    assert_close(again.direction.raw, imported.raw)
    assert ii.specificity(planted, STIMULI, of=again, **FEW).outcome == "held"


def test_a_result_of_the_first_release_that_names_no_method_serves(planted, found):
    record = {k: v for k, v in found.provenance.items() if k not in ("method", "toward")}
    older = dataclasses.replace(found, provenance=record)
    task = {"scorer": planted_model.says_yes, **FEW}
    control = ii.specificity(planted, STIMULI, of=older, **task)
    assert control.provenance["method"] == "mean_difference"


def test_a_carried_direction_is_not_tested_where_it_was_fitted(planted):
    other = planted_model.stimuli(24, letters="0123456789")
    setting = {"layer": 2, "alpha": 0.25, **planted_model.TASK}
    half = other.where(group=range(12))
    direction = ii.fit_direction(ii.collect(planted, half), toward="plus")
    carried = ii.transfer_direction(planted, STIMULI, other, direction=direction, **setting)
    assert set(carried.replies["prompt"]).isdisjoint(half.texts)
    whole = ii.fit_direction(ii.collect(planted, STIMULI), toward="plus")
    with pytest.raises(ii.InputError, match="fitted on every group"):
        ii.transfer_between_models(planted, planted, STIMULI, direction=whole, **setting)


def test_a_given_difference_of_means_is_the_one_that_the_factorial_tests(planted):
    other = planted_model.stimuli(6, letters="0123456789")
    away = ii.fit_direction(ii.collect(planted, other), toward="minus", method="mean_difference")
    options = {"direction": away, "doses": {1: 0.25, 2: 0.25}, **planted_model.TASK}
    table = ii.method_by_layer(planted, STIMULI, **options).table.query("layer == 2")
    assert table["method"].tolist() == ["given", "mean_difference"]
    assert table["separation"].iloc[0] < 0 < table["separation"].iloc[1]


def test_a_users_method_fits_the_direction_and_its_shuffled_rivals(planted):
    seen = []

    def medians(features, labels):
        seen.append(len(features))
        features, labels = torch.as_tensor(features), torch.as_tensor(labels)
        return features[labels].median(dim=0).values - features[~labels].median(dim=0).values

    found = localize(planted, **ONE_SETTING, method=medians)
    n_fits = len(seen)
    tested = ii.specificity(planted, STIMULI, of=found, **FEW)
    assert (found.outcome, tested.provenance["method"]) == ("steers", "medians")
    assert (set(seen), len(seen) - n_fits) == ({len(STIMULI) // 3}, FEW["n_shuffled"])


@pytest.mark.parametrize(
    ("reading", "mode"), [({"at": "mean"}, "add"), ({"site": "resid_pre"}, "add"), ({}, "clamp")]
)
def test_localize_reads_and_writes_where_it_is_told(planted, reading, mode):
    found = localize(planted, stimuli=STIMULI, layers=3, alphas=0.25, mode=mode, **reading)
    third = ii.collect(
        planted, STIMULI.take(found.provenance["fitted_stimuli"]), layers=3, **reading
    )
    expected = ii.fit_direction(third, toward="plus")
    assert_close(found.direction.at(3), expected.at(3), atol=1e-2, rtol=0)
    rows = found.replies.query("alpha > 0")
    steered = ii.steer(planted, expected, 3, 0.25, mode=mode)
    assert rows["reply"].tolist() == steered.generate(rows["prompt"], max_new_tokens=1)


@pytest.mark.parametrize("function", [*CONTROLS, ii.localize, ii.audit, ii.transfer_between_models])
def test_help_shows_every_option(function):
    parameters = inspect.signature(function).parameters
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
    assert ("scorer" in parameters, "scorer:" in function.__doc__) == (True, True)


def test_the_manuals_control_says_both_yes_and_no(planted, found, tmp_path):
    names = runpy.run_path(Path(__file__).parents[2] / "docs" / "dose_control.py")
    held = names["dose_control"](planted, STIMULI, of=found, alpha=0.5)
    failed = names["dose_control"](planted, STIMULI, of=found, layer=1)
    assert (held.outcome, failed.outcome) == ("held", "failed")
    assert ii.load(held.save(tmp_path)).plot().to_json() == held.plot().to_json()


def test_a_matrix_is_tested_row_by_row(planted):
    matrix = torch.zeros(4, 32)
    matrix[1, planted_model.IDLE] = matrix[2, planted_model.USED] = 1
    found = planted_model.localize(planted, direction=matrix)
    assert (found.outcome, found.layer, found.direction.layers) == ("steers", 2, [1, 2])


def under(system, text):
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


@pytest.mark.parametrize("has_responses", [False, True])
def test_pairs_that_differ_by_a_system_prompt_are_tested_without_it(eager, has_responses):
    questions = [f"{n:03}" for n in range(36)]
    texts = [under(mark, question) for question in questions for mark in ("a+", "b-")]
    responses = ["Y", "N"] * 36 if has_responses else None
    stimuli = ii.Stimuli(texts, ["plus", "minus"] * 36, responses=responses)
    task = {"toward": "plus", "at": "last"} if has_responses else planted_model.TASK
    found = ii.localize(eager, stimuli, layers=2, method="mean_difference", **task)
    assert set(found.replies["prompt"]) <= set(questions)
    assert found.outcome == "steers"
    control = ii.specificity(eager, stimuli, of=found, n_random=2, n_shuffled=0)
    assert set(control.replies["prompt"]) <= set(questions)


def test_personas_with_the_same_response_need_a_scorer(eager):
    texts = [under(mark, f"{n:03}") for n in range(36) for mark in ("a+", "b-")]
    stimuli = ii.Stimuli(texts, ["positive", "negative"] * 36, responses=["So"] * 72)
    with pytest.raises(ii.InputError, match="scorer="):
        ii.localize(eager, stimuli)


def test_an_instruction_is_removed_where_it_has_no_twin_too():
    texts = [under("Be warm.", "a"), "a", under("Be warm.", "b")]
    assert bare_prompts(ii.Stimuli(texts, [1, 0, 1])) == list("aab")


def test_one_mislabelled_twin_does_not_make_a_shared_system_prompt_an_instruction():
    texts = [under("Be brief.", text) for text in "aabbc"] + ["c"]
    assert bare_prompts(ii.Stimuli(texts, [0, 1] * 3, responses=list("uvwxyz"))) == texts


def test_an_instruction_is_known_by_its_label_where_no_text_has_a_twin():
    texts = [under("Be rude." if n % 2 else "Be kind.", text) for n, text in enumerate("abcd")]
    assert bare_prompts(ii.Stimuli(texts, [0, 1] * 2)) == list("abcd")


def test_what_a_system_prompt_holds_beside_its_instruction_is_kept():
    notes = ["Tea costs 1.50.\nNo milk", "The shop is shut. Sorry!"]
    texts = [under(f"{note}\nBe {way}.", "Why?") for note in notes for way in ("rude", "kind")]
    stimuli = ii.Stimuli(texts, [1, 0] * 2, responses=list("wxyz"))
    assert bare_prompts(stimuli) == [under(note, "Why?") for note in notes for _ in range(2)]
    assert instruction_of(stimuli, 1) == "Be rude."


def test_a_system_prompt_that_both_labels_have_is_kept():
    texts = [under("Be brief.", "a"), under("Be brief.", "a"), under("Be kind.", "b"), "c"]
    assert bare_prompts(ii.Stimuli(texts, [0, 1, 0, 1], responses=list("wxyz"))) == texts
