"""Interventions as data: what to change, where, and in which token sequence."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import takewhile
from typing import Any

import torch
from jaxtyping import Float, Shaped
from torch import Tensor

from intent_interp.core import InputError, checks

STREAM_SITES = ("resid_pre", "resid_mid", "resid_post", "attn_out", "mlp_out")
HEAD_SITES = ("query", "head_output")
# Those that change only the component along their vector.
PROJECTIONS = ("project_out", "clamp", "cap")
OPERATIONS = ("add", "set", *PROJECTIONS)
SCOPES = ("reply", "prompt", "all")


@dataclass(frozen=True, eq=False)
class Edit:
    """One change to one hook point's activation.

    Args:
        layer: The block. A negative number counts from the end.
        values: A vector as wide as the site, or a number. With token indices as `positions`, a
            leading axis may give one vector for each. It is copied, unless it requires a gradient:
            then each call uses it as it is by then, and direct calls give it its gradient.
        operation: "add" adds `strength * values`. "set" moves the activation `strength` of the
            way to `values`. "project_out" removes `strength` of its component along `values`.
            "clamp" replaces that component with `strength * values`, and "cap" does so only where
            it is larger.
        strength: See `operation`.
        positions: "reply" (the last prompt token and all that follow), "prompt", "all", or
            indices into the prompt's tokens, negative ones counting from its end.
        site: "resid_pre", "resid_mid", "resid_post", "attn_out" or "mlp_out", each `d_model`
            wide; or "query" or "head_output", each `(n_heads, d_head)`.
        heads: At a head site, the heads to edit. The default is all of them.

    Example:
        Edit(12, 0.0, operation="set", site="head_output", heads=[3], positions="all")
    """

    layer: int
    values: Any
    _: KW_ONLY
    operation: str = "add"
    strength: float = 1.0
    positions: str | Sequence[int] = "reply"
    site: str = "resid_post"
    heads: Sequence[int] | None = None
    _tracked: Tensor | None = field(default=None, init=False, repr=False)
    _sources: tuple[tuple[Tensor, int], ...] = field(default=(), init=False, repr=False)

    def __post_init__(self) -> None:
        checks.choice(self.operation, "operation", OPERATIONS)
        checks.choice(self.site, "site", STREAM_SITES + HEAD_SITES)
        if getattr(self.values, "requires_grad", False):
            object.__setattr__(self, "_tracked", self.values)
            object.__setattr__(self, "_sources", _sources_of(self.values))
        values = finite_tensor(self.values, "The vector")
        plain = {
            "layer": checks.integer(self.layer, "A layer"),
            "values": as_vector(values) if self.site in STREAM_SITES else values,
            "strength": checks.number(self.strength, "strength"),
            "positions": (
                checks.choice(self.positions, "positions", SCOPES)
                if isinstance(self.positions, str)
                else _indices(self.positions, "positions")
            ),
            "heads": None if self.heads is None else _indices(self.heads, "heads"),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        if self.heads is not None and self.site not in HEAD_SITES:
            raise InputError(f"heads= needs site='query' or 'head_output', not {self.site!r}.")
        if self.operation in PROJECTIONS and not self.values.norm(dim=-1).all():
            raise InputError("A zero vector has no direction to project out, clamp or cap.")

    def tracked_values(self) -> Float[Tensor, "..."]:
        """`values`, as part of the user's graph if they require a gradient."""
        if self._tracked is None:
            return self.values
        if torch.is_grad_enabled() and any(leaf._version != seen for leaf, seen in self._sources):
            raise InputError(
                "This vector was computed from a tensor that has changed since. Compute it again "
                "and make a new `steer` block at each step, or pass it detached."
            )
        return self._tracked.to("cpu", torch.float32).reshape(self.values.shape)

    def detached(self) -> "Edit":
        return self if self._tracked is None else replace(self, values=self._tracked.detach())

    def of_head(self, head: int) -> "Edit":
        """The same on one head alone, with no copy of the values."""
        vars(own := copy(self))["heads"] = (head,)
        return own

    def first_block(self, n_layers: int) -> int:
        """The first in which it can change what a weight is multiplied by."""
        return self.layer % n_layers + (self.site in ("mlp_out", "resid_post"))

    def targets(self, prompt_length: int, length: int) -> Sequence[int]:
        """The positions edited in a sequence of `length` tokens that opens with the prompt."""
        if isinstance(self.positions, str):
            start = max(prompt_length - 1, 0) if self.positions == "reply" else 0
            stop = min(prompt_length, length) if self.positions == "prompt" else length
            return range(start, stop)
        if not all(-prompt_length <= index < prompt_length for index in self.positions):
            raise InputError(
                f"Positions {list(self.positions)} do not fit a prompt of {prompt_length} tokens."
            )
        targets = [index % prompt_length for index in self.positions]
        if len(set(targets)) < len(targets):
            raise InputError(f"Positions {list(self.positions)} name one token twice.")
        return targets

    def describe(self) -> dict[str, Any]:
        """The edit for a result's provenance, with its vector reduced to a norm."""
        fields = {name: value for name, value in vars(self).items() if name[0] != "_"}
        del fields["values"]
        return {**fields, "norm": float(self.values.norm())}


@dataclass(frozen=True)
class Row:
    """One unit of work: a prompt's tokens, any given reply's tokens, and the edits to run under.

    Attributes:
        name: What an error calls it.
        thought: "open" or "closed", if the assistant's turn has the marks of a thought.
        group: Its group of near copies, by which a condition may give it edits of its own.
    """

    prompt: tuple[int, ...]
    reply: tuple[int, ...] = ()
    edits: tuple[Edit, ...] = ()
    name: str = field(default="The prompt", compare=False)
    thought: str | None = None
    group: int = field(default=0, compare=False)

    @property
    def tokens(self) -> tuple[int, ...]:
        return self.prompt + self.reply


def shared_opening(sequences: Iterable[Sequence[int]]) -> tuple[int, ...]:
    """The tokens that all of them begin with."""
    columns = zip(*sequences, strict=False)
    return tuple(each[0] for each in takewhile(lambda each: len(set(each)) == 1, columns))


def finite_tensor(values: Any, name: str) -> Float[Tensor, "..."]:
    """A float32 copy on the CPU, so that later changes to `values` cannot reach it."""
    try:
        tensor = torch.as_tensor(values).detach().to("cpu", torch.float32, copy=True)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} must be a tensor or array of numbers, not {type(values).__name__}: {error}"
        ) from error
    if not tensor.isfinite().all():
        raise InputError(f"{name} holds NaN or infinity.")
    return tensor


def as_vector(values: Float[Tensor, "..."]) -> Float[Tensor, "..."]:
    """A row or a column as a plain vector, and anything else as it is."""
    return values.squeeze() if values.squeeze().ndim == 1 else values


def _sources_of(tensor: Shaped[Tensor, "..."]) -> tuple[tuple[Tensor, int], ...]:
    """The trainable tensors that it was computed from, each with its count of changes so far."""
    found, nodes = set(), [(tensor if tensor._base is None else tensor._base).grad_fn]
    while nodes:
        if (node := nodes.pop()) is not None and node not in found:
            found.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    return tuple((n.variable, n.variable._version) for n in found if hasattr(n, "variable"))


def _indices(values: object, name: str) -> tuple[int, ...]:
    return tuple(checks.integer(value, f"Each of {name}") for value in checks.listed(values, name))
