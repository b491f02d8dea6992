"""A checkpoint loads whole or not at all, and loading touches nothing else."""

import json
import subprocess

import pytest
import tiny_models
import torch
import transformers
from reference import Reference
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime import checkpoints

pytestmark = tiny_models.needs_bridge
STIMULI = ii.Stimuli(["A quilt.", "A small oak table."], ["a", "b"])


def saved(network, folder):
    for part in network, tiny_models.tokenizer():
        part.save_pretrained(folder)
    return folder


def configured(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


@pytest.fixture
def folder(tmp_path):
    return saved(tiny_models.network("llama"), tmp_path)


def test_the_weights_of_a_compiled_model_are_refused_by_name(folder):
    tiny_models.rename_weights(folder, lambda key: f"_orig_mod.{key}")
    with pytest.raises(
        ii.ModelError, match=r"lacks lm_head.weight, .* 35 more.* _orig_mod.lm_head"
    ):
        ii.load_model(folder)


def test_a_model_with_no_unembedding_is_refused_unless_that_is_tied(tmp_path):
    with pytest.raises(ii.ModelError, match=r"It lacks lm_head.weight\. Save"):
        ii.load_model(saved(tiny_models.network("llama").model, tmp_path / "untied"))
    tied = tiny_models.network("llama", tie_word_embeddings=True)
    expected = Reference(tied, tiny_models.tokenizer()).generate("Hi", 3)
    model = ii.load_model(saved(tied, tmp_path / "tied"), device="cpu")
    assert model.generate("Hi", max_new_tokens=3) == expected


def test_weights_of_the_wrong_shape_are_refused_by_name(folder):
    with pytest.raises(ii.ModelError, match=r"wrong shape for lm_head.weight, model.embed_tokens"):
        ii.load_model(configured(folder, vocab_size=300))


@pytest.mark.parametrize(
    ("quantization", "cause"),
    [
        ({"quant_method": "gptq", "bits": 4}, "needs a library that is not installed"),
        ({"quant_method": "home-made"}, "quantized in a way that transformers cannot read"),
    ],
)
def test_a_quantized_checkpoint_that_cannot_run_says_why(folder, quantization, cause):
    with pytest.raises(ii.ModelError, match=cause):
        ii.load_model(configured(folder, quantization_config=quantization))


def test_a_quantized_checkpoint_is_sized_as_it_loads_and_equals_transformers(tmp_path, monkeypatch):
    sizes = {
        "hidden_size": 256,
        "intermediate_size": 512,
        "head_dim": 64,
        "initializer_range": 0.05,
    }
    full = saved(tiny_models.network("llama", **sizes), tmp_path / "full")
    four_bits = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    network = transformers.AutoModelForCausalLM.from_pretrained(
        full, quantization_config=four_bits, device_map="cpu"
    )
    small, size = saved(network, tmp_path / "small"), network.get_memory_footprint()
    monkeypatch.setattr(checkpoints, "free_memory", lambda _: 0.9 * size)
    with pytest.raises(ii.ModelError, match="GB of memory"):
        ii.load_model(small, device="cpu")
    monkeypatch.setattr(checkpoints, "free_memory", lambda _: 1.1 * size)
    with pytest.raises(ii.ModelError, match="GB of memory"):
        ii.load_model(full, device="cpu")
    reference = Reference(network, tiny_models.tokenizer())
    expected = torch.stack([reference.run(reference.encode(p))[1][:, -1] for p in STIMULI.texts])
    found = ii.collect(ii.load_model(small, device="cpu"), STIMULI).values
    assert (found - expected).norm() / expected.norm() < 0.02


def test_a_multimodal_model_loads_with_no_installer_and_equals_transformers(tmp_path, monkeypatch):
    started = []

    def refuse(command, *_, **__):
        started.append(command)
        raise PermissionError(command)

    eye = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    config = transformers.Gemma3Config(
        text_config=tiny_models.network("gemma3-past-its-window").config.to_dict(),
        vision_config={**eye, "image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
    )
    network = transformers.Gemma3ForConditionalGeneration(config).eval()
    saved(network, tmp_path)
    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    model = ii.load_model(tmp_path, device="cpu")
    assert started == []
    reference = Reference(network, tiny_models.tokenizer())
    expected = torch.stack([reference.run(reference.encode(p))[1][:, -1] for p in STIMULI.texts])
    assert_close(ii.collect(model, STIMULI).values, expected, rtol=1e-3, atol=1e-3)
    replies = [reference.generate(prompt, 4) for prompt in STIMULI.texts]
    assert model.generate(STIMULI.texts, max_new_tokens=4) == replies


def test_loading_leaves_the_random_state_alone(tmp_path):
    folder, state = saved(tiny_models.network("gpt2"), tmp_path), torch.get_rng_state()
    ii.load_model(folder, device="cpu")
    assert torch.equal(torch.get_rng_state(), state)
