"""A batch that runs out of memory is halved, and the work goes on."""

import pytest
import torch
from tiny_models import load, network, watching
from torch.testing import assert_close

import intent_interp as ii

PROMPTS = [f"{n} is a prompt" for n in range(8)]
WORK = {
    "generate": lambda model: model.generate(PROMPTS, max_new_tokens=3),
    "collect": lambda model: ii.collect(model, ii.Stimuli(PROMPTS, list("ab" * 4))).values,
    "margin": lambda model: ii.logprob_margin(model, PROMPTS, "Yes", "No"),
}


def failing_above(model, n_tokens, failures):
    def allocate(tokens):
        if tokens.numel() > n_tokens:
            failures.append(tokens.numel())
            torch.empty(2**60, dtype=torch.uint8)

    return watching(model, allocate)


@pytest.mark.parametrize("work", WORK)
def test_the_answers_are_the_same(model, work):
    expected, failures = WORK[work](model), []
    with failing_above(model, 50, failures):
        found = WORK[work](model)
    assert len(failures) >= 2
    if work == "generate":
        assert found == expected
    else:
        assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_one_prompt_that_does_not_fit_is_an_error(model):
    with failing_above(model, 1, []), pytest.raises(ii.ModelError, match="one prompt of 2"):
        model.generate(PROMPTS)


def test_halving_keeps_the_memory_budget():
    model, sizes = load(network("llama"), memory_budget=4e6), []
    prompts = [f"{n}" for n in range(64)] + [f"z{n} " + "long " * 40 for n in range(32)]
    stimuli = ii.Stimuli(prompts, list("ab" * 48))
    with watching(model, lambda tokens: sizes.append(tokens.numel())):
        ii.collect(model, stimuli)
    largest = max(sizes)
    sizes.clear()

    def fail_once(tokens):
        sizes.append(tokens.numel())
        if len(sizes) == 1:
            raise MemoryError

    with watching(model, fail_once):
        ii.collect(model, stimuli)
    assert max(sizes) <= 1.1 * largest


def test_other_errors_are_not_retried(model):
    passes = []

    def fail(tokens):
        passes.append(tokens)
        torch.ones(2) @ torch.ones(3)

    with watching(model, fail), pytest.raises(RuntimeError, match="size"):
        model.generate(PROMPTS)
    assert len(passes) == 1
