"""Argument checks that several modules share. Each returns the value in its plain form."""

import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from intent_interp.core.errors import InputError

Kind = TypeVar("Kind")


def integer(value: object, name: str, *, at_least: int | None = None) -> int:
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if at_least is not None and value < at_least:
        raise InputError(f"{name} must be at least {at_least}, not {value}.")
    return int(value)


def number(value: object, name: str, *, at_least: float = -math.inf) -> float:
    if getattr(value, "requires_grad", False):
        raise InputError(f"{name} would get no gradient. Multiply the vector by it, or detach it.")
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if value < at_least:
        raise InputError(f"{name} must be at least {at_least:g}, not {value}.")
    return float(value)


def dose(value: object) -> float:
    """Rounded, so that the doses of `numpy.linspace` meet their opposites, and 0 is 0."""
    return 0.0 if abs(alpha := number(value, "alpha")) < 1e-12 else float(f"{alpha:.6g}")


def choice(value: object, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def instance(value: object, kind: type[Kind], name: str) -> Kind:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}.")
    return value


def listed(values: Any, name: str) -> list[Any]:
    """One value or several, as a list that is not empty."""
    if hasattr(values, "columns"):
        raise InputError(f"{name} is a table. Pass one of its columns.")
    values = _unwrapped(values)
    is_one = not isinstance(values, Iterable) or isinstance(values, str | Mapping)
    found = [values] if is_one else list(values)
    if not found:
        raise InputError(f"{name} is empty: give at least one.")
    return found


def texts(values: object, name: str) -> list[str]:
    """One text or several, none of them blank."""
    found = listed(values, name)
    for index, text in enumerate(found):
        if not isinstance(text, str) or not text.strip():
            raise InputError(
                f"Each of {name} must be text, not empty, and number {index} is {text!r:.60}."
            )
    return found


def block(layer: object, n_layers: int) -> int:
    """A zero-based block number; a negative one counts from the end."""
    index = integer(layer, "A layer")
    if not -n_layers <= index < n_layers:
        raise InputError(
            f"Layer {index} is out of range: the model's {n_layers} layers are "
            f"0 to {n_layers - 1}, or -1 to -{n_layers} from the end."
        )
    return index % n_layers


def blocks(layers: object, n_layers: int) -> list[int]:
    """Distinct block numbers, in order of depth."""
    return sorted({block(layer, n_layers) for layer in listed(layers, "layers")})


def _unwrapped(value: Any) -> Any:
    """Arrays, tensors and their scalars as plain Python values."""
    return value.tolist() if hasattr(value, "tolist") else value
