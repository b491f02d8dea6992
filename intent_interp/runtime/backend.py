"""What the runtime needs from a TransformerLens object, whichever of the two kinds it is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from intent_interp.core import InputError, checks
from intent_interp.runtime import identity
from intent_interp.runtime.bfloat16 import widened_products
from intent_interp.runtime.cpu_matmul import fast_linears
from intent_interp.runtime.devices import require_sound
from intent_interp.runtime.edits import HEAD_SITES, Edit
from intent_interp.runtime.journal import open_journal
from intent_interp.runtime.packing import Packing
from intent_interp.runtime.shadowing import shadowed
from intent_interp.runtime.unembedding import HALF_PRECISION

Hook = Callable[[Tensor], Tensor | None]
# Told of each direct call: its new tokens, its mask if it has one, and the tokens already cached.
CallListener = Callable[[Tensor, Tensor | None, int], None]

# After the rotation, a query has its final shape and no later norm can mix it with other heads'.
_HEAD_HOOKS = {"query": ("attn.hook_rot_q", "attn.hook_q"), "head_output": ("attn.hook_z",)}

# These put PyTorch hooks of their own on a model, and none of them indexes by position.
_LIBRARIES = ("accelerate.", "intent_interp.", "transformer_lens.", "transformers.")


class Backend(ABC):
    """Hook points and sizes are alike in both kinds. Subclasses supply calls and caches."""

    name: str
    model_type: str | None = None
    revision: str | None = None
    # Loads the same model in another process, where it came from a name or a folder.
    load_again: Callable[..., Any] | None = None
    n_ctx: int
    # A sequence longer than this is rotated by other frequencies, at all its positions.
    longest_short_rope: float = math.inf
    stop_tokens: frozenset[int] = frozenset()
    _never_run: frozenset[nn.Module] = frozenset()

    def __init__(self, hooked: Any, network: nn.Module) -> None:
        self.hooked = hooked
        self.n_layers: int = hooked.cfg.n_layers
        self.d_model: int = hooked.cfg.d_model
        self.network = network
        require_sound(self.device)
        self._points: dict[str, Any] = dict(hooked.hook_dict)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def devices(self) -> set[torch.device]:
        return {weights.device for weights in self.network.parameters()}

    @property
    def dtype(self) -> torch.dtype:
        return next(self.network.parameters()).dtype

    def shape(self, site: str) -> tuple[int, ...]:
        """The shape of one token's activation."""
        config = self.hooked.cfg
        return (config.n_heads, config.d_head) if site in HEAD_SITES else (self.d_model,)

    def is_long(self, length: int) -> bool:
        return length > self.longest_short_rope

    def hook_name(self, site: str, layer: int) -> str:
        layer = checks.block(layer, self.n_layers)
        if name := self._find_point(site, layer):
            return name
        raise InputError(f"Layer {layer} of {self.name} has no {site!r} site. Choose another.")

    def layers_with(self, site: str) -> list[int]:
        return [layer for layer in range(self.n_layers) if self._find_point(site, layer)]

    def check(self, edit: Edit) -> None:
        """Refuse an edit that does not fit this model."""
        self.hook_name(edit.site, edit.layer)
        shape = self.shape(edit.site)
        allowed = [shape, shape[-1:], ()]
        if not isinstance(edit.positions, str):
            allowed.append((len(edit.positions), *shape))
        if tuple(edit.values.shape) not in allowed:
            raise InputError(
                f"The vector has shape {tuple(edit.values.shape)}, but {edit.site!r} of "
                f"{self.name} has width {' × '.join(map(str, shape))}."
            )
        if edit.heads is not None and not all(0 <= head < shape[0] for head in edit.heads):
            raise InputError(f"Heads are 0 to {shape[0] - 1}, not {list(edit.heads)}.")

    def fingerprint(self) -> str:
        """The weights are read once in a call that keeps its work, and anew in the next."""
        config = getattr(self.network, "config", self.hooked.cfg).to_dict()
        settings = identity.settings_of(self.network, config)
        journal = open_journal()
        known = journal.fingerprints.setdefault(self.hooked, {}) if journal else {}
        if settings not in known:
            known[settings] = identity.fingerprint(self.network, settings)
        return known[settings]

    def user_hooks(self) -> list[Any]:
        """On any hook point, or, as PyTorch hooks, on any module."""
        handles = (handle for point in self._points.values() for handle in point.fwd_hooks)
        functions = (
            getattr(function, "func", function)
            for module in self._modules()
            for function in (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
        )
        return [handle for handle in handles if not getattr(handle, "is_ours", False)] + [
            function
            for function in functions
            if not str(getattr(function, "__module__", "")).startswith(_LIBRARIES)
        ]

    @contextmanager
    def attached(self, hooks: Iterable[tuple[str, Hook]]) -> Iterator[None]:
        """Add hooks after the user's own, and remove just those, whatever ends the block."""
        with ExitStack() as cleanup:
            for name, function in hooks:
                point = self._points[name]
                # Permanent, or the user's reset_hooks() would silently switch an edit off.
                point.add_hook(lambda value, hook, run=function: run(value), is_permanent=True)
                handle = point.fwd_hooks[-1]
                cleanup.callback(_detach, point, handle)
                handle.is_ours = True
            yield

    @contextmanager
    def running_with(self, hooks: Iterable[tuple[str, Hook]]) -> Iterator[None]:
        """The setting for one batch, in which no further hook will be attached."""
        with self.attached(hooks):
            yield

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients, no dropout and float32 logits. The model is left as it was found."""
        with self._evaluating(), torch.no_grad(), ExitStack() as cleanup:
            if self.dtype in HALF_PRECISION:
                for module, forward in self._float32_unembeddings():
                    cleanup.enter_context(shadowed(module, "forward", forward))
            yield

    def fast_linears(self, memory_budget: int | None) -> AbstractContextManager[None]:
        """Entering it reads all the weights, so it is for whole requests."""
        # A user's hook may change weights in the middle of a pass.
        budget = 0 if self.user_hooks() else memory_budget or math.inf
        widened = dict(self._float32_unembeddings()) if self.dtype in HALF_PRECISION else {}
        return fast_linears(self._modules() - self._never_run, budget, widened)

    @contextmanager
    def differentiating(self) -> Iterator[None]:
        """As `inference`, but with gradients."""
        with self._evaluating(), torch.inference_mode(False), torch.enable_grad():
            yield

    @contextmanager
    def unembedding_only(self, slots: Int[Tensor, " token"]) -> Iterator[None]:
        """Have a forward pass return `(1, token, vocab)` logits for just these flat slots."""

        def select(_: nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return (args[0].flatten(0, 1)[slots.to(args[0].device)][None], *args[1:])

        with self.hooked.unembed.register_forward_pre_hook(select):
            yield

    def tokenwise_parts(self) -> list[list[nn.Module]]:
        """For each block, modules known to treat each token alone. None has an edit inside."""
        return []

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = [module for module in self._modules() if module.training]
        try:
            for module in training:
                module.training = False
            with widened_products(next(self.network.parameters())):
                yield
        finally:
            for module in training:
                module.training = True

    def _find_point(self, site: str, layer: int) -> str | None:
        names = (f"blocks.{layer}.{end}" for end in _HEAD_HOOKS.get(site, (f"hook_{site}",)))
        return next((name for name in names if name in self._points), None)

    def _modules(self) -> set[nn.Module]:
        """Several times as fast as `modules()`, which builds every name."""
        found: set[nn.Module] = set()
        layer = {self.hooked, self.network}
        while layer:
            found |= layer
            layer = {each for parent in layer for each in parent._modules.values()} - found - {None}
        return found

    @abstractmethod
    def _float32_unembeddings(self) -> Iterable[tuple[nn.Module, Hook]]:
        """Each module that turns states into logits, with a forward that does so in float32."""

    @abstractmethod
    def packs_trees(self, length: int) -> bool:
        """Whether rows of up to `length` tokens may share prefixes under a tree-shaped mask."""

    @abstractmethod
    def new_cache(self, packing: Packing, prefix: Any) -> Any:
        """A cache for `prefill` to fill: empty, or a fork of a prefix's cache for each lane."""

    @abstractmethod
    def prefill(
        self, packing: Packing, cache: Any = None, stop_at_layer: int | None = None
    ) -> Float[Tensor, "_ _ _"]:
        """Run a packed batch."""

    @abstractmethod
    def unpack(self, cache: Any, packing: Packing) -> Any:
        """A packed batch's cache, to be read as one left-padded row per path."""

    @abstractmethod
    def step(
        self, tokens: Int[Tensor, "row 1"], mask: Bool[Tensor, "row so_far"], cache: Any
    ) -> Float[Tensor, "row 1 vocab"]:
        """Run one more token of each row. `mask` covers the cached tokens and the new one."""

    @abstractmethod
    def keep_rows(self, cache: Any, rows: Int[Tensor, " row"]) -> None:
        """Leave these rows in the cache, in this order."""

    @abstractmethod
    def readout(self, states: Float[Tensor, "row d_model"]) -> Float[Tensor, "row vocab"]:
        """The logits that these states would give as the last block's output."""

    @abstractmethod
    def listen(self, listener: CallListener, cleanup: ExitStack) -> None:
        """Call `listener` before every forward pass until `cleanup` closes."""


def _detach(point: Any, handle: Any) -> None:
    handle.hook.remove()
    point.fwd_hooks[:] = [other for other in point.fwd_hooks if other is not handle]
