"""`Intervention`: a model under edits, in a `with` block or for one call."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from intent_interp.core import InputError, Result, display
from intent_interp.runtime import (
    AnyModel,
    Edit,
    Model,
    Prompt,
    Runtime,
    activated,
    as_prompts,
    prompt_text,
    running,
    runtime_of,
)


class Gate(NamedTuple):
    """`opens` says, for each prompt, whether to edit it."""

    name: str
    opens: Callable[[Model, list[Prompt]], Sequence[bool]]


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

    def __init__(self, runtime: Runtime, edits: Sequence[Edit], gate: Gate | None = None) -> None:
        for edit in edits:
            runtime.backend.check(edit)
        self.edits = tuple(edits)
        self._runtime, self._gate = runtime, gate
        self._entries: list[ExitStack] = []

    def __enter__(self) -> "Intervention":
        if self._gate is not None:
            raise InputError("A gate must read each prompt first. Use its .generate or .compare.")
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
        model = Model(self._runtime)
        if self._gate is None:
            with self:
                return model.generate(prompts, **options)
        if options.get("system") is not None:
            raise InputError("The gate would not see system=. Make it a turn of each prompt.")
        edits, opens = list(self.edits), self._gate.opens(model, as_prompts(prompts)[0])
        return model.generate(prompts, edits=[edits if own else [] for own in opens], **options)

    def only_if(self, probe: Any, label: Any, *, threshold: float = 0.5) -> "Intervention":
        """The same for prompts to which a `fit_probe` gives `label` that probability or more."""
        if getattr(probe, "kind", None) != "fitted-probe":
            raise InputError(
                f"only_if takes what fit_probe returned, not a {type(probe).__name__}."
            )
        if self._gate is not None:
            raise InputError("These edits already have a gate.")
        return Intervention(self._runtime, self.edits, probe._gate(label, threshold))

    def compare(self, prompts: Any, **options: Any) -> Comparison:
        """Replies without and with the edits. `options` are those of `Model.generate`."""
        prompts, _ = as_prompts(prompts)
        edits = [edit.detached().describe() for edit in self.edits]
        with running(
            "compare", self._runtime, edits=edits, gate=self._gate and self._gate.name, **options
        ) as record:
            table = {
                "prompt": [prompt_text(prompt) for prompt in prompts],
                "unsteered": Model(self._runtime).generate(prompts, **options),
                "steered": self.generate(prompts, **options),
            }
        return Comparison(pd.DataFrame(table), record)

    def __repr__(self) -> str:
        edits = "; ".join(
            f"{operation} at layers {sorted({edit.layer for edit in own})}"
            for operation, own in groupby(self.edits, key=lambda edit: edit.operation)
        )
        return f"Intervention({self._runtime.backend.name!r}: {edits})"


def intervene(model: AnyModel, edits: Edit | Iterable[Edit]) -> Intervention:
    """Apply any edits. Those at one hook point act in the order given."""
    edits = list(edits) if isinstance(edits, Iterable) else [edits]
    if not all(isinstance(edit, Edit) for edit in edits):
        raise InputError("intervene takes Edit objects. For a direction or a vector, use steer.")
    return Intervention(runtime_of(model), edits)
