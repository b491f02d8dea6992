"""Under longrope, a sequence past 40 tokens has other frequencies, and its neighbours do not."""

from copy import deepcopy

import pytest
import tiny_models
import torch
from reference import Reference, adding, random_vector
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime import Row, runtime_of

pytestmark = tiny_models.needs_bridge
# With the template's 7 tokens: far below, just below, at, just above and far above 40.
PROMPTS = [("A quilt, and then a table. " * 3)[:length] for length in (5, 30, 32, 33, 34, 70)]


@pytest.fixture(scope="module", params=["trees", "rows"])
def pair(request):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0, 3.0, 5.0, 7.0]}
    window = {"sliding_window": 20} if request.param == "rows" else {}
    network = tiny_models.network(
        "phi3", original_max_position_embeddings=40, rope_parameters=rope, **window
    )
    return tiny_models.Pair(
        tiny_models.load(deepcopy(network)), Reference(network, tiny_models.tokenizer())
    )


def test_activations_and_margins_are_those_of_each_prompt_alone(pair):
    model, reference = pair.model, pair.reference
    assert [len(each) for each in model.tokens(PROMPTS[3:5])] == [40, 41]
    expected = torch.stack([reference.run(reference.encode(p))[1][:, -1] for p in PROMPTS])
    found = ii.collect(model, ii.Stimuli(PROMPTS, list("ababab"))).values
    assert_close(found, expected, rtol=1e-3, atol=1e-3)
    odds = [reference.log_prob(p, "Ye") - reference.log_prob(p, "N") for p in PROMPTS]
    assert ii.logprob_margin(model, PROMPTS, "Ye", "N") == pytest.approx(odds, abs=5e-3)


def test_a_reply_that_grows_long_equals_the_uncached_reference(pair, tmp_path):
    vector = 3 * random_vector()
    expected = [pair.reference.generate(p, 8, [adding(1, vector)]) for p in PROMPTS]
    assert ii.steer(pair.model, vector, 1, 1).generate(PROMPTS, max_new_tokens=8) == expected
    options = {"max_new_tokens": 8, "temperature": 1.0}
    sampled = pair.model.generate(PROMPTS, **options)
    assert pair.model.generate(PROMPTS, batch_size=1, **options) == sampled


def test_a_short_prefix_does_not_serve_a_long_row(pair):
    runtime = runtime_of(pair.model)
    rows = runtime.encoder.rows(PROMPTS)
    found = runtime.replies(rows, max_new_tokens=6, prefix=runtime.cached(Row(rows[0].prompt[:7])))
    assert found == [[pair.reference.generate(prompt, 6) for prompt in PROMPTS]]


def test_a_long_prompt_does_not_make_it_another_model(pair):
    records = [ii.collect(pair.model, ii.Stimuli([p], ["a"])).provenance for p in PROMPTS[::-2] * 2]
    assert len({record["fingerprint"] for record in records}) == 1
