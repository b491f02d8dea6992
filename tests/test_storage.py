import dataclasses
import json
from pathlib import Path

import pandas as pd
import planted_model
import pytest
import torch

import intent_interp as ii

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def assert_same(found, expected):
    assert type(found) is type(expected)
    if dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected)
    elif isinstance(expected, torch.Tensor):
        assert torch.equal(found, expected)
    else:
        assert found == expected


@pytest.fixture(scope="module")
def results(planted, localized):
    stimuli = ii.Stimuli(["NA", "=1+1"], [0, 1], responses=["007", "é\n中"], groups=["a", "b"])
    steering = ii.steer(planted, localized.direction, 2, 0.5)
    return {
        "localization": localized,
        "probe": localized.probe,
        "direction": localized.direction,
        "sweep": localized.search,
        "activations": ii.collect(planted, stimuli),
        "comparison": steering.compare(["<b>+"], max_new_tokens=1),
    }


@pytest.mark.parametrize(
    "kind", ["localization", "probe", "direction", "sweep", "activations", "comparison"]
)
def test_a_result_reopens_whole(results, kind, tmp_path):
    reopened = ii.load(results[kind].save(tmp_path / "saved"))
    assert_same(reopened, results[kind])
    assert reopened._repr_html_() == results[kind]._repr_html_()
    assert {file.suffix for file in (tmp_path / "saved").iterdir()} <= {
        ".json",
        ".parquet",
        ".safetensors",
    }


def test_a_reopened_result_draws_the_same_figure(localized, tmp_path):
    assert ii.load(localized.save(tmp_path)).plot().to_json() == localized.plot().to_json()


def test_results_record_where_they_came_from(localized):
    record = localized.provenance
    assert (record["dtype"], record["seed"], record["scorer"]) == ("float32", 0, "says_yes")
    assert record["versions"]["torch"] == torch.__version__


def test_files_of_format_1_still_open():
    result = ii.load(FORMAT_1 / "localization")
    assert (result.outcome, result.layer, result.lag, result.lag_interval) == (
        "steers",
        2,
        1,
        (1, 1),
    )
    assert result.direction.unit[2, planted_model.USED] == pytest.approx(0.707, abs=0.02)
    assert result.search.best == (2, 0.25)
    assert len(result.plot().data) > 1
    activations = ii.load(FORMAT_1 / "activations")
    assert (activations.stimuli.texts, activations.values.shape) == (["NA", "=1+1"], (2, 4, 32))
    assert ii.load(FORMAT_1 / "comparison").table.values.tolist() == [["<b>+", "N", "Y"]]


def test_saving_again_replaces_a_result_of_the_same_kind_and_nothing_else(results, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    results["sweep"].save(tmp_path)
    changed = dataclasses.replace(results["sweep"], table=results["sweep"].table.head(1))
    changed.save(tmp_path)
    with pytest.raises(ii.StorageError, match="holds a sweep, not a direction"):
        results["direction"].save(tmp_path)
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [
        ".json",
        ".parquet",
        ".parquet",
        ".txt",
    ]
    assert_same(ii.load(tmp_path), changed)


def test_a_failed_save_leaves_the_earlier_result_whole(results, tmp_path, monkeypatch):
    results["sweep"].save(tmp_path)
    writes = iter([None, OSError(28, "No space left on device")])

    def fill_the_disk(_):
        if error := next(writes):
            raise error

    monkeypatch.setattr("os.fsync", fill_the_disk)
    changed = dataclasses.replace(results["sweep"], table=results["sweep"].table.head(1))
    with pytest.raises(ii.StorageError, match="No space left"):
        changed.save(tmp_path)
    assert_same(ii.load(tmp_path), results["sweep"])


def test_someone_elses_result_json_is_not_overwritten(results, tmp_path):
    (tmp_path / "result.json").write_text('{"accuracy": 1}')
    with pytest.raises(ii.StorageError, match="not a file of intent-interp"):
        results["probe"].save(tmp_path)
    assert (tmp_path / "result.json").read_text() == '{"accuracy": 1}'


def test_damage_is_named(results, tmp_path):
    with pytest.raises(ii.StorageError, match="No saved result"):
        ii.load(tmp_path)
    file = next(results["direction"].save(tmp_path).glob("*.safetensors"))
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(ii.StorageError, match="damaged"):
        ii.load(tmp_path)
    file.unlink()
    with pytest.raises(ii.StorageError, match="cannot be read"):
        ii.load(tmp_path)
    (tmp_path / "result.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ii.StorageError, match="Upgrade"):
        ii.load(tmp_path)


def test_token_projections_of_format_1_still_open():
    result = ii.load(FORMAT_1 / "token-projections")
    assert "".join(result.table["token"]) == "<|start|>u:Hi<|end|><|start|>a:"
    assert result.plot().data


def test_controls_of_format_1_still_open():
    audit = ii.load(FORMAT_1 / "audit")
    assert audit.findings["Specificity"].table["separation"][0] == pytest.approx(5.578, abs=1e-3)
    assert (len(audit.findings), len(audit.table)) == (8, 13)
    others = {
        name: ii.load(FORMAT_1 / name)
        for name in ("lag-comparison", "direction-tokens", "model-transfer", "survey")
    }
    assert others["lag-comparison"].table["lag"].tolist() == [1, 1, 0]
    assert others["survey"].results["stimuli"].onset == 1
    for result in (audit, audit.lens, *audit.findings.values(), *others.values()):
        assert result.plot().data
        assert result.verdict
