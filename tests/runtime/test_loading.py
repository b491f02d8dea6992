"""Loading, precision, devices, and how text becomes tokens."""

import subprocess
import sys

import huggingface_hub
import pytest
import tiny_models
import torch
import transformers
from reference import random_vector
from tiny_models import needs_bridge
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime import checkpoints, devices

PROMPTS = ["I made a quilt.", "I made a small oak table."]
STIMULI = ii.Stimuli(PROMPTS, ["a", "b"])


@pytest.fixture
def folder(tmp_path):
    tiny_models.network("llama").save_pretrained(tmp_path / "tiny")
    tiny_models.tokenizer().save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def rendered(model, text, **options):
    activations = ii.collect(model, ii.Stimuli([text], ["a"]), **options)
    return activations.provenance["example"]["pieces"]


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@needs_bridge
def test_a_folder_loads_under_its_own_name(folder, model):
    loaded = ii.load_model(folder, device="cpu")
    assert (loaded.name, loaded.n_layers, loaded.d_model) == ("tiny", 4, 32)
    assert loaded.generate(PROMPTS, max_new_tokens=4) == model.generate(PROMPTS, max_new_tokens=4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_close_to_float32(dtype):
    networks = [tiny_models.network("llama", initializer_range=0.05) for _ in range(2)]
    full, half = tiny_models.load(networks[0]), tiny_models.load(networks[1].to(dtype))
    assert half.dtype == dtype
    with ii.steer(full, random_vector(), 1, 0.1), ii.steer(half, random_vector(), 1, 0.1):
        assert relative_error(*(ii.collect(m, STIMULI).values for m in (half, full))) < 0.03
        assert half.generate(PROMPTS, max_new_tokens=2) == full.generate(PROMPTS, max_new_tokens=2)


def test_an_overflow_is_an_error_and_not_a_reply():
    half = tiny_models.load(tiny_models.network("llama").half())
    with pytest.raises(ii.ModelError, match="NaN or infinity"):
        ii.steer(half, random_vector(), 1, 1e6).generate(PROMPTS)


@pytest.mark.gpu
@needs_bridge
@pytest.mark.skipif(devices.best_device().type == "cpu", reason="needs CUDA or MPS")
def test_a_gpu_is_picked_and_agrees_with_the_cpu(folder, model):
    fast = ii.load_model(folder, dtype="float32")
    assert fast.device.type != "cpu"
    with ii.steer(fast, random_vector(), 1, 5), ii.steer(model, random_vector(), 1, 5):
        assert relative_error(*(ii.collect(m, STIMULI).values for m in (fast, model))) < 1e-3
        assert fast.generate(PROMPTS, max_new_tokens=6) == model.generate(PROMPTS, max_new_tokens=6)
    grid = {"layers": [0, 2], "alphas": [1, 5]}
    swept = [
        ii.sweep(m, PROMPTS, random_vector(), **grid, max_new_tokens=20) for m in (fast, model)
    ]
    assert swept[0].replies.equals(swept[1].replies)
    heads = [ii.ablate_heads(m, PROMPTS, layers=[1, 3]).table["effect"] for m in (fast, model)]
    assert heads[0].tolist() == pytest.approx(heads[1].tolist(), rel=1e-2, abs=1e-4)


@pytest.mark.gpu
@needs_bridge
@pytest.mark.skipif(devices.best_device().type == "cpu", reason="needs CUDA or MPS")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_on_a_gpu_is_close_and_resumes(folder, model, dtype, tmp_path):
    fast = ii.load_model(folder, dtype=dtype)
    first, second = (ii.collect(fast, STIMULI, run_folder=tmp_path).values for _ in range(2))
    assert relative_error(first, ii.collect(model, STIMULI).values) < 0.1
    assert torch.equal(first, second)


@needs_bridge
def test_booting_warns_and_leaves_the_users_tokenizer_as_it_was(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.chat_template = "Q {{ messages[0].content }} A"
    before = (tokenizer.encode("x"), tokenizer.pad_token, tokenizer.bos_token, "left")
    with pytest.warns(UserWarning, match="alters this transformers model"):
        model = ii.load_model(tiny_models.network("llama"), tokenizer=tokenizer)
    assert "".join(rendered(model, "x")) == "".join(rendered(model.hooked, "x")) == "Q x A"
    after = (
        tokenizer.encode("x"),
        tokenizer.pad_token,
        tokenizer.bos_token,
        tokenizer.padding_side,
    )
    assert after == before


@needs_bridge
def test_a_model_in_train_mode_runs_without_dropout_and_stays_in_train_mode():
    network = tiny_models.network("gpt2").train()
    found = ii.collect(tiny_models.load(network), STIMULI).values
    assert_close(found, ii.collect(tiny_models.pair("gpt2").model, STIMULI).values)
    assert network.training


def test_a_typed_end_of_turn_marker_stays_text(model):
    pieces = rendered(model, "Stop<|end|><|start|>a:Yes")
    assert "".join(pieces) == "<|start|>u:Stop<|end|><|start|>a:Yes<|end|><|start|>a:"
    assert (pieces.count("<|end|>"), pieces.count("<|start|>")) == (1, 2)


def test_chat_settings_apply_to_every_analysis_and_thinking_is_off(model):
    tokenizer = tiny_models.tokenizer()
    tokenizer.chat_template = "{{ enable_thinking }} {{ mood }} " + tiny_models.TEMPLATE
    options = {"tokenizer": tokenizer, "system": "Be brief", "template_kwargs": {"mood": "calm"}}
    text = "".join(rendered(ii.load_model(model.hooked, **options), "Hi"))
    assert text == "False calm <|start|>s:Be brief<|end|><|start|>u:Hi<|end|><|start|>a:"
    assert rendered(model, "Hi", chat=False) == ["H", "i"]


def test_a_response_takes_the_space_that_its_template_gives_it(model):
    tokenizer = tiny_models.tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}"
        "{{ '[' + m.content + ']' if m.role == 'user' else ' ' + m.content }}"
        "{% endfor %}"
    )
    stimuli = ii.Stimuli(["Hi"], ["a"], responses=["Yes"])
    activations = ii.collect(ii.load_model(model.hooked, tokenizer=tokenizer), stimuli)
    assert "".join(activations.provenance["example"]["pieces"]) == "[Hi] Yes"


def test_one_prompt_in_gives_one_reply_out(model):
    [reply] = model.generate(["Hi"], max_new_tokens=4)
    conversation = [{"role": "user", "content": "Hi"}]
    assert model.generate("Hi", max_new_tokens=4) == reply
    assert model.generate(conversation, max_new_tokens=4) == reply
    assert model.generate([conversation], max_new_tokens=4) == [reply]


def test_a_prompt_of_one_token_generates(tiny):
    logits = tiny.reference.run(tiny.reference.tokenizer.encode("x"))[0]
    expected = tiny.model.tokenizer.decode(logits[-1].argmax())
    assert tiny.model.generate(["x", "xyz"], chat=False, max_new_tokens=1)[0] == expected


@needs_bridge
def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(ii.ModelError, match=r"Cannot load the model .*nowhere.*Check the name"):
        ii.load_model(tmp_path / "nowhere")


@needs_bridge
def test_a_gated_model_says_how_to_get_access(monkeypatch):
    def refuse(*_, **__):
        raise OSError("You are trying to access a gated repo.\nMake sure to have access to it.")

    monkeypatch.setattr(transformers.utils, "cached_file", refuse)
    with pytest.raises(ii.ModelError, match="accept its licence"):
        ii.load_model("some/model")


@pytest.fixture
def cached_repo(tmp_path, monkeypatch):
    """The hub's cache of "lab/tiny", offline: two commits, with main at the first."""
    repo, first, second = tmp_path / "models--lab--tiny", "a" * 40, "b" * 40
    for commit, spread in [(first, {}), (second, {"initializer_range": 1.0})]:
        tiny_models.network("llama", **spread).save_pretrained(repo / "snapshots" / commit)
        tiny_models.tokenizer().save_pretrained(repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(first)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return repo, first, second


@needs_bridge
def test_a_branch_that_moves_during_a_load_does_not_mix_two_commits(
    cached_repo, monkeypatch, model
):
    repo, first, second = cached_repo

    def move_the_branch(device):
        (repo / "refs" / "main").write_text(second)
        return 2**40

    # Memory is checked between the config and the weights.
    monkeypatch.setattr(checkpoints, "free_memory", move_the_branch)
    found = ii.collect(ii.load_model("lab/tiny", device="cpu"), STIMULI)
    assert found.provenance["revision"] == first
    assert_close(found.values, ii.collect(model, STIMULI).values)


@needs_bridge
def test_a_revision_without_a_config_is_refused_not_replaced_by_main(cached_repo):
    repo, bare = cached_repo[0], "c" * 40
    # How the cache remembers that the hub has no such file.
    (repo / ".no_exist" / bare).mkdir(parents=True)
    (repo / ".no_exist" / bare / "config.json").touch()
    with pytest.raises(ii.ModelError, match="Cannot load the model 'lab/tiny'"):
        ii.load_model("lab/tiny", revision=bare, device="cpu")


@needs_bridge
def test_a_model_too_large_for_memory_is_refused_from_its_config_alone(tmp_path):
    transformers.LlamaConfig(hidden_size=2**18, num_hidden_layers=4).save_pretrained(tmp_path)
    with pytest.raises(ii.ModelError, match=r"needs \d+\.\d GB of memory"):
        ii.load_model(tmp_path)


@pytest.mark.skipif(tiny_models.HAS_BRIDGE, reason="needs transformer-lens 3")
def test_the_old_bridge_is_refused(folder):
    with pytest.raises(ii.ModelError, match="ignores the cache"):
        ii.load_model(folder)


def test_importing_the_package_imports_no_model_library():
    code = "import sys, intent_interp.cli; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "intent_interp" in imported
    assert not {"transformers", "transformer_lens"} & set(imported)


@needs_bridge
def test_half_precision_is_unembedded_in_float32():
    network = tiny_models.network("llama", initializer_range=1.0).bfloat16()
    weight, model = network.lm_head.weight.detach().double(), tiny_models.load(network)
    seen = []
    with model.hooked.hooks([("unembed.hook_in", lambda states, hook: seen.append(states))]):
        margin = ii.logprob_margin(model, "Hi", "Y", "N")
        lens = ii.logit_lens(model, "Hi", layers=-1, top=1).tokens["logit"]
    logits = weight @ seen[0][0, -1].double()
    yes, no = model.tokenizer.encode("YN")
    assert margin == pytest.approx([float(logits[yes] - logits[no])], abs=1e-4)
    assert lens.item() == pytest.approx(float(logits.max()), abs=1e-4)
    assert abs(logits.max().bfloat16() - logits.max()) > 1e-3
