"""Activations, the directions fitted to them, and steering along those."""

from intent_interp.vectors.activations import Activations, collect, column_of, source_of
from intent_interp.vectors.control_vectors import export_gguf, import_gguf
from intent_interp.vectors.directions import (
    LEARNED,
    Direction,
    cosine,
    cosine_floor,
    fitted_texts,
    text_key,
)
from intent_interp.vectors.fitting import (
    ALL_METHODS,
    METHODS,
    MIN_FOR_LDA,
    Fitter,
    checked_method,
    fit_direction,
    fitted,
    letter_free,
    mean_difference,
)
from intent_interp.vectors.interventions import Comparison, Gate, Intervention, intervene
from intent_interp.vectors.labels import are_choices, has_label, letter_of, require_stimuli
from intent_interp.vectors.learning import (
    failure_to_learn,
    learn_direction,
    learned,
    require_learnable,
    warned_if_untaught,
)
from intent_interp.vectors.probe_solver import held_out_predictions, linear_probe
from intent_interp.vectors.pushes import Push, opposite, random_pushes, turned
from intent_interp.vectors.steering import (
    MODES,
    as_direction,
    scope_of,
    steer,
    steering_edit,
    warn_if_foreign,
)

__all__ = [
    "ALL_METHODS",
    "LEARNED",
    "METHODS",
    "MIN_FOR_LDA",
    "MODES",
    "Activations",
    "Comparison",
    "Direction",
    "Fitter",
    "Gate",
    "Intervention",
    "Push",
    "are_choices",
    "as_direction",
    "checked_method",
    "collect",
    "column_of",
    "cosine",
    "cosine_floor",
    "export_gguf",
    "failure_to_learn",
    "fit_direction",
    "fitted",
    "fitted_texts",
    "has_label",
    "held_out_predictions",
    "import_gguf",
    "intervene",
    "learn_direction",
    "learned",
    "letter_free",
    "letter_of",
    "linear_probe",
    "mean_difference",
    "opposite",
    "random_pushes",
    "require_learnable",
    "require_stimuli",
    "scope_of",
    "source_of",
    "steer",
    "steering_edit",
    "text_key",
    "turned",
    "warn_if_foreign",
    "warned_if_untaught",
]
