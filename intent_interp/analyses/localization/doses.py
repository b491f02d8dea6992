"""Makes doses comparable: across directions of any length, and across layers."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from intent_interp.study import Setting, Study, disturbance, scores_by_setting
from intent_interp.vectors import Activations, Direction

N_TEXTS, N_POSITIONS, N_ROUNDS = 6, 8, 3
# A divergence within this ratio of the target counts as equal.
TOLERANCE = 1.2
# Below this many nats, a divergence is rounding.
NOTHING = 1e-9
# The most that one round multiplies or divides a dose by.
LARGEST_STEP = 4.0


def dose_units(study: Study, direction: Direction, activations: Activations) -> dict[int, float]:
    """By layer, the power of two that, as an alpha, pushes about the length of its activations."""
    units = dict.fromkeys(sorted({*direction.layers} & {*activations.layers}), 1.0)
    if study.direction is None or study.options.mode == "project_out":
        return units
    for layer in units:
        if length := float(direction.at(layer).norm()):
            size = float(activations.at(layer).norm(dim=-1).mean())
            units[layer] = 2.0 ** round(np.log2(size / length))
    return units


def equal_doses(
    study: Study, direction: Direction, units: Mapping[int, float], like: Setting, highest: float
) -> tuple[dict[int, float], dict[int, float]]:
    """By layer, the alpha that disturbs neutral text as much as `like`, and its divergence.

    A layer that cannot be made to disturb as much gets `highest`, in its own unit, or four times
    the length of `like` if that is more. The divergence is NaN where it cannot be matched at all,
    and the doses are then of equal length.
    """
    doses = {layer: like.alpha * unit / units[like.layer] for layer, unit in units.items()}
    measure, texts = disturbance(study.runtime, N_POSITIONS, **study.reading)
    # A clamp disturbs even at a dose of 0.
    if not texts or study.options.mode == "clamp":
        return doses, dict.fromkeys(doses, np.nan)

    def divergences(settings: Sequence[Setting]) -> list[float]:
        prompts, name = texts.at_most(N_TEXTS, 0), "Matching doses"
        found = scores_by_setting(
            measure, lambda each: study.push(each, direction), prompts, settings, name
        )
        return [max(float(frame["score"].mean()), NOTHING) for frame in found.values()]

    [target] = divergences([like])
    most = {
        n: max(dose, 1.0)
        if study.options.mode == "project_out"
        else max(LARGEST_STEP * dose, highest * units[n])
        for n, dose in doses.items()
    }
    others = {layer: dose for layer, dose in doses.items() if layer != like.layer}
    found, reached = matched(divergences, others, most, target)
    return doses | found, reached | {like.layer: target}


def matched(
    divergences: Callable[[Sequence[Setting]], list[float]],
    first: Mapping[int, float],
    most: Mapping[int, float],
    target: float,
) -> tuple[dict[int, float], dict[int, float]]:
    """Doses, by the secant method on logarithms, and the divergences that it expects of them."""
    doses, reached, open_layers = dict(first), dict[int, float](), list(first)
    before = dict[int, tuple[float, float]]()
    for _ in range(N_ROUNDS):
        tried = [Setting(layer, doses[layer]) for layer in open_layers]
        for (layer, dose), found in zip(tried, divergences(tried) if tried else (), strict=True):
            power = 2.0  # Near 0, a divergence grows as the square of the dose.
            if layer in before:
                slope = np.log(found / before[layer][1]) / np.log(dose / before[layer][0])
                power = float(np.clip(slope, 1, 6))
            step = np.clip((target / found) ** (1 / power), 1 / LARGEST_STEP, LARGEST_STEP)
            doses[layer] = float(f"{min(dose * step, most[layer]):.3g}")
            before[layer], reached[layer] = (dose, found), found * (doses[layer] / dose) ** power
            if doses[layer] == dose or 1 / TOLERANCE <= found / target <= TOLERANCE:
                open_layers.remove(layer)
    return doses, reached
