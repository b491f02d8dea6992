import weakref

import planted_model
import pytest
import tiny_models
from planted_model import TASK

import intent_interp as ii
from intent_interp.analyses import surveys

STIMULI = planted_model.stimuli()


def test_models_are_loaded_one_at_a_time_and_a_base_model_is_only_probed(tmp_path, monkeypatch):
    for name in ("tuned", "base"):
        tokenizer = tiny_models.tokenizer()
        tokenizer.chat_template = tokenizer.chat_template if name == "tuned" else None
        tokenizer.save_pretrained(tmp_path / name)
        planted_model.network().save_pretrained(tmp_path / name)
    weights = []

    def load(source):
        assert all(earlier() is None for earlier in weights)
        model = ii.load_model(source)
        weights.append(weakref.ref(next(model.hooked.parameters())))
        return model

    monkeypatch.setattr(surveys, "load_model", load)
    found = ii.compare_models([tmp_path / "tuned", tmp_path / "base"], STIMULI, **TASK)
    tuned, base = found.table.to_dict("records")
    columns = ["name", "outcome", "probe_onset_depth", "steering_depth", "unsteered", "steered"]
    assert [tuned[name] for name in columns] == ["tuned", "steers", 0.25, 0.5, 0, 1]
    assert (base["chat"], base["accuracy"], type(found.results["base"])) == (False, 1, ii.Probe)
    reopened = ii.load(found.save(tmp_path / "saved"))
    assert reopened.plot().to_json() == found.plot().to_json()


def test_a_mistyped_model_is_found_before_the_first_one_runs(model, forwarded, tmp_path):
    with pytest.raises(ii.ModelError, match="Cannot load"):
        ii.compare_models([model, tmp_path / "absent"], STIMULI, **TASK)
    assert not forwarded


def test_sets_are_probed_side_by_side(planted):
    unread = planted_model.stimuli(marks="++")
    found = ii.compare_stimuli(planted, [STIMULI, unread.table])
    assert found.table["beats_bag_of_words"].tolist() == [True, False]
    assert list(found.results) == ["stimuli (1)", "stimuli (2)"]
