"""On a real Ray instance with two workers, started here on loopback."""

import os
import signal
import subprocess
import sys
import time
import warnings
from ipaddress import ip_address

import planted_model
import psutil
import pytest
import ray
import tiny_models
import torch
from pandas.testing import assert_frame_equal
from torch.testing import assert_close

import intent_interp as ii
import sync_comm as sc
from intent_interp.runtime.cluster import locally

PROMPTS = [f"Prompt {n}" for n in range(6)]
VECTOR = torch.linspace(-1, 1, 32)
GRID = {"layers": [1, 2], "alphas": [-3, 3], "max_new_tokens": 4, "temperature": 0.7}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    random = tiny_models.network("llama", max_position_embeddings=512)
    networks = {"random": random, "planted": planted_model.network()}
    for name, network in networks.items():
        network.save_pretrained(root / name)
        tiny_models.tokenizer().save_pretrained(root / name)
    return {name: root / name for name in networks}


@pytest.fixture(scope="module")
def saved(folders):
    return ii.load_model(folders["random"])


@pytest.fixture(scope="module")
def cluster():
    """Running, but taking only the calls that name it."""
    with ii.Cluster(workers=2) as started, locally():
        yield started
    assert not ray.is_initialized()


def pids(cluster):
    return ray.get([actor.pid.remote() for actor in cluster._actors])


def test_a_local_instance_listens_on_loopback_alone(cluster):
    assert len(set(pids(cluster))) == 2
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections("tcp")]
    hosts = {ip_address(each.laddr.ip) for each in sockets if each.status == psutil.CONN_LISTEN}
    assert hosts
    assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts), hosts


def test_a_local_instance_tries_to_reach_no_other_host_even_beside_a_tpu(sealed):
    code = """if True:
        import psutil, ray, intent_interp as ii
        tpu = ray._private.accelerators.TPUAcceleratorManager
        tpu.get_current_node_num_accelerators = staticmethod(lambda: 4)
        with ii.Cluster(workers=1) as cluster:
            assert list(cluster._map(abs, [-3])) == [(0, 3)]
            print(*(each.pid for each in psutil.Process().children(recursive=True)))
    """
    started = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sum((sealed / f"sealed.{pid}").exists() for pid in started) >= 3
    assert [file.read_text() for file in sealed.glob("stopped")] == []


def test_results_equal_the_local_ones_and_nothing_runs_here(cluster, saved):
    stimuli = planted_model.stimuli(3)

    def results():
        with ii.steer(saved, VECTOR, 1, 2, positions="all"):
            steered = ii.collect(saved, stimuli).values
        margins = ii.logprob_margin(saved, PROMPTS, ["ab", "ac"], "d")
        return ii.sweep(saved, PROMPTS, VECTOR, **GRID).replies, steered, margins

    local, passes = results(), []
    with cluster, tiny_models.watching(saved, passes.append):
        remote = results()
    assert_frame_equal(remote[0], local[0])
    assert_close(remote[1:], local[1:], rtol=1e-4, atol=1e-3)
    assert passes == []


def test_sync_runs_there_too(cluster, saved):
    scenes, layout = sc.load_scenes(n=2), sc.Layout(instruction="Read.\n", chat=False)
    receiver = sc.Receiver(saved, sc.Inventory(["red", "sour"]), layout=layout, depth=0.3)
    local = sc.evaluate(receiver, scenes, routes="write")
    remote = sc.evaluate(receiver, scenes, routes="write", cluster=cluster)
    assert_frame_equal(remote.answers, local.answers)


def test_a_worker_killed_mid_run_changes_nothing(cluster, saved, monkeypatch, tmp_path):
    before, wait = pids(cluster), ray.wait
    killed = []

    def wait_and_kill(references, **options):
        """Stops a worker before it is given a shard, and kills it once it has been."""
        done, rest = wait(references, **options)
        if len(killed) < 2 and isinstance(answer := ray.get(done[0]), int):
            killed.append(killed[0] if killed else answer)
            os.kill(killed[0], signal.SIGKILL if killed[1:] else signal.SIGSTOP)
        return done, rest

    monkeypatch.setattr(ray, "wait", wait_and_kill)
    remote = ii.sweep(saved, PROMPTS, VECTOR, **GRID, cluster=cluster, run_folder=tmp_path)
    monkeypatch.undo()
    assert_frame_equal(remote.replies, ii.sweep(saved, PROMPTS, VECTOR, **GRID).replies)
    assert set(before) - set(pids(cluster)) == set(killed)
    assert (len(killed), len(set(pids(cluster)))) == (2, 2)
    with tiny_models.watching(saved, lambda _: pytest.fail("The run folder lacks some work.")):
        ii.sweep(saved, PROMPTS, VECTOR, **GRID, run_folder=tmp_path)


def test_three_deaths_on_one_shard_stop_the_call_and_not_the_cluster(cluster, tmp_path):
    def dies(item):
        (tmp_path / str(os.getpid())).touch()
        signal.raise_signal(signal.SIGKILL)

    with pytest.raises(ii.ModelError, match="died 3 times"):
        list(cluster._map(dies, ["a"]))
    assert len(list(tmp_path.iterdir())) == 3
    assert len(set(pids(cluster))) == 2


def test_workers_that_cannot_start_stop_the_call(cluster, monkeypatch):
    monkeypatch.setattr("intent_interp.runtime.cluster.MAX_START_SECONDS", 2)
    with ii.Cluster(1, cpus=999) as crowded, pytest.raises(ii.ModelError, match="No worker"):
        list(crowded._map(abs, [-3]))


def test_a_slow_worker_is_waited_for_and_a_silent_one_is_not(cluster, monkeypatch):
    workers = pids(cluster)
    monkeypatch.setattr("intent_interp.runtime.cluster.MAX_START_SECONDS", 3)
    assert list(cluster._map(time.sleep, [4])) == [(0, None)]
    try:
        with pytest.raises(ii.ModelError, match="No worker"):
            list(cluster._map(signal.raise_signal, [signal.SIGSTOP]))
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGCONT)


def test_errors_and_warnings_arrive_as_they_would_locally(cluster):
    def complains(item):
        warnings.warn("Careful.", UserWarning, stacklevel=1)
        raise ii.InputError("Wrong.")

    with pytest.warns(UserWarning, match="Careful"), pytest.raises(ii.InputError) as raised:
        list(cluster._map(complains, range(4)))
    assert (raised.type, str(raised.value)) == (ii.InputError, "Wrong.")
    assert dict(cluster._map(abs, [-1, -2, -3])) == {0: 1, 1: 2, 2: 3}


def test_ctrl_c_leaves_the_same_workers_ready(cluster, request):
    # A job in a shell's background ignores the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    before, caller = pids(cluster), os.getpid()

    def interrupts(item):
        if item == 0:
            os.kill(caller, signal.SIGINT)
        time.sleep(2)

    with pytest.raises(KeyboardInterrupt):
        list(cluster._map(interrupts, range(100)))
    assert dict(cluster._map(abs, [-1, -2, -3])) == {0: 1, 1: 2, 2: 3}
    assert pids(cluster) == before


def test_models_are_sharded_and_never_loaded_here(cluster, folders, monkeypatch):
    def says_yes(prompts, replies):
        return [float(reply == "Y") for reply in replies]

    models, stimuli = list(folders.values()), planted_model.stimuli()
    options = planted_model.TASK | {"scorer": says_yes, "layers": [1, 2], "alphas": 0.5}
    local = ii.compare_models(models, stimuli, **options)
    monkeypatch.setattr(ii.runtime.loading, "_boot", None)
    remote = ii.compare_models(models, stimuli, **options, cluster=cluster)
    assert_frame_equal(remote.table, local.table)
    assert remote.results["planted"].outcome == "steers"


def test_a_model_that_workers_cannot_copy_is_refused(cluster, folders, model):
    stimuli = planted_model.stimuli(3)
    with pytest.raises(ii.ModelError, match="name or folder"):
        ii.collect(model, stimuli, cluster=cluster)
    edited = ii.load_model(folders["random"])
    with torch.no_grad():
        next(edited.hooked.parameters()).add_(1)
    with pytest.raises(ii.ModelError, match="differ from those here"):
        ii.collect(edited, stimuli, cluster=cluster)
    edited.hooked.add_hook("blocks.0.hook_resid_post", lambda value, hook: value)
    with pytest.raises(ii.ModelError, match="hooks cannot follow"):
        ii.collect(edited, stimuli, cluster=cluster)


@pytest.mark.parametrize(
    ("given", "cause"),
    [(0, "at least 1"), (1.5, "whole number"), (ii.Cluster(gpus=999), "need 1998 GPUs")],
)
def test_an_impossible_cluster_is_refused(cluster, saved, given, cause):
    with pytest.raises(ii.InputError, match=cause):
        ii.collect(saved, planted_model.stimuli(3), cluster=given)


def test_a_device_map_places_the_model_and_offloading_is_refused(folders, saved):
    mapped = ii.load_model(folders["random"], device_map={"": "cpu"})
    assert mapped.generate(PROMPTS, max_new_tokens=3) == saved.generate(PROMPTS, max_new_tokens=3)
    with pytest.raises(ii.ModelError, match="offload"):
        ii.load_model(folders["random"], device_map={"model": "cpu", "lm_head": "disk"})
    with pytest.raises(ii.InputError, match="in place of device="):
        ii.load_model(folders["random"], device_map="auto", device="cpu")
