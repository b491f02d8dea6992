"""`steer`: from a direction, in any of its forms, to edits."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from intent_interp.core import InputError, checks, provenance
from intent_interp.runtime import (
    AnyModel,
    Edit,
    Runtime,
    as_vector,
    differences,
    finite_tensor,
    runtime_of,
)
from intent_interp.vectors.directions import Direction
from intent_interp.vectors.interventions import Intervention

MODES = ("add", "project_out", "clamp", "cap")


def steer(
    model: AnyModel,
    direction: Any,
    layer: int | Iterable[int] | str | None,
    alpha: float | None,
    *,
    positions: Any = None,
    mode: str = "add",
) -> Intervention:
    """Push the model along a direction.

    Args:
        direction: A `Direction`, used as `direction.at(layer)`, or a bare `d_model` vector, or a
            matrix with a row for each block, or for each of `layer`. One that requires a gradient
            gets it from direct calls on `model.hooked`. A list of these is a subspace, for any
            mode but "add".
        layer: One block, several, or "all" that the direction has.
        alpha: The multiple to add, or to clamp or cap at; or the share to project out.
        positions: "reply" (the last prompt token and every generated one), "prompt", "all", or
            indices into `model.tokens(prompt)`. The default is "reply", or "all" for an imported
            control vector.
        mode: "add", "project_out", or "clamp", which sets the activation's component along the
            direction to `alpha` times the direction. "cap" does so only where it is larger.

    Example:
        with steer(model, direction, layer=19, alpha=0.25):
            model.generate(["I finally finished my first quilt."])
    """
    if layer is None or alpha is None:
        raise InputError(
            "steer needs a layer and an alpha. Where localize selected none, no setting that it "
            "tried worked: see its verdict, or choose your own."
        )
    runtime, alpha = runtime_of(model), checks.number(alpha, "alpha")
    edits, layer = [], layer if isinstance(layer, str) else checks.listed(layer, "layers")
    for own in _subspace(direction, mode, alpha):
        warn_if_foreign(runtime, own)
        for block, vector in _vectors(own, layer, runtime.backend.n_layers).items():
            source = own if isinstance(own, Direction) else vector
            edit = steering_edit(runtime, source, block, alpha, positions=positions, mode=mode)
            # The analyses' edits are detached, and these are the user's to differentiate.
            edits.append(replace(edit, values=vector))
    return Intervention(runtime, edits)


def _subspace(direction: Any, mode: str, alpha: float) -> Sequence[Any]:
    is_list = isinstance(direction, list | tuple) and len(direction) > 0
    if not is_list or not all(isinstance(d, Direction) or getattr(d, "ndim", 0) for d in direction):
        return [finite_tensor(direction, "The direction") if is_list else direction]
    if mode == "project_out" and len(direction) > 1 and alpha != 1:
        raise InputError("A subspace is projected out whole. Give alpha=1.")
    if mode == "add" and len(direction) > 1:
        raise InputError(
            "A list of directions is a subspace, which cannot be added. Give their sum, or stack "
            "them if each is for its own layer."
        )
    return direction


def _vectors(direction: Any, layer: Any, n_layers: int) -> dict[int, Any]:
    """By block."""
    if isinstance(layer, str):
        checks.choice(layer, "A layer that is no number", ["all"])
        layer = direction.layers if isinstance(direction, Direction) else range(n_layers)
    given = [checks.block(each, n_layers) for each in layer]
    blocks = sorted(set(given))
    if isinstance(direction, Direction):
        return {block: direction.at(block) for block in blocks}
    if _is_matrix(direction) and len(direction) == len(given) == len(blocks):
        return dict(zip(given, (direction[row] for row in range(len(given))), strict=True))
    return {block: _row_for(direction, block, n_layers) for block in blocks}


def _is_matrix(vectors: Any) -> bool:
    return getattr(vectors, "ndim", 0) == 2 and min(vectors.shape) > 1


def _row_for(vectors: Any, block: int, n_layers: int) -> Any:
    if not _is_matrix(vectors):
        return vectors
    if len(vectors) == n_layers:
        return vectors[block]
    fix = "Give one for each block. For a subspace, give a list of vectors."
    if len(vectors) == n_layers + 1:
        fix = "If the first is the embedding's, as in hidden_states, leave it out: vectors[1:]."
    raise InputError(f"The matrix has {len(vectors)} rows, and the model {n_layers} blocks. {fix}")


def steering_edit(
    runtime: Runtime,
    direction: Any,
    layer: int,
    alpha: float,
    *,
    positions: Any = None,
    mode: str = "add",
) -> Edit:
    if isinstance(direction, Direction):
        vector, site = direction.at(layer).detach(), direction.site
    else:
        given = finite_tensor(direction, "The direction")
        vector, site = as_vector(_row_for(given, layer, runtime.backend.n_layers)), "resid_post"
    if vector.shape != (runtime.backend.d_model,):
        raise InputError(
            f"The direction has shape {tuple(vector.shape)}, but {runtime.backend.name} has "
            f"width {runtime.backend.d_model}. Fit the direction on this model."
        )
    return Edit(
        layer,
        vector,
        operation=checks.choice(mode, "mode", MODES),
        strength=alpha,
        positions=scope_of(direction, positions),
        site=site,
    )


def as_direction(runtime: Runtime, given: Any, toward: str | int, site: str) -> Direction:
    """Bare vectors keep their length, so that alpha means what it does in `steer`."""
    if isinstance(given, Direction):
        steering_edit(runtime, given, given.layers[0], 1)
        return given
    blocks = range(runtime.backend.n_layers)
    raw = torch.stack([steering_edit(runtime, given, block, 1).values for block in blocks])
    if not (layers := [block for block in blocks if raw[block].any()]):
        raise InputError("A zero vector has no direction to test.")
    raw = raw[layers]
    return Direction(raw, raw.norm(dim=-1), layers, toward, "given", site, provenance({}))


def scope_of(direction: Any, positions: Any) -> str | Sequence[int]:
    if positions is None:
        return direction.positions if isinstance(direction, Direction) else "reply"
    return Edit(0, 0.0, positions=positions).positions


def warn_if_foreign(runtime: Runtime, direction: Any) -> None:
    """Another width is an error, raised with the edit. Another model of this width is a warning."""
    if not isinstance(direction, Direction) or direction.raw.shape[1] != runtime.backend.d_model:
        return
    if other := differences(direction.provenance, runtime.describe()):
        warnings.warn(f"This direction was fitted on {other}.", stacklevel=3)
