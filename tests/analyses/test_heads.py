import planted_model
import pytest
import tiny_models
from planted_model import OPENERS, says_yes

import intent_interp as ii

PLUS = planted_model.stimuli(24).where(label="plus")
SCORED = {"scorer": says_yes, "max_new_tokens": 1}
MEASURES = {"behaviour": SCORED, "logprob": {"openers": OPENERS, **SCORED}}


@pytest.mark.parametrize("measure", MEASURES)
def test_the_planted_head_alone_is_found(eager, measure):
    options = {"layers": [1, 2], "control_layer": 0, "site": "head_output", **MEASURES[measure]}
    found = ii.ablate_heads(eager, PLUS, **options)
    marked = found.table.query("p_corrected < 0.05 and abs(effect) > 0.05")
    assert marked[["layer", "head"]].values.tolist() == [[2, 0]]
    assert marked["effect"].item() < -0.8
    assert found.table.groupby("layer")["control"].all().tolist() == [True, False, False]
    assert (found.outcome, "layer 2 head 0" in found.verdict) == ("failed", True)


@pytest.mark.parametrize("measure", MEASURES)
def test_heads_that_attend_uniformly_lose_nothing_with_their_query(eager, measure):
    found = ii.ablate_heads(eager, PLUS, layers=2, **MEASURES[measure])
    assert (found.outcome, found.table["effect"].abs().max() < 1e-4) == ("held", True)


def test_a_head_replaced_by_its_mean_still_passes_on_what_all_prompts_share(eager):
    options = {
        "site": "head_output",
        "value": "mean",
        "positions": "reply",
        **MEASURES["behaviour"],
    }
    assert ii.ablate_heads(eager, PLUS, layers=2, **options).outcome == "held"


def test_a_head_that_the_control_layer_matches_is_not_singled_out():
    # The reply now needs block 1's copy of the mark as much as block 2's.
    network = planted_model.network(threshold=0.08)
    network.model.layers[3].mlp.gate_proj.weight.data[0, planted_model.IDLE] = 40
    model, options = tiny_models.load(network), {"site": "head_output", **MEASURES["behaviour"]}
    assert ii.ablate_heads(model, PLUS, layers=2, **options).outcome == "failed"
    assert (
        ii.ablate_heads(model, PLUS, layers=2, control_layer=1, **options).outcome == "inconclusive"
    )


def test_a_head_that_takes_all_of_a_rare_behaviour_is_not_dismissed(eager):
    def faintly(prompts, replies):
        return [0.05 * score for score in says_yes(prompts, replies)]

    found = ii.ablate_heads(
        eager, PLUS, layers=2, site="head_output", scorer=faintly, max_new_tokens=1
    )
    assert (found.table["low"].min() > -0.2, found.outcome) == (True, "inconclusive")


def test_trying_many_heads_on_noise_marks_none(model):
    def coin(prompts, replies):
        return [sum(map(ord, reply)) % 2 for reply in replies]

    options = {"scorer": coin, "coherence": None, "max_new_tokens": 3, "site": "head_output"}
    found = ii.ablate_heads(model, PLUS.texts[:24], layers=range(4), **options)
    assert found.table["effect"].abs().max() > 0.1
    assert (found.outcome, found.table["p_corrected"].min() > 0.05) == ("inconclusive", True)


def test_without_a_scorer_heads_are_ranked_and_nothing_is_claimed(eager):
    found = ii.ablate_heads(eager, PLUS.texts[:2], layers=2, site="head_output")
    assert (found.table["effect"] > 1e-6).tolist() == [True, False, False, False]
    assert (found.outcome, found.table["p_corrected"].isna().all()) == ("inconclusive", True)


def test_an_ablation_acts_inside_its_block_only(eager):
    with ii.ablate(eager, {-2: 0}, site="head_output"):
        assert eager.generate("a+", max_new_tokens=1) == "N"
    assert eager.generate("a+", max_new_tokens=1) == "Y"


@pytest.mark.parametrize(
    ("heads", "options", "cause"),
    [
        ({}, {}, "dict"),
        ({1: 4}, {}, "Heads are 0 to 3"),
        ({1: 0}, {"value": "mean"}, "prompts="),
        ({1: 0}, {"site": "resid_post"}, "'query'"),
    ],
)
def test_a_bad_ablation_is_explained(eager, heads, options, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.ablate(eager, heads, **options)
