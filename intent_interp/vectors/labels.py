"""What a set's labels and responses mean to a fit: two sides, and perhaps lettered choices."""

import re
from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool

from intent_interp.core import InputError
from intent_interp.stimuli import Stimuli

CHOICE = re.compile(r"\s*\([A-Za-z0-9]\)\s*")


def require_stimuli(stimuli: object) -> Stimuli:
    if not isinstance(stimuli, Stimuli):
        raise InputError(
            f"Expected Stimuli, not {type(stimuli).__name__}. "
            "Use load_stimuli(name or path) or Stimuli(texts, labels)."
        )
    return stimuli


def has_label(stimuli: Stimuli, label: object) -> Bool[np.ndarray, " stimulus"]:
    """Which stimuli of a two-label set carry `label`."""
    if len(classes := stimuli.classes) != 2:
        found = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(
            f"A contrast needs two labels, and these stimuli have {found}: {classes[:8]}."
        )
    label = stimuli.find_label(label)
    return np.array([own == label for own in stimuli.labels])


def are_choices(responses: Iterable[str] | None) -> bool:
    """Whether they are all answers to a multiple choice, such as "(A)"."""
    return responses is not None and all(map(CHOICE.fullmatch, responses))


def letter_of(choice: str) -> str:
    return "".join(filter(str.isalnum, choice)).upper()
