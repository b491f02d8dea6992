"""`Cluster`: Ray workers that each hold one model, and carry on when one of them dies."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any
from unittest import mock

import torch

from intent_interp.core import InputError, IntentInterpError, ModelError, checks

MAX_ATTEMPTS = 3
MAX_START_SECONDS = 600


_open_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


class Cluster:
    """Workers on Ray. Give it as `cluster=`, or use it in a `with` block.

    Every call in the block runs its model on the workers, which keep it loaded from one call to the
    next and stop when the block ends.

    Args:
        workers: How many.
        address: A running Ray cluster's, such as "auto" or "ray://host:10001". By default, the one
            this process is connected to, or else a new one that listens on loopback only.
        cpus: Cores for each worker. By default, an equal share of those free.
        gpus: GPUs for each worker. With several, its model is spread over them.

    Example:
        with Cluster(workers=4, address="auto", gpus=1):
            localize(model, stimuli)
    """

    def __init__(
        self, workers: int = 2, *, address: str | None = None, cpus: Any = None, gpus: int = 0
    ) -> None:
        self.workers = checks.integer(workers, "workers", at_least=1)
        self.address = address if address is None else checks.instance(address, str, "address")
        self.cpus = cpus if cpus is None else checks.integer(cpus, "cpus", at_least=1)
        self.gpus = checks.integer(gpus, "gpus", at_least=0)
        self._entries: list[ExitStack] = []
        self._actors: list[Any] = []

    @property
    def placement(self) -> dict[str, str]:
        """Where a worker loads a model, as keywords for `load_model`."""
        if self.gpus > 1:
            return {"device_map": "auto"}
        return {"device": "cuda" if self.gpus else "cpu"}

    def __enter__(self) -> "Cluster":
        with ExitStack() as entry:
            if not self._entries:
                self._start(entry)
            entry.callback(_open_cluster.reset, _open_cluster.set(self))
            self._entries.append(entry.pop_all())
        return self

    def __exit__(self, *_: object) -> None:
        self._entries.pop().close()

    def __repr__(self) -> str:
        return f"Cluster(workers={self.workers}, address={self.address!r}, gpus={self.gpus})"

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Each item's index and result, as they finish. Ray runs a dead worker's item again."""
        shared, unsent = _ray().put(function), list(reversed(range(len(items))))
        # A worker gets an item only once it has answered, so none waits on one that cannot start.
        starting = {actor.pid.remote(): actor for actor in self._actors}
        running: dict[Any, tuple[Any, int]] = {}
        while unsent or running:
            awaited = [actor for actor, _ in running.values()] or self._actors
            call, answer = _first_answer([*running, *starting], awaited)
            if call in starting:
                actor = starting.pop(call)
            else:
                actor, index = running.pop(call)
                yield index, _unwrapped(*answer)
            if unsent:
                index = unsent.pop()
                run = actor.run.options(max_task_retries=MAX_ATTEMPTS - 1)
                running[run.remote(shared, items[index])] = actor, index

    def _start(self, cleanup: ExitStack) -> None:
        ray = _ray()
        if not ray.is_initialized():
            self._connect()
            cleanup.callback(ray.shutdown)
        elif self.address is not None:
            raise InputError("This process is connected to Ray already. Leave address= out.")
        free = ray.available_resources()
        cpus = self.cpus or max(int(free.get("CPU", 0)) // self.workers, 1)
        if self.cpus is None and (nodes := [n for n in ray.nodes() if n["Alive"]]):
            cpus = min(cpus, int(max(n["Resources"].get("CPU", 1) for n in nodes)))
        if self.address is None and self.workers * self.gpus > free.get("GPU", 0):
            raise InputError(
                f"{self.workers} workers need {self.workers * self.gpus} GPUs, and Ray has "
                f"{free.get('GPU', 0):g} free."
            )
        worker = ray.remote(
            num_cpus=cpus,
            num_gpus=self.gpus,
            max_restarts=-1,
            max_task_retries=-1,
            concurrency_groups={"pings": 1},  # a thread that answers during a long item
        )(_Worker)
        self._actors = [worker.remote(cpus) for _ in range(self.workers)]
        for actor in self._actors:
            cleanup.callback(ray.kill, actor)

    def _connect(self) -> None:
        ray, quiet = _ray(), {"log_to_driver": False, "logging_level": "error"}
        if self.address is not None:
            try:
                ray.init(self.address, **quiet)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"Cannot reach Ray at {self.address!r}: {error}") from error
            return
        # Ray's one switch for loopback, without which it takes this machine's network address.
        switch = {ray._private.ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
        with (
            mock.patch.dict(os.environ, switch, RAY_USAGE_STATS_ENABLED="0"),
            mock.patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False),
            # With no dashboard, this server's one job is usage statistics. Even with those off,
            # it asks the clouds' metadata addresses where it is running.
            mock.patch.object(ray._private.node.Node, "start_api_server"),
        ):
            cpus = max(torch.get_num_threads(), self.workers * (self.cpus or 1))
            # Ray describes any TPU that it finds by asking a metadata address too.
            ray.init("local", num_cpus=cpus, resources={"TPU": 0}, include_dashboard=False, **quiet)


def open_cluster() -> Cluster | None:
    return _open_cluster.get()


@contextmanager
def locally() -> Iterator[None]:
    """Keeps the calls inside off any open cluster."""
    token = _open_cluster.set(None)
    try:
        yield
    finally:
        _open_cluster.reset(token)


def on_cluster(given: object) -> AbstractContextManager[object]:
    """From a `cluster=`: a `Cluster`, a number of workers, an address, `True`, or nothing."""
    match given:
        case None | False:
            return nullcontext()
        case Cluster():
            return given
        case True:
            return Cluster()
        case str(address):
            return Cluster(address=address)
    return Cluster(checks.integer(given, "A cluster= that is a number of workers"))


class _Worker:
    def __init__(self, n_threads: int) -> None:
        torch.set_num_threads(n_threads)

    def pid(self) -> int:
        return os.getpid()

    def run(self, function: Callable[[Any], Any], item: Any) -> tuple[Any, list[Any]]:
        """Our errors and any warnings travel as values, to reach the user as they would locally."""
        with warnings.catch_warnings(record=True) as caught:
            try:
                outcome = function(item)
            except IntentInterpError as error:
                outcome = error
        return outcome, [each.message for each in caught]


def _first_answer(calls: list[Any], awaited: list[Any]) -> tuple[Any, Any]:
    """The first call to finish, and its value. Waits for as long as an `awaited` worker is up."""
    ray, patience = _ray(), MAX_START_SECONDS / 2
    # Ray itself would wait for ever on a worker that it has nowhere to start or restart.
    while not (done := ray.wait(calls, timeout=patience)[0]):
        pings = [actor.pid.options(concurrency_group="pings").remote() for actor in awaited]
        if not ray.wait(pings, timeout=patience)[0]:
            raise ModelError(f"No worker answered in {MAX_START_SECONDS} s. See `ray status`.")
    try:
        return done[0], ray.get(done[0])
    except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
        raise ModelError(
            f"A worker could not start, or died {MAX_ATTEMPTS} times at the same work. Check that "
            f"each has intent-interp installed, and memory for the model. ({error})"
        ) from error


def _unwrapped(outcome: Any, caught: list[Any]) -> Any:
    for warning in caught:
        warnings.warn(warning, stacklevel=2)
    if isinstance(outcome, IntentInterpError):
        raise outcome
    return outcome


def _ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise InputError("cluster= needs Ray: pip install 'intent-interp[cluster]'.") from error
    return ray
