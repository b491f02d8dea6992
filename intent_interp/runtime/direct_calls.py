"""Applies edits to the calls that a user makes on the TransformerLens object itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from inspect import isgeneratorfunction
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Bool, Shaped
from torch import Tensor

from intent_interp.core import ModelError
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.edit_plan import Activation, EditPlan
from intent_interp.runtime.edits import Edit, Row
from intent_interp.runtime.packing import PADDING
from intent_interp.runtime.shadowing import shadowed

_PROMPT_KEYWORDS = ("inputs_embeds", "input_ids", "inputs", "input")


class DirectCalls:
    """A call with nothing cached is a prompt, and one that continues a cache is part of the reply.

    Within a `generate`, the prompt is what that was given, however it feeds the model.
    """

    def __init__(
        self, backend: Backend, edits: Sequence[Edit], stands_aside: Callable[[], bool]
    ) -> None:
        self._backend, self._edits, self._stands_aside = backend, tuple(edits), stands_aside
        self._plan: EditPlan | None = None
        self._is_generating = False
        self._prompt_width: int | None = None

    def attach(self, cleanup: ExitStack) -> None:
        backend = self._backend
        points = dict.fromkeys(backend.hook_name(edit.site, edit.layer) for edit in self._edits)
        backend.listen(self._prepare, cleanup)
        cleanup.enter_context(backend.attached((p, partial(self._apply, p)) for p in points))
        for owner in {backend.hooked, backend.network}:
            for name in ("generate", "generate_stream"):
                if hasattr(type(owner), name):
                    cleanup.enter_context(shadowed(owner, name, self._noting(getattr(owner, name))))

    def _noting(self, generate: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._generating(*args[:1], *map(kwargs.get, _PROMPT_KEYWORDS)):
                return generate(*args, **kwargs)

        def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
            steps, prompt = generate(*args, **kwargs), None
            # The user's own calls between two steps are no part of the generation.
            while True:
                with self._generating(width=prompt):
                    step, prompt = next(steps, None), self._prompt_width
                if step is None:
                    return
                yield step

        return wraps(generate)(stream if isgeneratorfunction(generate) else call)

    @contextmanager
    def _generating(self, *inputs: Any, width: int | None = None) -> Iterator[None]:
        """A prompt given as text has its width taken from the first forward pass."""
        widths = (each.shape[1] for each in inputs if isinstance(each, Tensor) and each.ndim > 1)
        before = self._is_generating, self._prompt_width
        try:
            self._is_generating, self._prompt_width = True, next(widths, width)
            yield
        finally:
            self._is_generating, self._prompt_width = before

    def _prepare(
        self,
        inputs: Shaped[Tensor, "row new *width"],
        mask: Shaped[Tensor, "..."] | None,
        n_cached: int,
    ) -> None:
        if self._stands_aside():
            return
        real = self._real_tokens(inputs, mask, n_cached).to(self._backend.device)
        so_far = real.shape[1]
        if self._is_generating:
            width = self._prompt_width = self._prompt_width or so_far
        else:
            # The last cached token was edited by the call that cached it, and is not run again.
            width = n_cached or so_far
        # A prompt that comes in chunks has yet to end.
        prompt_lengths = (real[:, :width].sum(dim=1) + max(width - so_far, 0)).tolist()
        rows = [Row(prompt=(0,) * length, edits=self._edits) for length in prompt_lengths]
        positions = torch.where(real, real.cumsum(dim=1) - 1, PADDING)[:, n_cached:]
        self._plan = EditPlan(self._backend, rows, max(width, so_far))
        self._plan.aim(rearrange(torch.arange(len(rows)).to(positions), "row -> row 1"), positions)

    def _apply(self, point: str, activation: Activation) -> Activation | None:
        if self._stands_aside():
            return None
        if self._plan is None:
            raise ModelError("Inside a steering block, call the whole model, not one of its parts.")
        return self._plan.apply(point, activation)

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
        if pad is not None and inputs.ndim == 2 and n_cached == 0 and not self._is_generating:
            # TransformerLens right-pads a list of strings without a mask. Its longest has no pad.
            real = (inputs != pad).flip(1).cumsum(dim=1).flip(1) > 0
            if real[:, -1].any():
                return real
        return torch.ones(shape, dtype=torch.bool)
