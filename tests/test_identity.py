"""Saved work, cached directions and fitted directions answer only for the model that made them."""

import warnings
from contextlib import ExitStack

import planted_model
import pytest
import tiny_models
import torch
from torch.testing import assert_close

import intent_interp as ii
import sync_comm as sc

STIMULI = planted_model.stimuli(3)
INVENTORY = sc.Inventory(["red", "blue"])
MESSAGE = sc.Message.from_words({"A": ["red"], "B": ["blue"]}, INVENTORY)
LAYOUT = sc.Layout(filler="_", question="Q{question}", chat=False)


def layer(adapted):
    return adapted.base_model.model.model.layers[0]


CHANGES = {
    "disable_adapter": lambda m, stack: stack.enter_context(m.disable_adapter()),
    "another adapter": lambda m, _: m.set_adapter("second"),
    "lora_alpha": lambda m, _: layer(m).mlp.up_proj.scaling.update(default=6.0),
    "inv_freq": lambda m, _: m.base_model.model.model.rotary_emb.inv_freq.mul_(0.5),
    "a weight": lambda m, _: layer(m).mlp.down_proj.weight.data[3].neg_(),
    "an activation": lambda m, _: setattr(
        layer(m).mlp.original_component, "act_fn", torch.nn.ReLU()
    ),
    "a scale": lambda m, _: setattr(layer(m).self_attn.original_component, "scaling", 2),
}


@pytest.fixture(params=CHANGES)
def changing(request):
    """A model with an adapter, and a function that makes it another model."""
    adapted = tiny_models.adapted("llama")
    adapted.add_adapter("second", tiny_models.lora())
    with ExitStack() as stack:
        yield tiny_models.load(adapted.eval()), lambda: CHANGES[request.param](adapted, stack)


def receiver(model, cache):
    return sc.Receiver(model, INVENTORY, layout=LAYOUT, cache=cache)


def test_a_run_folder_and_a_direction_know_that_the_model_has_changed(changing, tmp_path):
    model, change = changing
    before = ii.collect(model, STIMULI, run_folder=tmp_path)
    direction = ii.fit_direction(before, toward="plus", method="mean_difference")
    with warnings.catch_warnings(action="error"):
        ii.steer(model, direction + direction, 1, 1)
    change()
    with pytest.warns(UserWarning, match="fingerprint was"):
        after = ii.collect(model, STIMULI, run_folder=tmp_path)
    assert_close(after.values, ii.collect(model, STIMULI).values)
    assert not torch.allclose(after.values, before.values, atol=0.01)
    with pytest.warns(UserWarning, match="weights, adapters or settings differ"):
        ii.steer(model, direction + direction, 1, 1)


def test_the_dictionary_cache_knows_it_too(changing, tmp_path):
    model, change = changing
    before = receiver(model, tmp_path).dictionary
    change()
    after = receiver(model, tmp_path).dictionary.values
    assert_close(after, receiver(model, False).dictionary.values)
    assert not torch.allclose(after, before.values, atol=0.01)
    with pytest.warns(UserWarning, match="fitted on other weights"):
        sc.Receiver(model, INVENTORY, layout=LAYOUT, dictionary=before)


def test_a_receiver_whose_model_has_changed_answers_nothing_and_caches_nothing(tmp_path):
    model = tiny_models.load(tiny_models.network("llama"))
    stale, reading = receiver(model, tmp_path), receiver(model, False).read(MESSAGE)
    next(model.hooked.blocks.parameters()).data.neg_()
    for call in (
        lambda: stale.read(MESSAGE),
        lambda: stale.dictionary,
        stale.check,
        lambda: sc.binding_probe(stale, 0.2),
        lambda: reading.ask("Red?"),
        lambda: reading.generate("Red?"),
    ):
        with pytest.raises(ii.ModelError, match="Make a new Receiver"):
            call()
    assert not list(tmp_path.iterdir())


def test_directions_fitted_under_a_hook_go_with_it(model):
    hooked = receiver(model, False)
    with model.hooked.hooks([("blocks.0.hook_resid_post", lambda states, hook: -states)]):
        under = hooked.dictionary.values
    assert_close(hooked.dictionary.values, receiver(model, False).dictionary.values)
    assert not torch.allclose(under, hooked.dictionary.values, atol=0.01)


def test_two_runs_with_one_folder_name_are_two_models_and_a_copy_is_one(tmp_path):
    for run, spread in ("a", 0.3), ("b", 0.2), ("copy", 0.3):
        for part in tiny_models.network("llama", initializer_range=spread), tiny_models.tokenizer():
            part.save_pretrained(tmp_path / run / "final")
    (tmp_path / "copy" / "final").rename(tmp_path / "copy" / "renamed")
    fitted = ii.fit_direction(
        ii.collect(ii.load_model(tmp_path / "a/final"), STIMULI), toward="plus"
    )
    direction = ii.load(fitted.save(tmp_path / "direction"))
    other, same = (ii.load_model(tmp_path / name) for name in ("b/final", "copy/renamed"))
    with pytest.warns(UserWarning, match="weights, adapters or settings differ"):
        ii.steer(other, direction, 1, 1)
    with warnings.catch_warnings(action="error"):
        ii.steer(same, direction, 1, 1)
