"""The edits of open `with` blocks. They belong to the TransformerLens object, not to a wrapper.

The runtime adds them to its rows. A call made directly on the object gets them from hooks, which
stand aside while the runtime runs, so either way each edit acts exactly once.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from einops import rearrange
from jaxtyping import Bool, Float, Shaped
from torch import Tensor

from intent_interp.errors import ModelError
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.edit_plan import EditPlan
from intent_interp.runtime.edits import Edit, Row
from intent_interp.runtime.packing import PADDING


@dataclass
class _State:
    blocks: list["_Block"] = field(default_factory=list)
    runtime_is_running: bool = False


_states: WeakKeyDictionary[Any, _State] = WeakKeyDictionary()


def _state(backend: Backend) -> _State:
    return _states.setdefault(backend.hooked, _State())


def active_edits(backend: Backend) -> tuple[Edit, ...]:
    """Outermost block first."""
    return tuple(edit for block in _state(backend).blocks for edit in block.edits)


def require_clean(backend: Backend, analysis: str) -> None:
    if active_edits(backend):
        raise ModelError(
            f"{analysis} needs an unsteered baseline, but edits are active on this model. "
            "Call it outside the `with steer(...)` or `with intervene(...)` block."
        )


@contextmanager
def activated(backend: Backend, edits: Sequence[Edit]) -> Iterator[None]:
    block, blocks = _Block(backend, edits), _state(backend).blocks
    points = dict.fromkeys(backend.hook_name(edit.site, edit.layer) for edit in edits)
    with ExitStack() as cleanup:
        blocks.append(block)
        cleanup.callback(blocks.remove, block)
        backend.listen(block.prepare, cleanup)
        cleanup.enter_context(backend.attached((p, partial(block.apply, p)) for p in points))
        yield


@contextmanager
def running(backend: Backend) -> Iterator[None]:
    """The setting for the runtime's own forward passes."""
    state = _state(backend)
    before = state.runtime_is_running
    try:
        state.runtime_is_running = True
        with backend.inference():
            yield
    finally:
        state.runtime_is_running = before


class _Block:
    """Applies one block's edits to direct calls.

    A call with nothing cached is a prompt; one that continues a cache is part of the reply.
    """

    def __init__(self, backend: Backend, edits: Sequence[Edit]) -> None:
        self.edits = tuple(edits)
        self._backend = backend
        self._plan: EditPlan | None = None

    def prepare(
        self,
        inputs: Shaped[Tensor, "row new *width"],
        mask: Shaped[Tensor, "..."] | None,
        n_cached: int,
    ) -> None:
        if _state(self._backend).runtime_is_running:
            return
        real = self._real_tokens(inputs, mask, n_cached).to(self._backend.device)
        prompt_lengths = (real[:, :n_cached] if n_cached else real).sum(dim=1).tolist()
        # The last cached token was edited by the call that cached it, and is not run again.
        rows = [Row(prompt=(0,) * length, edits=self.edits) for length in prompt_lengths]
        positions = torch.where(real, real.cumsum(dim=1) - 1, PADDING)[:, n_cached:]
        self._plan = EditPlan(self._backend, rows, real.shape[1])
        self._plan.aim(rearrange(torch.arange(len(rows)).to(positions), "row -> row 1"), positions)

    def apply(
        self, point: str, activation: Float[Tensor, "row new *width"]
    ) -> Float[Tensor, "row new *width"] | None:
        if _state(self._backend).runtime_is_running:
            return None
        if self._plan is None:
            raise ModelError("Inside a steering block, call the whole model, not one of its parts.")
        for name, edit in self._plan.hooks:
            if name == point:
                activation = edit(activation)  # type: ignore[assignment]
        return activation

    def _real_tokens(
        self,
        inputs: Shaped[Tensor, "row new *width"],
        mask: Shaped[Tensor, "..."] | None,
        n_cached: int,
    ) -> Bool[Tensor, "row so_far"]:
        shape = (len(inputs), n_cached + inputs.shape[1])
        if mask is not None:
            if mask.ndim != 2 or mask.shape[1] != shape[1]:
                raise ModelError(
                    "Inside a steering block, attention_mask must be (row, cached + new tokens), "
                    f"here {shape}, not {tuple(mask.shape)}."
                )
            return mask.bool().expand(shape)
        pad = getattr(self._backend.hooked.tokenizer, "pad_token_id", None)
        if pad is not None and inputs.ndim == 2 and n_cached == 0:
            # TransformerLens right-pads a list of strings without a mask. Its longest has no pad.
            real = (inputs != pad).flip(1).cumsum(dim=1).flip(1) > 0
            if real[:, -1].any():
                return real
        return torch.ones(shape, dtype=torch.bool)
