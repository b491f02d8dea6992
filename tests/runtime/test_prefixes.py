"""A cached prefix saves work on every family, and never changes an answer."""

from dataclasses import replace

import pytest
import torch
from reference import adding, random_vector
from torch.testing import assert_close

import intent_interp as ii
from intent_interp.runtime import Row, runtime_of

PROMPTS = ["Facts: one", "Facts: two and three", "Facts: ten", "Facts: two or four"]
WRITE = 5 * random_vector()


@pytest.fixture
def work(pair):
    """Rows with a write at token 5, and their first nine tokens cached in two steps."""
    runtime, edits = runtime_of(pair.model), (ii.Edit(1, WRITE, positions=[5]),)
    rows = [replace(runtime.encoder.row(prompt), edits=edits) for prompt in PROMPTS]
    opening = runtime.cached(Row(rows[0].prompt[:4]))
    return runtime, rows, runtime.cached(Row(rows[0].prompt[:9], edits=edits), opening)


def test_replies_from_forks_equal_the_reference_and_leave_the_prefix_as_it_was(pair, work):
    runtime, rows, prefix = work
    expected = [pair.reference.generate(p, 6, [adding(1, WRITE, [5])]) for p in PROMPTS]
    for _ in range(2):
        assert runtime.replies(rows, max_new_tokens=6, prefix=prefix) == [expected]


def test_activations_and_log_probabilities_from_forks_equal_the_reference(pair, work):
    runtime, rows, prefix = work
    changes = [adding(1, WRITE, [5])]
    spans = [range(len(row.prompt) - 1, len(row.prompt)) for row in rows]
    states = torch.stack(
        [pair.reference.run(row.prompt, changes=changes)[1][2, -1] for row in rows]
    )
    found = runtime.activations(rows, spans, "resid_post", [2], prefix=prefix)
    assert_close(found[:, 0], states, rtol=1e-3, atol=1e-3)
    scored = [replace(row, reply=tuple(pair.model.tokenizer.encode("Yes"))) for row in rows]
    expected = [pair.reference.log_prob(prompt, "Yes", changes) for prompt in PROMPTS]
    assert runtime.log_probs(scored, prefix=prefix)[0].tolist() == pytest.approx(expected, abs=5e-3)


def test_cached_tokens_are_not_run_again(model, forwarded):
    runtime = runtime_of(model)
    row = runtime.encoder.row(PROMPTS[0])
    runtime.replies([row], max_new_tokens=1, prefix=runtime.cached(Row(row.prompt[:9])))
    assert sum(lanes * slots for lanes, slots in forwarded) == len(row.prompt)


def test_a_prefix_is_ignored_where_it_would_be_wrong(model):
    runtime = runtime_of(model)
    row = runtime.encoder.row(PROMPTS[0])
    prefix = runtime.cached(Row(row.prompt[:9]))

    def read(position, **options):
        return runtime.activations(
            [row], [range(position, position + 1)], "resid_post", [3], **options
        )

    assert_close(read(3, prefix=prefix), read(3))
    with ii.steer(model, WRITE, 0, 1, positions="all"):
        assert_close(read(12, prefix=prefix), read(12))
        assert runtime.cached(Row(row.prompt[:9])) is None
