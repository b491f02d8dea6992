import json
import shutil
from pathlib import Path

import pytest
import tiny_models
from typer.testing import CliRunner

import sync_comm as sc
from sync_comm.cli import app

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
INVENTORY = sc.Inventory(["a", "b"])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_models.network("llama", max_position_embeddings=4096).save_pretrained("model")
    tiny_models.tokenizer().save_pretrained("model")
    (tmp_path / "words.txt").write_bytes(b"\xef\xbb\xbfa\r\n\r\n b \r\n")
    (tmp_path / "packet").write_bytes(sc.Message.from_words({"K": ["a"]}, INVENTORY).to_bytes())
    return lambda *words: CliRunner().invoke(app, words)


def test_a_packet_goes_from_send_to_ask(run, tmp_path):
    options = ["--model", "model", "--inventory", "words.txt"]
    sent = run("send", "K=One = two.", "T=Three.", "--out", "sent", *options)
    message = sc.Message.from_bytes((tmp_path / "sent").read_bytes(), INVENTORY)
    assert message.names == ("K", "T")
    assert json.loads(sent.stdout) == json.loads(message.to_json())
    assert run("ask", "sent", "Which is a?", *options).stdout == "Which is a? (no object named)\n"


def test_send_replaces_a_packet_and_no_other_file(run, tmp_path):
    words = ["send", "T=Three.", "--model", "model", "--inventory", "words.txt", "--out"]
    inventory = (tmp_path / "words.txt").read_bytes()
    assert "not a packet" in run(*words, "words.txt").stderr
    assert (tmp_path / "words.txt").read_bytes() == inventory
    run(*words, "packet")
    assert sc.Message.from_bytes((tmp_path / "packet").read_bytes(), INVENTORY).names == ("T",)


def test_evaluate_saves_the_result_and_its_figure_and_keeps_the_earlier_ones(run, tmp_path):
    shutil.copytree(FORMAT_1 / "sync-evaluation", "found")
    (tmp_path / "found" / "figure.html").write_text("the first figure")
    first = sc.load("found")
    outcome = run(
        "evaluate", "--model", "model", "--scenes", "1", "--route", "text", "--out", "found"
    )
    earlier = Path("found/earlier/1")
    assert str(earlier) in outcome.stdout
    assert sc.load(earlier).table.equals(first.table)
    assert (earlier / "figure.html").read_text() == "the first figure"
    assert sc.load("found").verdict in outcome.stdout
    assert "even from text" in outcome.stdout
    assert (tmp_path / "found" / "figure.html").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["send", "no sign", "--out", "x"], "NAME=description"),
        (["send", "A=x", "A=y", "--out", "x"], "repeated"),
        (["ask", "packet", "Why?"], "inventory"),
        (["ask", "absent", "Why?"], "absent"),
        (["ask", "packet", "Why?", "--depth", "early"], "number or auto"),
        (["evaluate", "--route", "post"], "'reassigned'"),
    ],
)
def test_bad_arguments_are_explained_before_the_model_is_needed(run, tmp_path, words, cause):
    outcome = run(*words, "--model", str(tmp_path / "no-model"))
    assert outcome.exit_code == 1
    assert cause in outcome.stderr
