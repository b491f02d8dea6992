"""A worker's own copy of a model, checked to be the same as the user's."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from intent_interp.core import ModelError
from intent_interp.runtime.backend import Backend

# In a worker's process, the one model that it holds.
_held: dict[str, Any] = {}


@dataclass(frozen=True)
class Replica:
    load: Callable[..., Any]
    fingerprint: str
    placement: dict[str, str]

    @classmethod
    def of(cls, backend: Backend, placement: dict[str, str]) -> "Replica":
        if backend.load_again is None:
            raise ModelError(
                "Workers load the model themselves, so on a cluster it must come from "
                "load_model(name or folder). Save this one to a folder that they can read."
            )
        if backend.user_hooks():
            raise ModelError("Your hooks cannot follow the model to a cluster. Use edits instead.")
        return cls(backend.load_again, backend.fingerprint(), placement)

    def backend(self) -> Backend:
        if self.fingerprint not in _held:
            release()
            backend = self.load(**self.placement)._runtime.backend
            if backend.fingerprint() != self.fingerprint:
                raise ModelError(
                    f"A worker loaded {backend.name}, and its weights or settings differ from "
                    "those here. If you changed the model, save it to a folder and load that."
                )
            _held[self.fingerprint] = backend
        return _held[self.fingerprint]


def release() -> None:
    _held.clear()
    gc.collect()  # Hooks tie a model in cycles, and the next one needs its memory now.
