import dataclasses
import inspect
import json
import multiprocessing
import os
import re
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial, reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import planted_model
import pytest
import torch

import intent_interp as ii
import sync_comm as sc
from intent_interp.core import storage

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
        np.testing.assert_equal(found, expected)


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


def numbered(number):
    """A direction whose every part tells which one it is."""
    raw, scale = torch.full((1, 4), float(number)), torch.tensor([float(number)])
    return ii.Direction(raw, scale, [0], number, "mean", "resid_post", {})


def save_and_load(folder, number):
    for _ in range(15):
        numbered(number).save(folder)
        found = ii.load(folder)
        assert_same(found, numbered(found.toward))


def forked_pool(n_workers):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("Starting interpreters afresh would take too long.")
    return ProcessPoolExecutor(n_workers, multiprocessing.get_context("fork"))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, forked_pool])
def test_saves_and_loads_at_once_always_see_one_whole_result(pool, tmp_path):
    with pool(4) as workers:
        list(workers.map(partial(save_and_load, tmp_path), range(4)))
    listed = json.loads((tmp_path / "result.json").read_text())["files"]
    assert {file.name for file in tmp_path.iterdir()} == {"result.json", *listed}


def test_a_load_that_saves_overtake_gives_the_last_of_them(tmp_path, monkeypatch):
    numbered(1).save(tmp_path)
    later, read = [4, 3, 2], storage.verified

    def overtaken(path, fix):
        if later:
            numbered(later.pop()).save(tmp_path)
        return read(path, fix)

    monkeypatch.setattr(storage, "verified", overtaken)
    assert_same(ii.load(tmp_path), numbered(4))


def test_loading_writes_nothing(tmp_path):
    folder = numbered(1).save(tmp_path / "saved")
    os.utime(folder, (0, 0))
    folder.chmod(0o555)
    assert_same(ii.load(folder), numbered(1))
    assert folder.stat().st_mtime == 0
    folder.chmod(0o755)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


ABSENT = object()


def changed(*keys, to=ABSENT):
    def damage(text):
        manifest = json.loads(text)
        parent = reduce(getitem, keys[:-1], manifest)
        if to is ABSENT:
            del parent[keys[-1]]
        else:
            parent[keys[-1]] = to
        return json.dumps(manifest)

    return damage


FIELDS = ("result", "fields")
DAMAGE = {
    "empty": lambda text: "",
    "truncated": lambda text: text[: len(text) // 2],
    "a list": lambda text: "[]",
    "nested without end": lambda text: "[" * 100_000,
    "version as text": changed("format_version", to="1"),
    "version of 0": changed("format_version", to=0),
    "no files": changed("files"),
    "files null": changed("files", to=None),
    "files nested": changed("files", to=[[]]),
    "the user's file listed": changed("files", 0, to="notes.txt"),
    "no result": changed("result"),
    "result a list": changed("result", to=[]),
    "result a plain value": changed("result", to={"value": 1}),
    "no kind": changed("result", "kind"),
    "kind a list": changed("result", "kind", to=[]),
    "no fields": changed(*FIELDS),
    "field missing": changed(*FIELDS, "alpha"),
    "field unknown": changed(*FIELDS, "beta", to={"value": 1}),
    "field bare": changed(*FIELDS, "alpha", to=0.25),
    "table a number": changed(*FIELDS, "table", to={"value": 1}),
    "file without a hash": changed(*FIELDS, "table", "parquet", to="notes"),
    "inner field missing": changed(*FIELDS, "probe", "fields", "chance"),
    "inner kind unknown": changed(*FIELDS, "probe", "kind", to="prob"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_result_json_is_named_with_a_fix_that_works(damage, tmp_path):
    folder = shutil.copytree(FORMAT_1 / "localization", tmp_path / "saved")
    result, manifest = ii.load(folder), folder / "result.json"
    (folder / "notes.txt").write_text("mine")
    manifest.write_text(DAMAGE[damage](manifest.read_text()))
    before, named = contents(folder), re.escape(str(manifest))
    with pytest.raises(ii.StorageError, match=f"{named}.*Restore it from a copy"):
        ii.load(folder)
    with pytest.raises(ii.StorageError, match=f"{named}.*rename that file"):
        result.save(folder)
    assert contents(folder) == before
    manifest.rename(folder / "damaged.json")
    assert ii.load(result.save(folder)).verdict == result.verdict
    assert contents(folder).keys() >= before.keys()


def test_a_loosely_made_direction_still_reopens(tmp_path, monkeypatch):
    # Only the tests hold a constructor to its annotations.
    monkeypatch.setattr(ii.Direction, "__init__", inspect.unwrap(ii.Direction.__init__))
    direction = numbered(1)
    vars(direction).update(layers=(0,), toward=None, method=None, positions=[-1])
    vars(direction).update(provenance=None, scale=[1.0])
    assert_same(ii.load(direction.save(tmp_path)), direction)


@pytest.mark.parametrize(
    "manifest", sorted(FORMAT_1.glob("*/result.json")), ids=lambda path: path.parent.name
)
def test_every_kind_of_format_1_opens_and_saves_over_itself(manifest, tmp_path):
    folder = shutil.copytree(manifest.parent, tmp_path / "saved")
    result = sc.load(folder)
    assert type(sc.load(result.save(folder))) is type(result)
