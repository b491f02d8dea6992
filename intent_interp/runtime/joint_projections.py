"""Keeps the adapters on joint projections, such as GPT-2's `c_attn` and Phi-3's `gate_up_proj`.

The bridge splits those by their base weights. Here each share is cut from the adapted projection's
output instead, so it follows whatever is done to the adapter later.
"""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from intent_interp.core import ModelError
from intent_interp.runtime.adapters import adapter_layers

# The function with which a part of the bridge splits its projection, and the shares that it makes.
_SPLITS = {"split_qkv_matrix": ("q", "k", "v"), "split_gate_up_matrix": ("gate", "in")}


def keep_adapters(bridge: Any) -> None:
    adapted = set(adapter_layers(bridge.original_model))
    for part in list(bridge.modules()) if adapted else ():
        if "use_native_layernorm_autograd" in vars(part) and part.original_component in adapted:
            vars(part)["use_native_layernorm_autograd"] = True  # Or it reads the base norm's gains.
    for joint, shares, split in list(_joints(bridge)) if adapted else ():
        if joint.projection in adapted:
            joint.serve(shares, split)


def split_projections(bridge: Any) -> frozenset[nn.Module]:
    """Those in whose place the bridge runs its own copies of their shares."""
    found = _joints(bridge)
    return frozenset(
        each.projection for each, shares, _ in found if not is_adapted_share(shares[0])
    )


def is_adapted_share(module: nn.Module) -> bool:
    method = getattr(vars(module).get("forward"), "func", None)
    return isinstance(getattr(method, "__self__", None), _Joint)


def _joints(bridge: Any) -> Iterator[tuple["_Joint", list[Any], Any]]:
    """Each with its shares, and the function that split it."""
    for part in bridge.modules():
        for split in _SPLITS.keys() & vars(part).keys():
            shares = [getattr(part, name).original_component for name in _SPLITS[split]]
            shape = sum(len(share.weight) for share in shares), shares[0].weight.shape[1]
            for name in dict(part.original_component.named_children()):
                joint = _Joint(part.original_component, name)
                if hasattr(joint.projection, "weight") and joint.shape == shape:
                    yield joint, shares, getattr(part, split)


class _Joint:
    def __init__(self, owner: nn.Module, name: str) -> None:
        self._owner, self._name = owner, name
        self._latest: tuple[Tensor, Tensor] | None = None

    @property
    def projection(self) -> Any:
        """Looked up each time, since merging an adapter for good replaces it."""
        child = getattr(self._owner, self._name)
        return getattr(child, "original_component", child)

    @property
    def shape(self) -> tuple[int, ...]:
        """(outputs, inputs)."""
        return tuple(self.projection.weight.shape)[:: -1 if self._is_transposed else 1]

    def serve(self, shares: list[Any], split: Any) -> None:
        if "forward" in vars(shares[0]):
            return
        for index, (share, columns) in enumerate(zip(shares, self._columns(split), strict=True)):
            vars(share)["forward"] = partial(
                self._share,
                columns.to(share.weight.device),
                is_first=index == 0,
                is_last=index == len(shares) - 1,
            )

    @property
    def _is_transposed(self) -> bool:
        return any(type(each).__name__ == "Conv1D" for each in self.projection.modules())

    def _columns(self, split: Any) -> list[Int[Tensor, " _"]]:
        """Families order the outputs in different ways, so `split` is shown numbered weights."""
        numbers = torch.arange(self.shape[0]).float()
        weight = numbers[:, None].repeat(1, self.shape[1])
        numbered = SimpleNamespace(
            weight=weight.T if self._is_transposed else weight,
            bias=None if self.projection.bias is None else numbers,
        )
        with torch.random.fork_rng([]):
            shares = split(SimpleNamespace(**{self._name: numbered}))
        columns = [share.weight[:, 0].detach() for share in shares]
        if not torch.equal(torch.cat(columns).sort().values, numbers):
            raise ModelError(f"The adapter on {self._name} cannot be kept. Merge it first.")
        return [each.long() for each in columns]

    def _share(
        self,
        columns: Int[Tensor, " _"],
        input: Float[Tensor, "*token d_in"],
        *,
        is_first: bool,
        is_last: bool,
    ) -> Float[Tensor, "*token _"]:
        """The shares are asked for in order, and one product serves them all."""
        if is_first or self._latest is None or self._latest[0] is not input:
            self._latest = input, self.projection(input)
        output, self._latest = self._latest[1], None if is_last else self._latest
        return output[..., columns.to(output.device)]
