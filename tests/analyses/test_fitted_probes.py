import numpy as np
import planted_model
import pytest
import torch
from scipy.special import expit, logit
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import intent_interp as ii
from intent_interp.analyses.transfer.probes import transferred


def drawn(n, strengths, seed=0, labels=("yes", "no"), name=None):
    """At each layer, label k is `strength` along axis k, far from the origin."""
    rng = np.random.default_rng(seed)
    codes = np.arange(n) % len(labels)
    signal = np.multiply.outer(strengths, np.eye(48)[codes]).swapaxes(0, 1)
    texts = [f"{seed} <b>{row}" for row in range(n)]
    stimuli = ii.Stimuli(texts, [labels[code] for code in codes], name=name)
    return ii.Activations(50 + signal + rng.normal(size=signal.shape), stimuli)


def test_its_logits_are_scikit_learns_up_to_the_calibration():
    activations, fresh = drawn(120, [1.0]), drawn(50, [1.0], seed=1).at(0).double()
    solver = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    pipeline = make_pipeline(StandardScaler(), PCA(40, svd_solver="full"), solver)
    pipeline.fit(activations.at(0).double(), activations.stimuli.labels)
    ratios = logit(ii.fit_probe(activations).probabilities(fresh)[:, 0].numpy())
    ratios /= pipeline.decision_function(fresh)
    assert ratios.min() > 0
    assert ratios == pytest.approx(ratios[0], rel=1e-3)


def test_probabilities_are_calibrated_on_fresh_stimuli_at_the_layer_with_the_signal():
    found, fresh = ii.fit_probe(drawn(200, [0, 1.0, 0.3])), drawn(4000, [0, 1.0, 0.3], seed=1)
    given = found.probabilities(fresh.at(1))[:, 0].numpy()
    truth = np.array(fresh.stimuli.labels) == "yes"
    assert found.layer == 1
    assert found.accuracy[1] < ((given > 0.5) == truth).mean() < found.accuracy[2]
    for part in np.array_split(given.argsort(), 4):
        assert given[part].mean() == pytest.approx(truth[part].mean(), abs=0.08)


def test_with_no_signal_it_gives_the_base_rates_and_choosing_a_layer_gains_nothing():
    found = [ii.fit_probe(drawn(60, [0] * 8, seed)) for seed in range(6)]
    assert np.mean([each.accuracy[0] for each in found]) < 0.56
    lopsided = drawn(150, [0], labels="abc")
    stimuli = ii.Stimuli(lopsided.stimuli.texts, list("aab") * 50)
    given = ii.fit_probe(ii.Activations(lopsided.values, stimuli)).probabilities(lopsided.at(0))
    assert given[:, 0].mean().item() == pytest.approx(2 / 3, abs=0.03)
    assert given[:, 0].std() < 0.1


def test_three_labels_keep_their_order():
    activations = drawn(90, [6.0], labels=(7, 2, 5))
    found = ii.fit_probe(activations)
    best = found.probabilities(activations.at(0)).argmax(dim=1)
    assert [found.labels[n] for n in best] == activations.stimuli.labels
    with pytest.raises(ii.InputError, match="width of 48, not 3"):
        found.probabilities(torch.ones(3))


def test_a_reopened_probe_reads_new_texts_and_each_token(planted, eager, tmp_path):
    found = ii.load(ii.fit_probe(ii.collect(planted, planted_model.stimuli())).save(tmp_path))
    table = found.predict(planted, ["new+", "old-"])
    assert found.layer > 0
    with pytest.raises(ii.InputError, match="prompt alone"):
        found.predict(planted, "new+", "YY")
    assert list(table) == ["text", "label", "plus", "minus"]
    assert table["label"].tolist() == ["plus", "minus"]
    assert table["plus"][0] > 0.8
    tokens = found.tokens(planted, "new+", "YY", label="minus")
    assert tokens.table.query("in_response")["token"].tolist() == ["Y", "Y"]
    last = tokens.table.query("not in_response")["probability"].iloc[-1]
    assert last == pytest.approx(table["minus"][0], abs=1e-4)
    assert tokens.plot().data[0].marker.color == tuple(tokens.table["probability"])
    with pytest.warns(UserWarning, match="This probe was fitted on"):
        found.predict(eager, "new+")


def test_it_reads_where_the_activations_were_read(model):
    texts, labels = [f"Q{n // 2}" for n in range(24)], ["label", "other"] * 12
    stimuli = ii.Stimuli(texts, labels, responses=["Yes", "No!"] * 12)
    activations = ii.collect(model, stimuli, site="mlp_out", chat=False)
    found = ii.fit_probe(activations, layer=-2)
    table = found.predict(model, texts[:2], ["Yes", "No!"])
    expected = found.probabilities(activations.at(2)[:2])[:, 0]
    assert table["p(label)"].tolist() == pytest.approx(expected.tolist(), abs=1e-4)
    each = found.tokens(model, texts[0], "Yes").table.query("in_response")["probability"]
    assert expit(logit(each).mean()) == pytest.approx(table["p(label)"][0], abs=1e-4)
    with pytest.raises(ii.InputError, match="responses"):
        found.predict(model, texts)


def test_the_scatter_has_the_principal_scores_and_escaped_texts():
    activations = drawn(20, [0, 9.0])
    yes, no = activations.plot(-1).data
    centred = (activations.at(1) - activations.at(1).mean(dim=0)).double()
    scores = centred @ torch.linalg.svd(centred).Vh[0]
    assert np.abs(yes.x) == pytest.approx(scores[::2].abs().numpy(), abs=1e-3)
    assert no.hovertext[0] == "<b>no</b><br>0 &lt;b&gt;1"


def test_the_matrix_tells_transfer_from_inversion_and_from_nothing(tmp_path):
    sets = {
        "plain": drawn(80, [0, 4.0], 1),
        "alike": drawn(80, [0, 4.0], 2),
        "negated": drawn(80, [0, -4.0], 3),
        "noise": drawn(80, [0, 0], 4),
    }
    found = ii.load(ii.transfer_matrix(sets).save(tmp_path))
    cells = found.table.set_index(["source", "target"])
    assert found.layer == 1
    assert cells["outcome"]["plain"].tolist() == ["transfers", "transfers", "inverted", "open"]
    assert cells["cosine"]["plain", "negated"] < -0.8
    assert (
        "4 inverted. None counts from a probe that cannot read its own set: noise" in found.verdict
    )
    assert found.plot().data[0].z[3][2] == 2 * cells["accuracy"]["plain", "negated"] - 1
    turned = ii.transfer_matrix(sets, layer=1, toward=["yes", "yes", "no", "yes"])
    assert turned.table["outcome"][2] == "transfers"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (drawn(20, [1], 0, name="b"), "share 20 stimuli"),
        (drawn(20, [1], 1, name="a"), "different names"),
        (drawn(20, [1], 1, labels="xy", name="b"), "toward="),
        (ii.Activations(torch.ones(20, 1, 3), drawn(20, [1], 1).stimuli), "must agree"),
    ],
)
def test_sets_that_cannot_be_compared_are_refused(other, message):
    with pytest.raises(ii.InputError, match=message):
        ii.transfer_matrix([drawn(20, [1], name="a"), other])


def test_a_probe_of_noise_neither_transfers_nor_inverts():
    target = drawn(100, [30.0] * 6, seed=99)
    found = transferred(drawn(40, [0] * 6), target, ("yes", "yes"), 0)
    assert (found.table["accuracy"] - 0.5).abs().max() > 0.4
    assert (found.outcome, found.table["is_inverted"].any()) == ("inconclusive", False)
    assert "cannot read its own set" in found.verdict


def test_inversion_is_found_where_one_label_is_rare():
    source, target = drawn(100, [3.0]), drawn(200, [-1.5], seed=1)
    target = target.take([n for n in range(200) if n % 2 or n < 30])
    assert "inverted" in transferred(source, target, ("yes", "yes"), 0).verdict
    assert "inverted" in ii.transfer_matrix([source, target]).table["outcome"][1]


def test_an_inverted_probe_is_named_as_such(planted):
    negated = planted_model.stimuli(letters="0123456789", marks="-+")
    found = ii.transfer_probe(planted, planted_model.stimuli(), negated, toward="plus")
    assert "reads the target inverted, at 0%" in found.verdict
    assert found.table.query("way == 'forward'")["is_inverted"].tolist() == [False] + [True] * 3
