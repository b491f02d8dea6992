import planted_model
import pytest
import tiny_models
from typer.testing import CliRunner

import intent_interp as ii
from intent_interp.cli import app

OWN_SET = ["--stimuli", "marks.csv", "--toward", "plus", "--scorer", "planted_model:says_yes"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted_model.network().save_pretrained("model")
    tiny_models.tokenizer().save_pretrained("model")
    planted_model.stimuli().table.to_csv("marks.csv", index=False)
    return lambda *words, command="localize": CliRunner().invoke(app, [command, *words])


def test_localize_prints_the_verdict_and_writes_the_result_and_figure(run, tmp_path):
    outcome = run("--model", "model", *OWN_SET, "--out", "found", "--max-new-tokens", "1")
    assert outcome.exit_code == 0, outcome.output
    result = ii.load("found")
    assert result.layer == 2
    assert result.verdict in outcome.stdout
    assert "Plotly.newPlot" in (tmp_path / "found" / "figure.html").read_text(encoding="utf-8")


def test_audit_estimates_its_time_first_and_writes_a_report(run, tmp_path):
    words = [
        "--model",
        "model",
        *OWN_SET,
        "--max-new-tokens",
        "1",
        "--layer",
        "2",
        "--out",
        "found",
    ]
    words += ["--wanted", "Y", "--unwanted", "N", "--alpha", "0.25"]
    estimate = run(*words, "--estimate-only", command="audit")
    assert (estimate.exit_code, (tmp_path / "found").exists()) == (0, False), estimate.output
    assert "min in all" in estimate.stdout
    outcome = run(*words, command="audit")
    verdict = ii.load("found").findings["Specificity"].verdict
    assert outcome.stdout.index("min in all") < outcome.stdout.index(verdict)
    assert (tmp_path / "found" / "report.html").stat().st_size > 1e6


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--stimuli", "recognise"], "recognize-evaluate"),
        (["--stimuli", "marks.csv"], "toward"),
        (["--scorer", "nothing"], "Cannot find the scorer"),
        (["--budget", "huge"], "'quick', 'full'"),
        (["--out", "marks.csv"], "Cannot write to the folder"),
        ([], "Cannot load the model"),
    ],
)
def test_bad_arguments_are_explained_before_the_model_is_needed(run, tmp_path, words, cause):
    outcome = run("--model", str(tmp_path / "absent"), *words)
    assert outcome.exit_code == 1
    assert cause in outcome.stderr
