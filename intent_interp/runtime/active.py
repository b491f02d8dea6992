"""The edits of open `with` blocks. They belong to the TransformerLens object, not to a wrapper.

The runtime adds them to its rows. A call made directly on the object gets them from hooks, which
stand aside while the runtime runs, so either way each edit acts exactly once.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from intent_interp.core import ModelError
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.direct_calls import DirectCalls
from intent_interp.runtime.edits import Edit


@dataclass
class _State:
    blocks: dict[object, Sequence[Edit]] = field(default_factory=dict)
    hooks: ExitStack = field(default_factory=ExitStack)
    runtime_is_running: bool = False

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for block in self.blocks.values() for edit in block)

    def attach(self, backend: Backend) -> None:
        """One set of hooks serves all open blocks, whose projections must know of each other."""
        self.hooks.close()
        if self.edits:
            DirectCalls(backend, self.edits, lambda: self.runtime_is_running).attach(self.hooks)


_states: WeakKeyDictionary[Any, _State] = WeakKeyDictionary()


def _state(backend: Backend) -> _State:
    return _states.setdefault(backend.hooked, _State())


def active_edits(backend: Backend) -> tuple[Edit, ...]:
    """Outermost block first, and with their values as they are now."""
    return tuple(edit.detached() for edit in _state(backend).edits)


def require_clean(backend: Backend, analysis: str) -> None:
    if active_edits(backend):
        raise ModelError(
            f"{analysis} needs an unsteered baseline, but edits are active on this model. "
            "Call it outside the `with steer(...)` or `with intervene(...)` block."
        )


@contextmanager
def activated(backend: Backend, edits: Sequence[Edit]) -> Iterator[None]:
    state, block = _state(backend), object()
    try:
        state.blocks[block] = edits
        state.attach(backend)
        yield
    finally:
        state.blocks.pop(block, None)
        state.attach(backend)


@contextmanager
def own_passes(backend: Backend, memory_budget: int | None) -> Iterator[None]:
    """The setting for the runtime's own forward passes."""
    state = _state(backend)
    before = state.runtime_is_running
    try:
        state.runtime_is_running = True
        with backend.inference(), backend.fast_linears(memory_budget):
            yield
    finally:
        state.runtime_is_running = before
