"""Real checkpoints, loaded as a user would load them, equal the plain reference."""

import pytest
import torch
from huggingface_hub import scan_cache_dir
from reference import Reference, adding
from tiny_models import HAS_BRIDGE
from torch.testing import assert_close
from transformers import AutoModelForCausalLM, AutoTokenizer

import intent_interp as ii

pytestmark = pytest.mark.pretrained

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "I finally finished my first quilt.",
    "I finally ran a marathon, in the rain!",
    "Say hi.",
]


def load(name):
    if HAS_BRIDGE:
        return ii.load_model(name, device="cpu")
    from transformer_lens import HookedTransformer

    hooked = HookedTransformer.from_pretrained_no_processing(
        "gpt2",
        hf_model=AutoModelForCausalLM.from_pretrained(name),
        device="cpu",
        default_prepend_bos=False,
    )
    return ii.load_model(hooked)


@pytest.fixture(scope="module", params=[GPT2, SMOL] if HAS_BRIDGE else [GPT2])
def real(request):
    network = AutoModelForCausalLM.from_pretrained(request.param, dtype=torch.float32)
    return load(request.param), Reference(network, AutoTokenizer.from_pretrained(request.param))


def test_activations_equal_transformers_hidden_states(real):
    model, reference = real
    found = ii.collect(model, ii.Stimuli(PROMPTS, list("aba"))).values
    for values, prompt in zip(found, PROMPTS, strict=True):
        with torch.no_grad():
            tokens = torch.tensor([reference.encode(prompt)])
            states = reference.network(tokens, output_hidden_states=True).hidden_states
        # transformers has applied the final norm to its last entry.
        assert_close(values[:-1], torch.cat(states[1:-1])[:, -1], rtol=1e-3, atol=1e-3)


def test_steered_greedy_text_equals_the_reference(real):
    model, reference = real
    direction = ii.fit_direction(ii.collect(model, ii.Stimuli(PROMPTS, list("aba"))), toward="b")
    steered = ii.steer(model, direction, 8, 0.5).generate(PROMPTS, max_new_tokens=12)
    change = adding(8, 0.5 * direction.at(8))
    assert steered == [reference.generate(prompt, 12, [change]) for prompt in PROMPTS]
    plain = model.generate(PROMPTS, max_new_tokens=12)
    assert plain == [reference.generate(prompt, 12) for prompt in PROMPTS]
    assert plain != steered


def test_the_transformerlens_object_encodes_as_its_wrapper_does(real):
    model, _ = real
    stimuli = ii.Stimuli(PROMPTS, list("aba"))
    assert_close(ii.collect(model.hooked, stimuli).values, ii.collect(model, stimuli).values)


def test_an_unmasked_list_of_strings_is_steered_at_each_last_real_token(real):
    model, _ = real
    name = "blocks.3.hook_resid_post"
    lengths = [model.hooked.to_tokens(prompt).shape[1] for prompt in PROMPTS]
    with torch.no_grad():
        before = model.hooked.run_with_cache(PROMPTS, names_filter=name)[1][name]
        with ii.steer(model, torch.ones(model.d_model), 3, 1.0):
            after = model.hooked.run_with_cache(PROMPTS, names_filter=name)[1][name]
    changed = (after - before).mean(dim=-1).round().nonzero().tolist()
    assert changed == [[row, length - 1] for row, length in enumerate(lengths)]


@pytest.mark.skipif(not HAS_BRIDGE, reason="A HookedTransformer is not loaded by name.")
def test_provenance_has_the_commit_that_was_loaded(real):
    model, _ = real
    record = ii.collect(model, ii.Stimuli(PROMPTS, list("aba")), layers=0).provenance
    [cached] = [repo for repo in scan_cache_dir().repos if repo.repo_id == record["model"]]
    [loaded] = [each for each in cached.revisions if each.commit_hash == record["revision"]]
    assert "model.safetensors" in {file.file_name for file in loaded.files}
