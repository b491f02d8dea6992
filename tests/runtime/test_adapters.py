"""An adapter acts as it does in transformers, on every family, however it was loaded."""

from copy import deepcopy

import peft
import pytest
import tiny_models
import torch
from reference import Reference, adding, random_vector
from torch.testing import assert_close

import intent_interp as ii

pytestmark = [tiny_models.needs_bridge, pytest.mark.filterwarnings("ignore::UserWarning:peft")]
PROMPTS = ["A quilt.", "A quilt, then a table."]
STIMULI = ii.Stimuli(PROMPTS, ["a", "b"])
CLOSE = {"rtol": 2e-3, "atol": 2e-3}


def assert_equals(model, network):
    reference, vector = Reference(network, tiny_models.tokenizer()), 3 * random_vector()
    logits, states = zip(*(reference.run(reference.encode(p)) for p in PROMPTS), strict=True)
    found = ii.collect(model, STIMULI).values
    assert_close(found, torch.stack([each[:, -1] for each in states]), **CLOSE)
    lens = ii.logit_lens(model, PROMPTS, layers=-1, top=1).tokens["logit"]
    assert lens.tolist() == pytest.approx([each[-1].max().item() for each in logits], abs=5e-3)
    steered = ii.steer(model, vector, 1, 1).generate(PROMPTS[0], max_new_tokens=3)
    assert steered == reference.generate(PROMPTS[0], 3, [adding(1, vector)])


@pytest.mark.parametrize("kind", [kind for kind in tiny_models.KINDS if "window" not in kind])
def test_a_peft_model_equals_transformers_and_follows_disable_adapter(kind):
    adapted = tiny_models.adapted(kind)
    plain, model = deepcopy(adapted).get_base_model(), tiny_models.load(adapted)
    assert_equals(model, plain)
    with adapted.disable_adapter():
        assert_equals(model, tiny_models.network(kind))
        without = ii.collect(model, STIMULI).values
    assert not torch.allclose(ii.collect(model, STIMULI).values, without, **CLOSE)


@pytest.mark.parametrize(
    "config",
    [
        lambda: tiny_models.lora(target_modules=["c_attn"], use_dora=True),
        lambda: tiny_models.lora(target_modules=["wte", "lm_head"]),
        lambda: tiny_models.lora(target_modules=["c_attn"], modules_to_save=["lm_head", "ln_f"]),
        lambda: peft.LNTuningConfig(target_modules=["ln_1", "ln_f"]),
        lambda: peft.IA3Config(init_ia3_weights=False),
    ],
)
def test_so_do_other_adapters(config):
    adapted = tiny_models.adapted("gpt2", config())
    with torch.no_grad():
        for name, weights in adapted.named_parameters():
            weights.mul_(1.5 if "modules_to_save" in name or "ln_tuning" in name else 1)
    plain, model = deepcopy(adapted).get_base_model(), tiny_models.load(adapted)
    assert_equals(model, plain)
    with model.disable_adapter():
        assert_equals(model, tiny_models.network("gpt2"))
    assert_equals(model, plain)


def test_an_injected_adapter_acts_even_on_a_bridge_that_the_user_booted():
    from transformer_lens.model_bridge import TransformerBridge

    network = tiny_models.network("gpt2")
    network.add_adapter(tiny_models.lora(target_modules=["c_attn"]))
    network.config.architectures, plain = ["GPT2LMHeadModel"], deepcopy(network.eval())
    tokenizer = tiny_models.tokenizer()
    bridge = TransformerBridge.boot_transformers("tiny", hf_model=network, tokenizer=tokenizer)
    model = ii.load_model(bridge, tokenizer=tiny_models.tokenizer())
    assert_equals(model, plain)
    network.disable_adapters()
    assert_equals(model, tiny_models.network("gpt2"))


def test_a_model_follows_a_switch_of_adapter_and_a_merge():
    adapted = tiny_models.adapted("gpt-neox")
    adapted.add_adapter("second", tiny_models.lora())
    plain, model = deepcopy(adapted.eval()), tiny_models.load(adapted)
    for each in (adapted, plain):
        each.set_adapter("second")
    assert_equals(model, plain.get_base_model())
    assert ii.collect(model, STIMULI).provenance["adapters"] == ["second"]
    adapted.merge_and_unload()
    assert_equals(model, plain.get_base_model())


@pytest.fixture
def folder(tmp_path):
    for part in tiny_models.network("gpt2"), tiny_models.tokenizer():
        part.save_pretrained(tmp_path / "base")
    adapted = tiny_models.adapted("gpt2")
    adapted.peft_config["default"].base_model_name_or_path = str(tmp_path / "base")
    adapted.save_pretrained(tmp_path / "tuned", save_embedding_layers=False)
    return tmp_path / "tuned"


def test_an_adapter_folder_loads_onto_its_base(folder):
    model = ii.load_model(folder, device="cpu")
    assert model.name == "tuned"
    assert_equals(model, tiny_models.adapted("gpt2").get_base_model())
    with model.disable_adapter():
        assert_equals(model, tiny_models.network("gpt2"))


def test_weights_beside_an_adapter_are_its_base(folder):
    own = tiny_models.network("gpt2", initializer_range=0.2)
    own.save_pretrained(folder)
    tiny_models.tokenizer().save_pretrained(folder)
    expected = peft.PeftModel.from_pretrained(own, folder).get_base_model()
    assert_equals(ii.load_model(folder, device="cpu"), expected)


def test_a_folder_with_dora_and_added_tokens_equals_peft(folder):
    config = tiny_models.lora(use_dora=True, modules_to_save=["wte", "lm_head"])
    network = tiny_models.network("gpt2")
    network.resize_token_embeddings(262)
    adapted = peft.get_peft_model(network, config).eval()
    config.base_model_name_or_path = str(folder.parent / "base")
    adapted.save_pretrained(folder, save_embedding_layers=False)
    assert_equals(ii.load_model(folder, device="cpu"), adapted.get_base_model())


@pytest.mark.parametrize("options", [{"bias": "all"}, {"init_lora_weights": "pissa"}])
def test_an_adapter_that_rewrote_its_base_cannot_be_disabled(options):
    model = tiny_models.load(tiny_models.adapted("gpt2", tiny_models.lora(**options)))
    with pytest.raises(ii.ModelError, match="Load the base model"), model.disable_adapter():
        pass


def test_an_adapted_layer_that_the_bridge_passes_by_is_refused(monkeypatch):
    monkeypatch.setattr("intent_interp.runtime.booting.keep_adapters", lambda bridge: None)
    with pytest.raises(ii.ModelError, match="leave out 4 of the adapter's layers"):
        tiny_models.load(tiny_models.adapted("gpt2"))


def test_an_adapter_whose_weights_are_misnamed_is_refused(folder):
    tiny_models.rename_weights(folder, lambda key: key.replace("transformer.", "_orig_mod."))
    with pytest.raises(ii.ModelError, match=r"missing adapter keys.*h.0.attn.c_attn.lora_A"):
        ii.load_model(folder)


def test_what_would_leave_an_adapter_out_is_refused(model):
    prompted = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(ii.ModelError, match="PROMPT_TUNING acts outside"):
        tiny_models.load(tiny_models.adapted("llama", prompted))
    adapted = tiny_models.load(tiny_models.adapted("llama"))
    adapted.hooked.set_use_attn_result(True)
    with pytest.raises(ii.ModelError, match="use_attn_result on"):
        adapted.generate("Hi")
    with pytest.raises(ii.ModelError, match="no adapter"), model.disable_adapter():
        pass
