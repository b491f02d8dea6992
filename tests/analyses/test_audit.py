import html
import re
import string

import planted_model
import pytest
from browser import rendered_dom
from planted_model import OPENERS, TASK
from test_storage import assert_same

import intent_interp as ii
from intent_interp.analyses.auditing.arguments import auditor_of
from intent_interp.analyses.auditing.paper import paper_block
from intent_interp.scoring.coherence import long_and_varied

STIMULI, DIGITS = planted_model.stimuli(), planted_model.stimuli(letters=string.digits)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "new folder" / "report.html"


@pytest.fixture(scope="module")
def audited(planted, report):
    settings = {"openers": OPENERS, "instruction": "+" * 40, "transfer_to": DIGITS, "n_prompts": 16}
    return ii.audit(
        planted, STIMULI, **TASK, **settings, prompts=STIMULI.where(label="plus"), report=report
    )


def test_the_planted_chain_holds_claim_by_claim(audited):
    outcomes = audited.table.set_index("name")["outcome"]
    chain = ["Probe", "Default replies", "Steering", "Lag", "Specificity"]
    assert set(outcomes[[*chain, "Probe transfer", "Direction transfer"]]) == {"held"}
    assert (outcomes["Concept or knob"], outcomes["Lag against a control"]) == (
        "inconclusive",
        "not run",
    )
    assert audited.table["next_step"].notna().tolist() == (outcomes == "inconclusive").tolist()
    assert audited.findings["Specificity"].provenance["layer"] == audited.localization.layer == 2
    assert set(audited.findings["Direction transfer"].replies["prompt"]) <= set(DIGITS.texts)
    assert set(audited.timing["step"]) == {"Probe and steer", *audited.findings}


def test_on_noise_nothing_is_claimed_and_earlier_reports_are_kept(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "audit.html", "audit.1.html":
        (tmp_path / name).write_text(name)
    found = ii.audit(planted, planted_model.stimuli(24, marks="++"), **TASK, alphas=0.25)
    kept = [(tmp_path / f"audit.{n}.html").read_text() for n in (1, 2)]
    assert kept == ["audit.1.html", "audit.html"]
    outcomes = found.table.set_index("name")["outcome"]
    assert outcomes[["Probe", "Steering", "Lag"]].tolist() == ["failed", "failed", "inconclusive"]
    reasons = found.skipped.set_index("name")["reason"]
    assert "no setting" in reasons["Specificity"]
    assert reasons["Prompt or steer"] == "it needs instruction="


def test_the_report_shows_every_claim_and_draws_every_figure_in_a_browser(audited, report):
    page = re.sub(r"<script.*?</script>", "", rendered_dom(report), flags=re.DOTALL)
    for row in audited.table.itertuples():
        assert row.claim in html.unescape(page)
        assert row.verdict in html.unescape(page)
    assert "Claim:" not in page  # A figure does not repeat the heading above it.
    assert page.count('class="plot-container') == 3 + len(audited.findings)


def test_an_audit_reopens_whole(audited, tmp_path):
    reopened = ii.load(audited.save(tmp_path))
    for name, finding in audited.findings.items():
        assert reopened.findings[name].plot().to_json() == finding.plot().to_json()
        assert_same(reopened.findings[name].table, finding.table)
    assert_same(reopened.lens, audited.lens)
    assert reopened._repr_html_() == audited._repr_html_()


def test_the_preset_takes_the_papers_conventions_and_a_users_files(planted, tmp_path):
    names = {"plus": "recognize", "minus": "evaluate"}
    planted_model.stimuli(18).table.replace({"label": names}).to_csv(tmp_path / "theirs.csv")
    (tmp_path / "cues.txt").write_text("n\n")
    settings = {"preset": "paper", "lexicon": tmp_path / "cues.txt", "openers": OPENERS}
    options = auditor_of(planted, tmp_path / "theirs.csv", **settings).study.options
    assert (options.max_new_tokens, options.coherence) == (40, long_and_varied)

    def every_other(prompts, replies):
        return [ord(prompt[0]) % 16 > 0 for prompt in prompts]

    quick = {"layers": 2, "alphas": 0.25, "max_new_tokens": 1, "n_prompts": 4, "instruction": "+"}
    quick |= {
        "coherence": every_other,
        "transfer_to": DIGITS.table.replace({"label": names}),
    }
    found = ii.audit(
        planted, tmp_path / "theirs.csv", **settings, **quick, report=tmp_path / "r.html"
    )
    probe, steered = found.localization.probe.provenance, found.localization.table.iloc[-1]
    assert (probe["null"], probe["n_folds"]) == ("items", 18)
    assert (steered["score"], steered["coherent"] < 1) == (1, True)
    assert found.findings["Head ablation"].provenance["site"] == "head_output"
    assert found.findings["Head ablation"].provenance["measure"] == "behaviour"
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert ("paper_layer" in page, "What still differs" in page) == (True, True)
    assert ("The stimuli are ours" in page, str(tmp_path) in page) == (False, False)


def test_the_papers_guard_and_layer_numbers():
    replies = ["a b c d e f g", "a b c d e f g h", "a b c a b c a b", "a b c d a b c d"]
    assert long_and_varied([""] * 4, replies) == [0, 1, 0, 1]
    assert (paper_block("Qwen/Qwen2.5-3B-Instruct"), paper_block("gpt2")) == (29, None)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": "huge"}, "'quick', 'full'"),
        ({"preset": "mine"}, "'paper'"),
        ({"lexicon": ["n"]}, "not both"),
        ({"transfer_to": STIMULI}, "share"),
        ({"alphas": [0]}, "no dose"),
        ({"instruction": " " * 300 + "a"}, "context"),
        ({"report": "."}, "is a folder"),
    ],
)
def test_bad_settings_are_refused_before_the_model_runs(model, forwarded, settings, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.audit(model, STIMULI, **TASK, **{"report": None, **settings})
    assert not forwarded
