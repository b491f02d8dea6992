"""`Cluster`: Ray workers that each hold one model, and carry on when one of them dies."""

import os
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from unittest import mock

import torch

from intent_interp import checks
from intent_interp.errors import InputError, IntentInterpError, ModelError

MAX_ATTEMPTS = 3
MAX_START_SECONDS = 600

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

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
        """Each item's index and result, as they finish. A dead worker's item is run again."""
        ray, waiting, attempts = _ray(), deque(range(len(items))), Counter[int]()
        shared = ray.put(function)
        # A worker gets an item only once it has answered, so none waits on one that cannot start.
        busy: dict[Any, Any] = {actor.pid.remote(): (actor, None) for actor in self._actors}
        idle: list[Any] = []
        while waiting or any(index is not None for _, index in busy.values()):
            while waiting and idle:
                actor, index = idle.pop(), waiting.popleft()
                busy[actor.run.remote(shared, items[index])] = actor, index
            is_working = any(index is not None for _, index in busy.values())
            done, _ = ray.wait(list(busy), timeout=None if is_working else MAX_START_SECONDS)
            if not done:
                raise ModelError(f"No worker answered in {MAX_START_SECONDS} s. See `ray status`.")
            actor, index = busy.pop(done[0])
            try:
                outcome = ray.get(done[0])
            except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
                attempts[index] += 1
                if attempts[index] >= MAX_ATTEMPTS * (self.workers if index is None else 1):
                    raise ModelError(
                        f"Workers died {attempts[index]} times at the same work. Check that each "
                        f"has intent-interp installed, and memory for the model. ({error})"
                    ) from error
                self._actors.remove(actor)
                ray.kill(actor)
                busy[self._hire().pid.remote()] = self._actors[-1], None
                waiting.extendleft([] if index is None else [index])
                continue
            idle.append(actor)
            if index is not None:
                yield index, _unwrapped(*outcome)

    def _start(self, cleanup: ExitStack) -> None:
        ray = _ray()
        if not ray.is_initialized():
            self._connect()
            cleanup.callback(ray.shutdown)
        elif self.address is not None:
            raise InputError("This process is connected to Ray already. Leave address= out.")
        free = ray.available_resources()
        self._cpus = self.cpus or max(int(free.get("CPU", 0)) // self.workers, 1)
        if self.cpus is None and (nodes := [n for n in ray.nodes() if n["Alive"]]):
            self._cpus = min(self._cpus, int(max(n["Resources"].get("CPU", 1) for n in nodes)))
        if self.address is None and self.workers * self.gpus > free.get("GPU", 0):
            raise InputError(
                f"{self.workers} workers need {self.workers * self.gpus} GPUs, and Ray has "
                f"{free.get('GPU', 0):g} free."
            )
        cleanup.callback(self._dismiss)
        for _ in range(self.workers):
            self._hire()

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

    def _hire(self) -> Any:
        worker = _ray().remote(num_cpus=self._cpus, num_gpus=self.gpus)(_Worker)
        self._actors.append(worker.remote(self._cpus))
        return self._actors[-1]

    def _dismiss(self) -> None:
        while self._actors:
            _ray().kill(self._actors.pop())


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


def takes_cluster(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs a call inside its `cluster=`: a `Cluster`, a number of workers, an address or `True`."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        match kwargs.pop("cluster", None):
            case None | False:
                return function(*args, **kwargs)
            case Cluster() as cluster:
                pass
            case True:
                cluster = Cluster()
            case str(address):
                cluster = Cluster(address=address)
            case number:
                cluster = Cluster(checks.integer(number, "A cluster= that is a number of workers"))
        with cluster:
            return function(*args, **kwargs)

    return call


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
