import re
from contextlib import ExitStack

import numpy as np
import planted_model
import pytest
import tiny_models
import torch

import intent_interp as ii
from intent_interp.analyses.patching import scan
from intent_interp.analyses.patching.alignment import aligned
from intent_interp.runtime import Row

CLEAN, CORRUPT = ["a cat.", "a dog!"], ["a bit.", "a pig!"]
ANSWERS = [("Yes", "No"), ("b", "c")]
MARKED = [f"{n}a+b" for n in range(8)], [f"{n}a-b" for n in range(8)]
YES = [("Y", "N")] * 8


@pytest.fixture(autouse=True)
def any_gap(monkeypatch, request):
    """A random model's gaps may be small, and of either sign."""
    if "pair" in request.fixturenames or "model" in request.fixturenames:
        monkeypatch.setattr("intent_interp.analyses.patching.experiment.LEAST_AGREEMENT", 0)
        monkeypatch.setattr("intent_interp.analyses.patching.experiment.LEAST_GAP", 0)


def odds(reference, prompt, answers, changes=()):
    wanted, unwanted = (reference.log_prob(prompt, each, changes) for each in answers)
    return wanted - unwanted


def projection(block):
    """The layer that the heads' outputs go into."""
    names = ("self_attn.o_proj", "attn.c_proj", "attention.dense")
    return next(part for name, part in block.named_modules() if name in names)


def odds_with(reference, module, columns, source, target, answers, *, is_input):
    """By plain hooks: `columns` of a module's input or output, copied from `source`."""
    kept = []

    def swap(value):
        if not kept:
            return kept.append(value.clone())
        value = value.clone()
        value[:, : kept[0].shape[1], columns] = kept[0][..., columns]
        return value

    with ExitStack() as hooks:
        hooks.enter_context(
            module.register_forward_pre_hook(lambda _, args: swap(args[0]))
            if is_input
            else module.register_forward_hook(lambda _, __, output: swap(output))
        )
        reference.run(reference.encode(source))
        return odds(reference, target, answers)


def share(reference, patched, sources=CLEAN, targets=CORRUPT):
    plain = [
        np.mean([odds(reference, *each) for each in zip(own, ANSWERS, strict=True)])
        for own in (sources, targets)
    ]
    found = np.mean([patched(*each) for each in zip(sources, targets, ANSWERS, strict=True)])
    return pytest.approx((found - plain[1]) / (plain[0] - plain[1]), abs=2e-3)


def test_a_token_a_head_and_a_component_patch_as_by_plain_hooks(pair):
    reference = pair.reference

    def by_token(source, target, answers):
        states = reference.run(reference.encode(source))[1]
        return odds(reference, target, answers, [(1, [6], lambda _: states[1, 6])])

    def by_head(*given):
        module = projection(reference.blocks[1])
        return odds_with(reference, module, slice(16, 24), *given, is_input=True)

    def by_attention(*given):
        module = projection(reference.blocks[1])
        return odds_with(reference, module, slice(None), *given, is_input=True)

    def by_mlp(*given):
        return odds_with(reference, reference.blocks[1].mlp, slice(None), *given, is_input=False)

    tokens, heads, components = (
        ii.patch(pair.model, CLEAN, CORRUPT, answers=ANSWERS, by=by, layers=1).table["effect"]
        for by in ("token", "head", "component")
    )
    assert tokens[6] == share(reference, by_token)
    assert heads[2] == share(reference, by_head)
    assert components.tolist() == [share(reference, by_attention), share(reference, by_mlp)]


def test_corrupting_an_mlp_in_chunks_is_as_by_plain_hooks(tiny, model, monkeypatch):
    def by_mlp(*given):
        mlp = tiny.reference.blocks[2].mlp
        return odds_with(tiny.reference, mlp, slice(None), *given, is_input=False)

    monkeypatch.setattr(scan, "MAX_BYTES", 1)
    found = ii.patch(model, CLEAN, CORRUPT, answers=ANSWERS, by="component", mode="corrupt")
    [effect] = found.table.query("layer == 2 and component == 'mlp'")["effect"]
    assert effect == share(tiny.reference, by_mlp, CORRUPT, CLEAN)
    rows = found.replies.query("layer == 2 and component == 'mlp'")
    gaps = found.pairs["corrupt_score"] - found.pairs["clean_score"]
    assert rows["change"].mean() / gaps.mean() == pytest.approx(effect)


def test_the_planted_head_and_position_are_found(eager, tmp_path):
    heads = ii.patch(eager, *MARKED, answers=YES, by="head")
    assert heads.table.query("abs(effect) > 0.05")[["layer", "head"]].values.tolist() == [[2, 0]]
    assert "layer 2, head 0" in heads.verdict
    assert "of 16 cells, 1 are" in heads.verdict.lower()
    found = ii.load(ii.patch(eager, *MARKED, answers=YES).save(tmp_path))
    mark, last = (tokens := eager.tokens(MARKED[0][0])).index("+"), len(tokens) - 1
    cells = found.table.query("effect > 0.5")[["layer", "position"]].values.tolist()
    assert cells == [[0, mark], [1, mark], [2, last], [3, last]]
    assert (found.table.query("position < @mark")["effect"] == 0).all()
    assert found.plot().layout.xaxis.ticktext[mark] == "+/-"
    assert np.array(found.plot().data[0].z).ravel() == pytest.approx(found.table["effect"])


def test_a_handover_is_claimed_only_of_the_stream_and_of_the_layers_tried(eager):
    def verdict(**options):
        return ii.patch(eager, *MARKED, answers=YES, **options).verdict

    assert "layers tried" not in verdict()
    assert re.search("Of the layers tried, .* up to layer 0", verdict(layers=iter([0, 3])))
    assert "is needed for half" in verdict(mode="corrupt")
    assert "largest effect is in attn_out at layer 2" in verdict(site="attn_out")


@pytest.mark.parametrize(
    "measure", [{"openers": planted_model.OPENERS}, planted_model.TASK, {"answers": YES}], ids=list
)
def test_a_sets_pairs_of_unequal_length_are_mapped_by_parts(eager, measure):
    texts = [text for n in range(8) for text in (f"{n}+end", f"{n}-{'z' * (n % 2)}end")]
    stimuli = ii.Stimuli(texts, ["plus", "minus"] * 8, items=np.arange(16) // 2)
    found = ii.patch(eager, stimuli, **{"toward": "plus", **measure})
    assert found.pairs["corrupt"].tolist() == texts[1::2]
    assert found.table.query("effect > 0.5")[["layer", "token"]].values.tolist() == [
        [0, "differing part"],
        [1, "differing part"],
        [2, "last token"],
        [3, "last token"],
    ]
    assert re.search("up to layer 1.*, and the last token .* from layer 2", found.verdict)
    assert {"shared ending", "template's tail"} < {each.name for each in found.plot("curves").data}


@pytest.mark.parametrize(
    ("source", "target", "sources", "differing"),
    [
        ("abXcd", "abYcd", [0, 1, 2, 3, 4], range(2, 3)),
        ("aXYZd", "aPQd", [0, 1, 3, 4], range(1, 3)),
        ("aXd", "aPQRd", [0, 1, 1, 1, 2], range(1, 4)),
        ("aXYcd", "acd", [0, 3, 4], range(1, 2)),
        ("acd", "aXcd", [0, 1, 1, 2], range(1, 3)),
    ],
)
def test_each_token_takes_the_one_that_stands_in_its_place(source, target, sources, differing):
    assert aligned(*(Row(tuple(own.encode())) for own in (source, target))) == (sources, differing)


@pytest.mark.parametrize("by", ["token", "head", "component"])
def test_an_estimate_is_the_slope_of_the_exact_patch(model, by):
    found = ii.patch(model, CLEAN, CORRUPT, answers=ANSWERS, by=by, estimate=True, n_checked=3)
    exact = ii.patch(model, CLEAN, CORRUPT, answers=ANSWERS, by=by).table["effect"]
    top = found.table.dropna(subset="exact")
    assert set(top.index) == set(found.table["effect"].abs().nlargest(3).index)
    assert top["exact"].tolist() == pytest.approx(exact[top.index].tolist(), abs=1e-3)
    assert "An estimate by gradients" in found.verdict

    cell = top.reset_index().to_dict("records")[0]
    site = {"token": "resid_post", "head": "head_output"}.get(by)
    site = site or {"mlp": "mlp_out", "attention": "attn_out"}[cell["component"]]
    [source] = model.activations(CLEAN[0], site=site, layers=cell["layer"])
    positions = [cell["position"]] if by == "token" else list(range(len(source)))
    where = {
        "positions": positions,
        "site": site,
        "heads": [cell["head"]] if by == "head" else None,
    }

    def margin(step):
        edit = ii.Edit(cell["layer"], source[positions], operation="set", strength=step, **where)
        with ii.intervene(model, edit):
            return float(ii.logprob_margin(model, CORRUPT[:1], *ANSWERS[0])[0])

    slope = (margin(0.01) - margin(-0.01)) / 0.02
    assert found.replies["change"][2 * cell["index"]] == pytest.approx(slope, rel=0.02, abs=0.01)


@tiny_models.needs_bridge
def test_heads_equal_transformer_lens_own_loop():
    from transformer_lens.patching import get_act_patch_attn_head_out_all_pos as loop

    gpt2 = tiny_models.pair("gpt2")
    clean, corrupt = (torch.tensor([gpt2.reference.encode(own[1])]) for own in (CLEAN, CORRUPT))
    wanted, unwanted = gpt2.model.tokenizer.encode("bc")
    with torch.no_grad():
        cache = gpt2.model.hooked.run_with_cache(clean)[1]
        theirs = loop(
            gpt2.model.hooked, corrupt, cache, lambda x: x[0, -1, wanted] - x[0, -1, unwanted]
        )
    ours = ii.patch(gpt2.model, CLEAN[1], CORRUPT[1], answers=("b", "c"), by="head")
    assert ours.replies["log_odds"].tolist() == pytest.approx(theirs.flatten().tolist(), abs=1e-3)
    assert "six independent pairs" in ours.verdict


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ((["a+"], ["a+"]), {}, "nothing differs"),
        ((["a+b"], ["-c"]), {"chat": False}, "cannot be aligned"),
        ((["a+", "b+"], ["a-"]), {}, "2 clean prompts but 1 corrupt"),
        ((["a+", "b+"], ["a-", "b-"]), {}, "2 prompts but 1 pairs of answers"),
        ((["a+"], ["a-"]), {"answers": [("Y", "N", "M")]}, r"\(wanted, unwanted\) pair"),
        ((["a+"], ["a-"]), {"answers": [("Y", "Y")]}, "the same tokens"),
        ((["a+"], ["a-"]), {"answers": None}, "Say what to measure"),
        ((["a+"], ["a-"]), {"by": "head", "positions": [99]}, "do not fit"),
        ((["+17"], ["-17"]), {"answers": [("45", "12")], "chat": False}, "new number or the rest"),
        ((["a+"], ["a-"]), {"openers": planted_model.OPENERS}, "answers and openers="),
        ((["a+"], ["a-"]), {"toward": "plus"}, "With two lists"),
        ((["a+"],), {}, "as many corrupt"),
        ((ii.Stimuli(["a+", "b-"], ["positive", "negative"]),), {}, "no pairs"),
        (
            (["a+"], ["a-"]),
            {"answers": None, "scorer": planted_model.says_yes, "estimate": True},
            "no gradient",
        ),
    ],
)
def test_bad_input_is_refused_before_the_model_runs(eager, given, options, message):
    with tiny_models.watching(eager, pytest.fail), pytest.raises(ii.InputError, match=message):
        ii.patch(eager, *given, **{"answers": [("Y", "N")], **options})


@pytest.mark.parametrize("pairs", [(["a-"], ["b-"]), (["a+", "b-"], ["a-", "b+"])])
def test_a_gap_near_zero_is_refused_before_any_patch(eager, pairs, monkeypatch):
    monkeypatch.setattr(scan.Scan, "exact", pytest.fail)
    with pytest.raises(ii.InputError, match="too near zero"):
        ii.patch(eager, *pairs, answers=YES[: len(pairs[0])])
