import dataclasses
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import planted_model
import pytest
import tiny_models
from typer.testing import CliRunner

import intent_interp as ii
from intent_interp.cli import app
from intent_interp.core import out_folder

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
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


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize(
    ("command", "kind", "page"),
    [("localize", "localization", "figure.html"), ("audit", "audit", "report.html")],
)
def test_a_second_run_keeps_the_first_ones_result_and_page(run, tmp_path, command, kind, page):
    out = shutil.copytree(FORMAT_1 / kind, tmp_path / "found")
    (out / page).write_text("the first page")
    first = contents(out)
    (out / "notes.txt").write_text("mine")
    words = ["--model", "model", *OWN_SET, "--max-new-tokens", "1", "--layer", "2"]
    outcome = run(*words, "--alpha", "0.25", "--seed", "7", "--out", "found", command=command)
    assert outcome.exit_code == 0, outcome.output
    assert str(Path("found/earlier/1")) in outcome.stdout
    assert contents(out / "earlier" / "1") == first
    assert ii.load(out).provenance["seed"] == 7
    assert "Plotly.newPlot" in (out / page).read_text(encoding="utf-8")
    assert (out / "notes.txt").read_text() == "mine"
    assert [each.name for each in out.iterdir() if each.is_dir()] == ["earlier"]


@pytest.mark.parametrize("command", ["localize", "audit"])
def test_a_damaged_result_json_is_reported_before_the_model_is_needed(run, tmp_path, command):
    (tmp_path / "result.json").write_text('{"format_version": 1}')
    outcome = run("--model", str(tmp_path / "absent"), "--out", ".", command=command)
    assert "result.json is damaged" in outcome.stderr
    assert (tmp_path / "result.json").read_text() == '{"format_version": 1}'


def finish(folder, number):
    """End a command whose result and page both tell its number."""
    result = ii.load(FORMAT_1 / "comparison")
    result = dataclasses.replace(result, table=result.table.assign(number=number))
    out_folder.save_with_page(
        result, folder, "page.html", lambda page: page.write_text(str(number))
    )


def held(folder):
    """The number of each result in and under `folder`, with that of the page beside it."""
    return {
        (int(ii.load(file).table["number"][0]), int(page.read_text()) if page.exists() else None)
        for file in folder.rglob("result.json")
        for page in [file.with_name("page.html")]
        if file.parent.name != ".partial"
    }


def test_commands_that_finish_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(finish, [tmp_path] * 12, range(12)))
    assert held(tmp_path) == {(number, number) for number in range(12)}
    assert {each.name for each in (tmp_path / "earlier").iterdir()} == set(map(str, range(1, 12)))


def test_an_interruption_at_any_step_loses_neither_result(tmp_path, monkeypatch):
    def interrupt(step, patch):
        """Before that change to the disk, and every later one: a killed process tidies nothing."""
        steps = itertools.count()
        for name in ("replace", "rename", "unlink", "rmdir"):

            def change(*paths, real=getattr(os, name), **options):  # noqa: B008
                if next(steps) >= step:
                    raise KeyboardInterrupt
                return real(*paths, **options)

            patch.setattr(os, name, change)

    for step in itertools.count():
        out = tmp_path / str(step)
        finish(out, 1)
        first = contents(out)
        try:
            with monkeypatch.context() as patch:
                interrupt(step, patch)
                finish(out, 2)
            break
        except KeyboardInterrupt:
            found = held(out)
        assert (1, 1) in found
        assert found <= {(1, 1), (1, None), (2, 2), (2, None)}
        if 2 not in dict(found):
            assert contents(out) == first
            assert not (out / "earlier").exists()
        finish(out, 3)
        assert {number for number, _ in held(out)} == {*dict(found), 3}
    assert step > 10


def test_a_result_survives_a_folder_that_went_bad_during_the_run(tmp_path, capsys):
    (tmp_path / "result.json").write_text("")
    with pytest.raises(ii.StorageError, match="damaged"):
        finish(tmp_path, 2)
    [incoming] = tmp_path.glob("incoming-*")
    assert str(incoming) in capsys.readouterr().err
    assert held(incoming) == {(2, None)}
