"""Control vectors, against gguf's own reader and writer and a plain forward hook."""

import json
import warnings
from dataclasses import replace
from inspect import unwrap
from unittest import mock

import gguf
import numpy as np
import pytest
import torch
from reference import adding, random_vector

import intent_interp as ii
from intent_interp.core.errors import InputError, StorageError
from intent_interp.vectors.control_vectors import export_gguf, import_gguf

PROMPT = "How was your day?"
ONES = np.ones(32, dtype=np.float32)


def write(path, tensors, *, architecture="controlvector", hint="llama", **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_string("controlvector.model_hint", hint)
    writer.add_uint32("controlvector.layer_count", len(tensors))
    for key, values in tensors.items():
        writer.add_tensor(key if isinstance(key, str) else f"direction.{key}", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def tensors_in(path):
    return {tensor.name: tensor.data.tolist() for tensor in gguf.GGUFReader(path).tensors}


def field_in(path, key):
    return gguf.GGUFReader(path).get_field(key).contents()


def vectors_at(*layers):
    return {layer: random_vector(seed=layer).numpy() for layer in layers}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "happy.gguf"


@pytest.fixture
def fitted():
    """At layer N, `.at` is (0.6, 0.8) times 10 (N + 1)."""
    return ii.Direction(
        raw=torch.tensor([[3.0, 4.0]] * 4),
        scale=torch.tensor([10.0, 20.0, 30.0, 40.0]),
        layers=[0, 1, 2, 3],
        toward="happy",
        method="logistic",
        site="resid_post",
        provenance={"n_layers": 4, "model_type": "qwen2"},
        positions="all",
    )


def test_an_import_holds_the_stored_vectors_in_order_of_depth(path):
    stored = {**vectors_at(10, 2, 0), 5: 0 * ONES, 7: 1e-6 * ONES}
    direction = import_gguf(write(path, stored, hint="qwen2.5"))
    assert direction.layers == [0, 2, 5, 7, 10]
    assert (direction.positions, direction.site) == ("all", "resid_post")
    assert direction.provenance["model_type"] == "qwen2.5"
    for layer, vector in stored.items():
        np.testing.assert_allclose(direction.at(layer), vector, rtol=3e-7, atol=0)


def test_layer_count_is_not_taken_for_the_models_depth(path):
    direction = import_gguf(write(path, vectors_at(1, 2, 3)))
    with pytest.raises(InputError, match="not among the layers"):
        direction.at(-1)


def test_an_import_steers_every_position_as_a_plain_hook_does(tiny, path):
    stored = vectors_at(0, 1, 3)
    direction = import_gguf(write(path, stored))
    tokens = tiny.reference.encode(PROMPT)
    changes = [adding(layer, torch.tensor(vector), "all") for layer, vector in stored.items()]
    expected, _ = tiny.reference.run(tokens, changes=changes)
    with ii.steer(tiny.model, direction, direction.layers, 1, positions=direction.positions):
        found = tiny.model.hooked(torch.tensor([tokens]))[0]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_an_import_saves_reopens_and_displays_without_its_folder(tmp_path):
    file = write(tmp_path / "<b>happy.gguf", vectors_at(1, 2))
    direction = ii.load(import_gguf(file).save(tmp_path / "saved"))
    assert direction.positions == "all"
    assert direction.provenance["file"] == file.name
    assert tmp_path.name not in json.dumps(direction.provenance)
    assert "&lt;b&gt;happy" in direction._repr_html_()
    assert export_gguf(direction, tmp_path / "again.gguf").read_bytes() == file.read_bytes()


def test_import_then_export_round_trips_to_the_bit(path, tmp_path):
    extremes = {30: 0 * ONES, 31: -0.0 * ONES, 32: 1e-15 * ONES, 33: 1e-40 * ONES, 34: 1e15 * ONES}
    write(path, vectors_at(*range(1, 30)) | extremes)
    with warnings.catch_warnings(action="error"):
        again = export_gguf(import_gguf(path), tmp_path / "again.gguf")
    assert again.read_bytes() == path.read_bytes()


def test_an_import_that_was_rescaled_exports_its_new_scale(path):
    direction = import_gguf(write(path, {1: ONES}))
    export_gguf(replace(direction, scale=3 * direction.scale), path)
    assert tensors_in(path) == {"direction.1": pytest.approx([3] * 32)}


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({}, "no direction.N tensors"),
        ({1: ONES.astype(np.float16)}, "is F16"),
        ({1: ONES.astype(np.float64)}, "is F64"),
        ({1: ONES, 2: ONES[:8]}, r"widths \[8, 32\]"),
        ({1: ONES.reshape(4, 8)}, "one vector"),
        ({1: ONES, 2: ONES * np.nan}, "'direction.2' is not finite"),
        ({1: ONES * np.inf}, "not finite"),
        ({1: ONES * 1e38}, "huge"),
        ({1: ONES, "bias": ONES}, "'bias' is not named"),
        ({1: ONES, "direction.01": ONES}, "not named"),
        ({-1: ONES}, "not named"),
    ],
)
def test_unusable_tensors_are_refused(path, tensors, message):
    with pytest.raises(StorageError, match=message):
        import_gguf(write(path, tensors))


def test_files_that_cannot_be_read_as_control_vectors_are_refused(path):
    for unreadable in (path, path.parent):
        with pytest.raises(StorageError, match="Cannot read"):
            import_gguf(unreadable)
    path.write_text("<html>Not found</html>")
    with pytest.raises(StorageError, match="not a GGUF file"):
        import_gguf(path)
    with pytest.raises(StorageError, match="big-endian"):
        import_gguf(write(path, {1: ONES}, endianess=gguf.GGUFEndian.BIG))


def test_a_file_cut_at_any_byte_is_refused(path):
    whole = write(path, {1: ONES[:8], 2: ONES[:8]}).read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(StorageError, match="truncated" if length >= 4 else "not a GGUF"):
            import_gguf(path)


def test_a_model_is_refused_without_being_parsed(path):
    write(path, {"token_embd.weight": ONES}, architecture="llama")
    with (
        mock.patch("gguf.GGUFReader", side_effect=AssertionError),
        pytest.raises(StorageError, match="'llama' model"),
    ):
        import_gguf(path)


def test_an_export_holds_alpha_times_the_direction_at_each_named_layer(fitted, tmp_path):
    file = tmp_path / "new folder" / "happy.gguf"
    assert export_gguf(fitted, str(file), layers=[-1, 1, 3], alpha=-0.5) == file
    assert tensors_in(file) == {
        "direction.1": pytest.approx([-6, -8]),
        "direction.3": pytest.approx([-12, -16]),
    }
    assert {tensor.tensor_type.name for tensor in gguf.GGUFReader(file).tensors} == {"F32"}
    assert field_in(file, "general.architecture") == "controlvector"
    assert field_in(file, "controlvector.layer_count") == 2
    assert list(file.parent.iterdir()) == [file]


def test_an_export_added_by_a_plain_hook_equals_steer(tiny, path):
    stimuli = ii.Stimuli(["joy", "glee", "woe", "gloom"], ["happy", "happy", "sad", "sad"])
    direction = ii.fit_direction(ii.collect(tiny.model, stimuli), toward="happy")
    with pytest.warns(UserWarning, match="cannot hold a position scope"):
        export_gguf(direction, path, layers=[1, 3], alpha=0.3)
    changes = [
        adding(int(name.removeprefix("direction.")), torch.tensor(vector), "all")
        for name, vector in tensors_in(path).items()
    ]
    tokens = tiny.reference.encode(PROMPT)
    expected, _ = tiny.reference.run(tokens, changes=changes)
    with ii.steer(tiny.model, direction, [1, 3], 0.3, positions="all"):
        found = tiny.model.hooked(torch.tensor([tokens]))[0]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(found, tiny.reference.run(tokens)[0], atol=0.1)


def test_a_fit_at_one_layer_needs_no_layers(fitted, path):
    single = replace(fitted, raw=fitted.raw[2:3], scale=fitted.scale[2:3], layers=[2])
    assert tensors_in(export_gguf(single, path, alpha=1)) == {
        "direction.2": pytest.approx([18, 24])
    }


def test_the_hint_is_the_one_given_or_the_directions_and_is_never_absent(fitted, path):
    def hint(direction, **options):
        export_gguf(direction, path, layers=1, alpha=1, **options)
        return field_in(path, "controlvector.model_hint")

    assert hint(fitted) == "qwen2"
    assert hint(fitted, model_hint="llama") == "llama"
    assert hint(replace(fitted, provenance={})) == "unknown"
    assert hint(import_gguf(write(path, {1: ONES}, hint=""))) == "unknown"


def test_an_imported_layer_0_is_not_dropped_silently(path):
    direction = import_gguf(write(path, vectors_at(0, 1, 2)))
    with pytest.raises(InputError, match=r"layers=\[1, 2\]"):
        export_gguf(direction, path)
    export_gguf(direction, path, layers=[1, 2])
    assert list(tensors_in(path)) == ["direction.1", "direction.2"]


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, {"layers": None}, "all of them at once"),
        ({}, {"layers": [0, 1]}, "direction.0"),
        ({}, {"layers": -4}, "direction.0"),
        ({}, {"layers": 4}, "out of range"),
        ({}, {"layers": []}, "empty"),
        ({}, {"alpha": None}, "Give alpha"),
        ({}, {"alpha": float("nan")}, "finite number"),
        ({}, {"alpha": 1e38}, "not finite in float32"),
        ({}, {"model_hint": ""}, "empty"),
        ({}, {"model_hint": 3}, "type str"),
        ({"raw": torch.full((4, 2), torch.nan)}, {}, "not finite"),
        ({"site": "resid_pre"}, {}, "resid_post"),
        ({"site": "mlp_out"}, {}, "resid_post"),
    ],
)
def test_a_refused_export_leaves_the_earlier_file(fitted, path, fields, options, message):
    before = write(path, vectors_at(1)).read_bytes()
    # Unwrapped, as users call it: the tests' type checker would refuse a wrong type first.
    with pytest.raises(InputError, match=message):
        unwrap(export_gguf)(replace(fitted, **fields), path, **{"layers": 1, "alpha": 1} | options)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_earlier_file_and_no_other(fitted, path):
    before = write(path, vectors_at(1)).read_bytes()
    with (
        mock.patch("os.fsync", side_effect=OSError(28, "No space left on device")),
        pytest.raises(StorageError, match="No space left"),
    ):
        export_gguf(fitted, path, layers=1, alpha=1)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_an_export_never_replaces_a_model_or_a_folder(fitted, path):
    before = write(path, {"token_embd.weight": ONES}, architecture="llama").read_bytes()
    with pytest.raises(InputError, match="will not be replaced"):
        export_gguf(fitted, path, layers=1, alpha=1)
    with pytest.raises(StorageError, match="Cannot write"):
        export_gguf(fitted, path.parent, layers=1, alpha=1)
    assert path.read_bytes() == before
