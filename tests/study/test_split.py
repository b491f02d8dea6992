"""No prompt that chose a setting, or was fitted on, is ever reported on."""

import planted_model
import pytest

import intent_interp as ii
from intent_interp.study.split import fitting_rows, split

STIMULI = planted_model.stimuli()
NEW = [f"New prompt {n}" for n in range(60)]


def sides(stimuli, prompts=None, number=0, toward="plus"):
    return split(stimuli, toward, prompts, number, fitting_rows(stimuli, number))


def test_the_positive_control_is_measured_on_bare_questions_from_held_out_groups():
    stimuli = ii.load_stimuli("reply-language")
    parts = sides(stimuli, toward="french")
    assert len(parts.report) == 80
    assert set(parts.report.texts) == set(stimuli.items) - set(stimuli.take(parts.fitting).items)


def test_a_users_prompts_are_split_too_and_a_stimulus_stays_on_its_groups_side():
    parts = sides(STIMULI, NEW + STIMULI.texts)
    selected = set(parts.selection.texts)
    assert selected & set(STIMULI.texts) == set(STIMULI.take(parts.fitting).texts)
    assert 12 <= len(selected & set(NEW)) <= 28


@pytest.mark.parametrize("others", [NEW[::-1], NEW[20:], [*NEW[::2], "One more"]])
def test_a_prompts_side_does_not_depend_on_its_neighbours(others):
    assert set(sides(STIMULI, NEW).selection.texts).isdisjoint(sides(STIMULI, others).report.texts)


def test_a_fitted_stimulus_is_not_reported_on_in_another_guise():
    parts = sides(STIMULI, [[{"role": "user", "content": text}] for text in STIMULI.texts])
    assert [turns[0]["content"] for turns in parts.selection.prompts] == (
        STIMULI.take(parts.fitting).texts
    )
    texts = ["Shared" if n in (0, 6, 12) else text for n, text in enumerate(STIMULI.texts)]
    shared = ii.Stimuli(texts, STIMULI.labels, groups=STIMULI.groups)
    for number in range(5):
        parts = sides(shared, number=number)
        assert ("Shared" in shared.take(parts.fitting).texts) != ("Shared" in parts.report.texts)


def test_a_fitted_conversations_last_turn_is_not_reported_on_alone():
    contexts = [[{"role": "system", "content": "Be kind."}]] * len(STIMULI)
    stimuli = ii.Stimuli(STIMULI.texts, STIMULI.labels, groups=STIMULI.groups, contexts=contexts)
    parts = sides(stimuli, STIMULI.texts)
    assert set(parts.report.texts).isdisjoint(STIMULI.take(parts.fitting).texts)


def test_prompts_given_as_stimuli_keep_their_groups():
    parts = sides(STIMULI, ii.Stimuli(NEW, ["any"] * 60, groups=[n // 2 for n in range(60)]))
    assert set(parts.selection.groups).isdisjoint(parts.report.groups)
    assert len(parts.report) == 2 * len(set(parts.report.groups))
