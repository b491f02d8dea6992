"""`steer` and `intervene`: run a model under edits."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize

from intent_interp.core import InputError, Result, checks, display, provenance
from intent_interp.runtime import (
    SCOPES,
    AnyModel,
    Edit,
    Model,
    Runtime,
    activated,
    as_prompts,
    as_vector,
    differences,
    finite_tensor,
    prompt_text,
    running,
    runtime_of,
)
from intent_interp.vectors.directions import Direction

MODES = ("add", "project_out", "clamp")


@dataclass(frozen=True, eq=False)
class Comparison(Result, kind="comparison"):
    """Replies side by side. `table` has `prompt`, `unsteered` and `steered`."""

    subject = "Unsteered and steered replies"

    table: pd.DataFrame
    provenance: dict[str, Any]

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{prompt}\n  unsteered: {unsteered!r}\n  steered:   {steered!r}"
            for prompt, unsteered, steered in self.table.itertuples(index=False)
        )

    def _notes(self) -> list[str]:
        return []

    def _body(self) -> str:
        return display.text_table(self.table)


class Intervention:
    """Edits that act inside a `with` block or a call of `generate`, and at no other time."""

    def __init__(self, runtime: Runtime, edits: Sequence[Edit]) -> None:
        for edit in edits:
            runtime.backend.check(edit)
        self.edits = tuple(edits)
        self._runtime = runtime
        self._entries: list[ExitStack] = []

    def __enter__(self) -> "Intervention":
        with ExitStack() as entry:
            # Entered again, as by its own generate inside its block, it still acts once.
            if not self._entries:
                entry.enter_context(activated(self._runtime.backend, self.edits))
            self._entries.append(entry.pop_all())
        return self

    def __exit__(self, *_: object) -> None:
        self._entries.pop().close()

    def generate(self, prompts: Any, **options: Any) -> Any:
        """`Model.generate` under these edits."""
        with self:
            return Model(self._runtime).generate(prompts, **options)

    def compare(self, prompts: Any, **options: Any) -> Comparison:
        """Replies without and with the edits. `options` are those of `Model.generate`."""
        prompts, _ = as_prompts(prompts)
        edits = [edit.detached().describe() for edit in self.edits]
        with running("compare", self._runtime, edits=edits, **options) as record:
            table = {
                "prompt": [prompt_text(prompt) for prompt in prompts],
                "unsteered": Model(self._runtime).generate(prompts, **options),
                "steered": self.generate(prompts, **options),
            }
        return Comparison(pd.DataFrame(table), record)

    def __repr__(self) -> str:
        edits = ", ".join(f"{edit.operation} at layer {edit.layer}" for edit in self.edits)
        return f"Intervention({self._runtime.backend.name!r}: {edits})"


def intervene(model: AnyModel, edits: Edit | Iterable[Edit]) -> Intervention:
    """Apply any edits. Those at one hook point act in the order given."""
    edits = list(edits) if isinstance(edits, Iterable) else [edits]
    if not all(isinstance(edit, Edit) for edit in edits):
        raise InputError("intervene takes Edit objects. For a direction or a vector, use steer.")
    return Intervention(runtime_of(model), edits)


def steer(
    model: AnyModel,
    direction: Any,
    layer: int | Iterable[int] | None,
    alpha: float | None,
    *,
    positions: str | None = None,
    mode: str = "add",
) -> Intervention:
    """Push the model along a direction.

    Args:
        direction: A `Direction`, used as `direction.at(layer)`, or a bare `d_model` vector.
            One that requires a gradient gets it from direct calls on `model.hooked`.
        layer: One block or several.
        alpha: The multiple to add or to clamp to, or the share to project out.
        positions: "reply" (the last prompt token and every generated one), "prompt" or "all".
            The default is "reply", or "all" for an imported control vector.
        mode: "add", "project_out", or "clamp", which sets the activation's component along the
            direction to `alpha` times the direction, whatever it was before.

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
    warn_if_foreign(runtime, direction)
    blocks = checks.blocks(layer, runtime.backend.n_layers)
    edits = [
        steering_edit(runtime, direction, block, alpha, positions=positions, mode=mode)
        for block in blocks
    ]
    # The analyses' edits are detached, and these are the user's to differentiate.
    given = [direction.at(n) if isinstance(direction, Direction) else direction for n in blocks]
    return Intervention(runtime, [replace(e, values=v) for e, v in zip(edits, given, strict=True)])


def steering_edit(
    runtime: Runtime,
    direction: Any,
    layer: int,
    alpha: float,
    *,
    positions: str | None = None,
    mode: str = "add",
) -> Edit:
    if isinstance(direction, Direction):
        vector, site = direction.at(layer).detach(), direction.site
    else:
        vector, site = as_vector(finite_tensor(direction, "The direction")), "resid_post"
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
    """A bare vector stands at every layer, so that alpha means what it does in `steer`."""
    layers = given.layers if isinstance(given, Direction) else list(range(runtime.backend.n_layers))
    vector = steering_edit(runtime, given, layers[0], 1).values
    if isinstance(given, Direction):
        return given
    if not vector.any():
        raise InputError("A zero vector has no direction to test.")
    raw = vector.repeat(len(layers), 1)
    return Direction(raw, raw.norm(dim=-1), layers, toward, "given", site, provenance({}))


def scope_of(direction: Any, positions: str | None) -> str:
    if positions is None:
        return direction.positions if isinstance(direction, Direction) else "reply"
    return checks.choice(positions, "positions", SCOPES)


def turned(edit: Edit, vector: Any) -> Edit:
    """`edit`, pushing as far along `vector`."""
    unit = normalize(torch.as_tensor(vector).double(), dim=0)
    return replace(edit, values=unit * edit.values.norm())


def opposite(edit: Edit) -> Edit:
    return replace(edit, strength=-edit.strength)


def random_edits(edit: Edit, count: int, seed: int) -> list[Edit]:
    vectors = np.random.default_rng([seed, 3]).standard_normal((count, len(edit.values)))
    return [turned(edit, vector) for vector in vectors]


def warn_if_foreign(runtime: Runtime, direction: Any) -> None:
    """Another width is an error, raised with the edit. Another model of this width is a warning."""
    if not isinstance(direction, Direction) or direction.raw.shape[1] != runtime.backend.d_model:
        return
    if other := differences(direction.provenance, runtime.describe()):
        warnings.warn(f"This direction was fitted on {other}.", stacklevel=3)
