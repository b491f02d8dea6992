import planted_model
import pytest
from planted_model import OPENERS, TASK

import intent_interp as ii

STIMULI = planted_model.stimuli(24)


@pytest.mark.parametrize("options", [TASK, {"toward": "plus", "openers": OPENERS}])
def test_the_planted_layers_show_by_replies_and_by_openers(planted, options, tmp_path):
    found = ii.preview(planted, STIMULI, **options)
    gains = found.table.query("alpha > 0").set_index("layer")["effect"]
    assert (found.probe.onset, gains.index[gains > gains.max() / 2].tolist()) == (1, [2])
    assert "ayer 2 gains most" in found.verdict
    assert ("by the openers'" in found.verdict.lower()) == ("openers" in options)
    assert ii.load(found.save(tmp_path)).plot().to_json() == found.plot().to_json()


def test_it_reads_no_group_that_localize_holds_out(planted):
    record = planted_model.localize(planted, stimuli=STIMULI, layers=2, alphas=0.25).provenance
    third = STIMULI.take(record["fitted_stimuli"])
    found = ii.preview(planted, STIMULI, **TASK)
    assert set(found.replies["prompt"]) <= set(third.texts)
    assert found.probe.predictions["stimulus"].nunique() == len(third)
