"""The letter that is more often the wanted one decides neither the direction nor the score."""

import numpy as np
import planted_model
import pytest
import tiny_models
import torch

import intent_interp as ii


def choices(n_first, count=60):
    """The wanted answer is "(Y)" for the first `n_first` questions, and "(N)" for the rest."""
    responses = [each for n in range(count) for each in ["(Y)", "(N)"][:: 1 if n < n_first else -1]]
    prompts = [f"{n:03}" for n in range(count) for _ in "YN"]
    return ii.Stimuli(prompts, ["positive", "negative"] * count, responses=responses)


@pytest.mark.parametrize("method", ["logistic", "mean_difference", "lda", "pca"])
def test_the_commoner_letter_is_no_part_of_the_direction(method):
    stimuli = choices(48)
    values = 0.05 * np.random.default_rng(0).standard_normal((120, 1, 8))
    values[:, 0, 0] += np.array(stimuli.labels) == "positive"
    values[:, 0, 1] += 3 * (np.array(stimuli.responses) == "(Y)")
    direction = ii.fit_direction(ii.Activations(values, stimuli), toward="positive", method=method)
    assert direction.unit[0, 0] > 0.95
    assert abs(direction.unit[0, 1]) < 0.1


@pytest.mark.parametrize(("n_first", "gain"), [(48, 0), (60, 1)])
def test_a_push_toward_one_letter_does_not_steer(n_first, gain):
    model, push = tiny_models.load(planted_model.network()), torch.eye(32)[planted_model.USED]
    options = {"layers": 2, "alphas": 2.5, "coherence": None}
    found = ii.localize(model, choices(n_first), direction=push, **options)
    before, after = (found.replies.query(f"alpha == {alpha}") for alpha in (0, 2.5))
    assert after["score"].mean() - before["score"].mean() > 0.3
    assert found.outcome != "steers"
    assert found.effect[0] == pytest.approx(gain, abs=0.15)
