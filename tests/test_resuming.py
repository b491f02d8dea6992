"""Given a run folder, an analysis carries on where it stopped, and never reuses the wrong work."""

import shutil
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path

import planted_model
import pytest
import resumed_sweep
import tiny_models
import torch
from pandas.testing import assert_frame_equal
from reference import random_vector
from resumed_sweep import on_prefill, sweep
from test_storage import assert_same

import intent_interp as ii
import sync_comm as sc
from intent_interp.runtime import journal

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def batches_run(model, folder, **changes):
    """How many it took to get the replies of a sweep that was never stopped."""
    expected, prefills = sweep(model, None, **changes).replies, []
    with on_prefill(model, lambda: prefills.append(True)):
        assert_frame_equal(sweep(model, folder, **changes).replies, expected)
    return len(prefills)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_killed_process_loses_only_the_batch_in_hand(model, tmp_path):
    command = [sys.executable, resumed_sweep.__file__, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "stalled\n"
        process.kill()
    assert batches_run(model, tmp_path) == 8 - 3
    assert batches_run(model, tmp_path) == 0


def stop_after(n_batches, model, call):
    batches = count()

    def interrupt():
        if next(batches) == n_batches:
            raise KeyboardInterrupt

    with on_prefill(model, interrupt), pytest.raises(KeyboardInterrupt):
        call()


def counted(model, call):
    prefills = []
    with on_prefill(model, lambda: prefills.append(True)):
        return call(), len(prefills)


def test_ctrl_c_loses_only_the_batch_in_hand(model, tmp_path):
    stop_after(5, model, lambda: sweep(model, tmp_path))
    assert batches_run(model, tmp_path) == 8 - 5


@pytest.mark.parametrize(
    "work",
    [
        lambda model: sweep(model, None).replies["reply"].tolist(),
        lambda model: model.generate(list("abcdefgh"), max_new_tokens=3, batch_size=1),
    ],
)
def test_with_no_folder_a_stopped_call_carries_on_and_a_finished_one_keeps_nothing(model, work):
    expected = work(model)
    stop_after(5, model, lambda: work(model))
    model.generate("Another call.", max_new_tokens=1)
    assert counted(model, lambda: work(model)) == (expected, 8 - 5)
    assert not journal.InMemory._kept


def test_a_scorers_error_near_the_end_of_localize_loses_no_reply(planted):
    calls = []

    def scorer(prompts, replies, last=None):
        calls.append(True)
        if len(calls) == last:
            raise ZeroDivisionError
        return planted_model.says_yes(prompts, replies)

    expected, n_calls = planted_model.localize(planted, scorer=scorer), len(calls)
    with pytest.raises(ZeroDivisionError):
        planted_model.localize(planted, scorer=partial(scorer, last=2 * n_calls))
    found, n_batches = counted(planted, lambda: planted_model.localize(planted, scorer=scorer))
    assert_frame_equal(found.replies, expected.replies)
    assert n_batches == 0


def test_a_stopped_calls_work_does_not_answer_for_an_edited_or_a_hooked_model():
    model = tiny_models.load(tiny_models.network("llama"))
    stop_after(5, model, lambda: sweep(model, None))
    with model.hooked.hooks([("blocks.1.hook_resid_post", lambda states, hook: -states)]):
        assert counted(model, lambda: sweep(model, None))[1] == 8
    next(model.hooked.blocks.parameters()).data.neg_()
    assert counted(model, lambda: sweep(model, None))[1] == 8


def test_the_work_kept_in_memory_is_bounded_and_replies_go_last(model, monkeypatch):
    monkeypatch.setattr(journal, "MAX_KEPT_BYTES", 20_000)
    stop_after(5, model, lambda: sweep(model, None))
    stop_after(9, model, lambda: ii.collect(model, planted_model.stimuli(), batch_size=7))
    assert sum(each.nbytes for each in journal.InMemory._kept.values()) < 20_000 < 63 * 4 * 32 * 4
    assert counted(model, lambda: sweep(model, None))[1] == 8 - 5


@pytest.mark.parametrize(
    ("change", "n_batches"),
    [
        ({"alphas": [4, 8]}, 4),
        ({"layers": 2}, 4),
        ({"positions": "all"}, 4),
        ({"mode": "project_out"}, 4),
        ({"seed": 1}, 8),
        ({"temperature": 0.0}, 8),
        ({"max_new_tokens": 4}, 8),
        ({"chat": False}, 8),
    ],
)
def test_a_changed_setting_is_named_and_only_shared_work_is_reused(
    model, tmp_path, change, n_batches
):
    sweep(model, tmp_path)
    with pytest.warns(UserWarning, match=f"{next(iter(change))} was .* and is"):
        assert batches_run(model, tmp_path, **change) == n_batches


@pytest.mark.parametrize("edit", [lambda row: row[5].add_(1), torch.neg_, lambda row: row.mul_(2)])
def test_a_model_with_one_row_of_weights_changed_reuses_nothing(model, tmp_path, edit):
    sweep(model, tmp_path)
    edited = tiny_models.network("llama")
    with torch.no_grad():
        edit(edited.model.embed_tokens.weight[3])
    assert batches_run(tiny_models.load(tiny_models.network("llama")), tmp_path) == 0
    assert batches_run(tiny_models.load(edited), tmp_path) == 8


def test_a_full_disk_harms_nothing_saved(model, tmp_path, monkeypatch):
    writes = iter(range(9))

    def fill_the_disk(_):
        if next(writes) == 3:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fill_the_disk)
        with pytest.raises(ii.StorageError, match="No space left"):
            sweep(model, tmp_path)
    assert batches_run(model, tmp_path) == 8 - 2


@pytest.mark.parametrize(("pattern", "n_batches"), [("work.*", 1), ("run.json", 0)])
def test_a_damaged_file_is_named_and_the_rest_is_kept(model, tmp_path, pattern, n_batches):
    sweep(model, tmp_path)
    damaged = next(tmp_path.glob(pattern))
    damaged.write_bytes(damaged.read_bytes()[:-3])
    before = contents(tmp_path)
    with pytest.raises(ii.StorageError, match=f"{damaged.name} is damaged"):
        sweep(model, tmp_path)
    assert contents(tmp_path) == before
    damaged.unlink()
    assert batches_run(model, tmp_path) == n_batches


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format_version": 1, "settings": 3}'])
def test_a_run_json_of_the_wrong_shape_gets_a_fix_that_works(model, tmp_path, text):
    sweep(model, tmp_path)
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(ii.StorageError, match=r"run.json is damaged.* delete that file"):
        sweep(model, tmp_path)
    (tmp_path / "run.json").unlink()
    assert batches_run(model, tmp_path) == 0


def test_hooks_are_refused(model, tmp_path):
    doubling = [("blocks.1.hook_resid_post", lambda states, hook: 2 * states)]
    with model.hooked.hooks(doubling), pytest.raises(ii.ModelError, match="run folder"):
        ii.collect(model, planted_model.stimuli(), run_folder=tmp_path)


@pytest.mark.filterwarnings("ignore:The settings differ")
def test_work_done_under_edits_answers_only_under_those(model, tmp_path):
    clean = ii.collect(model, planted_model.stimuli(), run_folder=tmp_path).at(1)
    for seed in 0, 1:
        with ii.steer(model, random_vector(seed=seed), 1, 1):
            found = ii.collect(model, planted_model.stimuli(), run_folder=tmp_path).at(1)
        assert torch.allclose(found, clean + random_vector(seed=seed), atol=1e-3)


def test_a_pytorch_hook_outside_the_blocks_is_refused(model, tmp_path):
    doubling = model.hooked.embed.register_forward_hook(lambda _, __, states: 2 * states)
    with doubling, pytest.raises(ii.ModelError, match="run folder"):
        sweep(model, tmp_path)


def test_repeated_stimuli_resume_to_the_last_bit(model, tmp_path):
    stimuli = ii.Stimuli(["A", "Ab c", "Ab c", "Ab c", "Abc d e f", "Abc d e f"], list("ababab"))
    first, second = (ii.collect(model, stimuli, batch_size=3, run_folder=tmp_path) for _ in "12")
    assert torch.equal(first.values, second.values)


def test_work_that_two_runs_both_saved_is_used_once(model, tmp_path):
    stimuli = planted_model.stimuli(6)
    for size in 3, 5:
        expected = ii.collect(model, stimuli, batch_size=size, run_folder=tmp_path / str(size))
    shutil.copytree(tmp_path / "3", tmp_path / "5", dirs_exist_ok=True)
    with on_prefill(model, pytest.fail):
        found = ii.collect(model, stimuli, run_folder=tmp_path / "5")
    assert torch.allclose(found.values, expected.values, atol=1e-3)


def test_localize_repeats_no_pass_and_no_fit(planted, tmp_path, monkeypatch):
    first = planted_model.localize(planted, run_folder=tmp_path)
    assert_frame_equal(first.table, planted_model.localize(planted).table)
    monkeypatch.setattr("intent_interp.analyses.probing.held_out_predictions", pytest.fail)
    with on_prefill(planted, pytest.fail):
        assert_same(planted_model.localize(planted, run_folder=tmp_path), first)


def test_sync_experiments_repeat_no_work(model, tmp_path, forwarded, monkeypatch):
    for module in "experiments.depth_scan", "receiving.binding":  # The check is always run.
        monkeypatch.setattr(f"sync_comm.{module}.recorded_check", lambda *_: {})
    scenes = sc.load_scenes("development", 1)
    inventory = sc.Inventory([w for words in scenes[0].worlds[0].facts.values() for w in words])
    layout = sc.Layout(filler="_", question="Q{question}", chat=False)
    receiver = sc.Receiver(model, inventory, layout=layout, cache=False)
    sender = sc.Sender(
        tiny_models.load(tiny_models.network("gpt2", max_position_embeddings=999)), inventory
    )
    experiments = [
        lambda **run: sc.evaluate(receiver, scenes, sender=sender, routes="text", **run),
        lambda **run: sc.scan_depths(receiver, scenes, depths=0.2, gammas=1, **run),
        lambda **run: sc.binding_probe(receiver, 0.2, n_pairs=1, **run),
        lambda **run: sc.score_senders(sender, scenes, **run),
    ]
    for number, experiment in enumerate(experiments):
        first = experiment(run_folder=(folder := tmp_path / str(number)))
        saved = contents(folder)
        forwarded.clear()
        assert_same(experiment(run_folder=folder), first)
        assert (forwarded, contents(folder)) == ([], saved)
        assert len(saved) > 1


def test_a_run_folder_of_format_1_is_still_used(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_1 / "run", tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr("intent_interp.analyses.probing.held_out_predictions", pytest.fail)
    stimuli = planted_model.stimuli(6)
    marks = torch.tensor([[[label == "plus"]] for label in stimuli.labels])
    result = ii.probe(ii.Activations(marks, stimuli), run_folder=tmp_path)
    assert result.table["accuracy"].tolist() == [1]
