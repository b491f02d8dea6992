"""On pretend GPUs, everything gives what it gives on the CPU, to the last bit."""

import inspect
import string
import warnings

import accelerate
import planted_model
import pytest
import tiny_models
import torch
from pretend_devices import CountingTransfers, PretendDevices
from reference import random_vector

import intent_interp as ii
import sync_comm as sc
from intent_interp.runtime import Row, devices

PROMPTS = [f"Prompt {n}" + "!" * n for n in range(6)]
STIMULI, DIGITS = planted_model.stimuli(9), planted_model.stimuli(9, letters=string.digits)
VECTOR = 3 * random_vector()
SETTING = {"layer": 2, "alpha": 0.5, "n_prompts": 4, **planted_model.TASK}
SCENES = sc.load_scenes(n=1)
WORDS = sc.Inventory(sorted({w for s in SCENES for f in s.worlds[0].facts.values() for w in f}))
LAYOUT = sc.Layout(filler="_", question="Q{question}", chat=False)


@pytest.fixture(autouse=True)
def same_kernels(monkeypatch):
    """A CPU with no bfloat16 instructions would get kernels that a pretend GPU does not."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)


def model_on(place, kind="llama", dtype=torch.float32, *, adapted=False):
    """`place` is a device, or "two" for the later blocks and the final norm on a second GPU."""
    sizes = {"tie_word_embeddings": kind == "gpt2", "max_position_embeddings": 1024}
    network = (
        tiny_models.adapted(kind).base_model.model
        if adapted
        else tiny_models.network(kind, **sizes)
    )
    network.to(dtype)
    if place == "two":
        base = network.base_model_prefix
        parts = {f"{base}.{name}": each for name, each in network.base_model.named_children()}
        [blocks] = [name for name, each in parts.items() if isinstance(each, torch.nn.ModuleList)]
        where = {name: int(name.endswith(("norm", "ln_f"))) for name in parts if name != blocks}
        where |= {f"{blocks}.{layer}": layer // 2 for layer in range(4)}
        where["lm_head"] = int(kind != "gpt2")
        accelerate.dispatch_model(network, {name: f"cuda:{gpu}" for name, gpu in where.items()})
    model = tiny_models.load(network if place == "two" else network.to(place))
    # Replies end at different times.
    model._runtime._stop_tokens = frozenset(range(0, 259, 5))
    return model


def receiver(model, words):
    return sc.Receiver(model, words, layout=LAYOUT, cache=False)


def received(model):
    message = sc.Message.from_words({"A": ["x"], "B": ["yz"]}, sc.Inventory(["x", "yz"]))
    return receiver(model, message.inventory).read(message).ask(["x?", "yz?"], details=True)


def steered_directly(model):
    vector, tokens = VECTOR.to(model.device).requires_grad_(), torch.tensor([[5, 6, 7]])
    with ii.steer(model, vector, [0, 3], 1, mode="clamp"):
        return torch.autograd.grad(model.hooked(tokens.to(model.device))[0, -1, 9], vector)[0].cpu()


def within(intervention, model):
    with intervention:
        return ii.collect(model, STIMULI).values


def patched(model, **options):
    return ii.patch(model, "a cat", "a dog", answers=("Yes", "No"), layers=[0, 3], **options).table


def learned(model):
    pairs = ii.Stimuli(
        sorted(PROMPTS * 2), ["positive", "negative"] * 6, responses=["Ay", "No"] * 6
    )
    with warnings.catch_warnings(action="ignore"):
        return ii.learn_direction(model, pairs, layers=[0, 3], n_steps=2)


def first_and_last(model):
    return ii.fit_direction(ii.collect(model, STIMULI, layers=[0, 3]), toward="plus")


PAIRS = ii.Stimuli(list("aabbccdd"), ["positive", "negative"] * 4, responses=["Ay", "No"] * 4)
RUNTIME = {
    "learning": lambda m: learned(m).raw,
    "collect": lambda m: ii.collect(m, STIMULI, at="mean").values,
    "sweep": lambda m: (
        ii.sweep(
            m, PROMPTS, VECTOR, layers=[0, 3], alphas=1, max_new_tokens=8, temperature=0.5
        ).replies
    ),
    "logprob_margin": lambda m: ii.logprob_margin(m, PROMPTS, "Yes", "No"),
    "logit_lens": lambda m: ii.logit_lens(m, PROMPTS[:2]).tokens,
    "slopes": lambda m: m._runtime.slopes(
        [Row((5, 6), (7, 8))], [ii.Edit(n, VECTOR) for n in (0, 3)]
    ),
    "steer": steered_directly,
    "Receiver": received,
}
ANALYSES = {
    "ablate": lambda m: within(ii.ablate(m, {3: 1}, value="mean", prompts=PROMPTS), m),
    "ablate_heads": lambda m: ii.ablate_heads(m, PROMPTS, layers=3).table,
    "intervene": lambda m: within(ii.intervene(m, ii.Edit(3, VECTOR, operation="project_out")), m),
    "direction_tokens": lambda m: ii.direction_tokens(m, first_and_last(m), 3).table,
    "project_tokens": lambda m: ii.project_tokens(m, PROMPTS, VECTOR, 3).table,
    "localize": lambda m: planted_model.localize(m, stimuli=STIMULI, layers=2, alphas=1).table,
    "preview": lambda m: ii.preview(m, STIMULI, **planted_model.TASK).table,
    "patch": lambda m: patched(m, by="head"),
    "patch, estimated": lambda m: patched(m, estimate=True),
    "attribute": lambda m: ii.attribute(m, PROMPTS[0], answers=("a", "b")).table,
    "fit_probe": lambda m: ii.fit_probe(ii.collect(m, STIMULI)).tokens(m, PROMPTS).table,
    "side_effects": lambda m: ii.side_effects(m, VECTOR, 3, 1).table,
    "specificity": lambda m: ii.specificity(m, STIMULI, n_random=2, n_shuffled=2, **SETTING).table,
    "opener_control": lambda m: (
        ii.opener_control(m, STIMULI, openers=planted_model.OPENERS, **SETTING).table
    ),
    "knob_control": lambda m: ii.knob_control(m, STIMULI, **SETTING).table,
    "prompt_or_steer": lambda m: (
        ii.prompt_or_steer(m, STIMULI, instruction="+", nudge="-", n_seeds=1, **SETTING).table
    ),
    "method_by_layer": lambda m: (
        ii.method_by_layer(
            m, STIMULI, doses={1: 0.5, 3: 0.5}, n_prompts=4, **planted_model.TASK
        ).table
    ),
    "learn_direction": lambda m: ii.learn_direction(m, PAIRS, layers=[0, 3], n_steps=2).raw,
    "transfer_probe": lambda m: ii.transfer_probe(m, STIMULI, DIGITS, toward="plus").table,
    "transfer_direction": lambda m: ii.transfer_direction(m, STIMULI, DIGITS, **SETTING).table,
    "transfer_between_models": lambda m: (
        ii.transfer_between_models(m, m, planted_model.stimuli(), n_random=2, **SETTING).table
    ),
    "Sender": lambda m: [
        sc.Sender(m, WORDS, method=method).select({"A": "Red."}).message.to_bytes()
        for method in ("constrained", "states")
    ],
    "compare_sources": lambda m: (
        sc.compare_sources(
            receiver(m, WORDS), SCENES, sources="jacobian-lens", middle_sources=()
        ).answers
    ),
}
# They only call those above.
COMPOSITES = {
    "audit",
    "compare_methods",
    "contrast",
    "compare_models",
    "compare_stimuli",
    "estimate_audit",
}


def assert_as_on_the_cpu(work, place, *model, **options):
    expected = [call(model_on("cpu", *model, **options)) for call in work]
    with PretendDevices():
        elsewhere = model_on(place, *model, **options)
        assert len(elsewhere._runtime.backend.devices - {torch.device("cpu")}) == 1 + (
            place == "two"
        )
        found = [call(elsewhere) for call in work]
    for own, cpus in zip(found, expected, strict=True):
        if hasattr(own, "equals"):
            assert own.equals(cpus)
        else:
            assert torch.equal(own, cpus) if torch.is_tensor(own) else list(own) == list(cpus)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("place", ["cuda", "two"])
def test_the_runtime_on_one_gpu_and_on_two(place, dtype):
    assert_as_on_the_cpu(RUNTIME.values(), place, "llama", dtype)


def test_a_step_on_a_gpu_reads_from_it_once_and_sends_it_nothing():
    def transfers(n_tokens):
        with PretendDevices():
            model = model_on("cuda")
            model._runtime._stop_tokens = frozenset()
            with CountingTransfers() as counter:
                ii.steer(model, VECTOR, 1, 1).generate(
                    PROMPTS, max_new_tokens=n_tokens, temperature=1
                )
        return counter.counts

    assert transfers(7) - transfers(2) == {"tolist": 5}


def test_the_runtime_on_mps():
    assert_as_on_the_cpu(RUNTIME.values(), "mps")


@pytest.mark.parametrize("kind", ["gpt2", "gemma3-past-its-window", "qwen3.5", "phi3"])
def test_tied_embeddings_other_caches_and_adapters_on_two_gpus(kind):
    work = [RUNTIME[name] for name in ("sweep", "logprob_margin", "logit_lens")]
    assert_as_on_the_cpu(work, "two", kind, torch.bfloat16, adapted=kind == "phi3")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ANALYSES)
def test_each_analysis_on_two_gpus(name):
    assert_as_on_the_cpu([ANALYSES[name]], "two", "llama", torch.bfloat16)


def test_every_public_call_on_a_model_is_tried_here():
    public = {name: getattr(package, name) for package in (ii, sc) for name in package.__all__}
    on_a_model = {
        name
        for name, call in public.items()
        if inspect.isfunction(call) or "__init__" in vars(call)
        if {"model", "models"} & set(inspect.signature(call).parameters)
    }
    assert {"collect", "Receiver"} <= on_a_model <= {*RUNTIME, *ANALYSES, *COMPOSITES}


def test_pretend_devices_refuse_what_cuda_and_mps_refuse():
    with PretendDevices():
        first, second = torch.ones(2, device="cuda"), torch.ones(2).to("cuda:1")
        for mistake in (
            lambda: first + second,
            lambda: first[:1] * torch.ones(1),
            lambda: first[second.long()],
            lambda: first.numpy(),
            lambda: first.to("mps").double(),
        ):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


def test_a_model_has_one_fingerprint_on_every_device_and_an_edit_changes_it():
    def fingerprints(model):
        weights = model.hooked.embed.original_component.weight.data
        edits = [lambda: None, weights[5, 7].neg_, weights[:, 1::2].neg_, weights[-1, -1].neg_]
        return [(edit(), ii.collect(model, STIMULI).provenance["fingerprint"])[1] for edit in edits]

    expected = fingerprints(model_on("cpu"))
    with PretendDevices():
        assert fingerprints(model_on("two")) == expected
    assert len(set(expected)) == 4


@pytest.mark.parametrize(
    ("version", "picked"), [("2.8.0", "cpu"), ("2.9.0", "mps"), ("2.13.0", "mps")]
)
def test_mps_is_picked_only_where_it_is_not_known_to_be_wrong(monkeypatch, version, picked):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.best_device().type == picked
    if picked == "cpu":
        with PretendDevices(), pytest.raises(ii.InputError, match="wrong results"):
            model_on("mps")
