"""Find where a model represents a concept, and where that concept drives its behaviour.

The names here, and those in `intent_interp.scoring`, are the public API. The rest is internal.
"""

from intent_interp import scoring
from intent_interp.analyses.activations import Activations, collect
from intent_interp.analyses.directions import Direction, fit_direction
from intent_interp.analyses.localization import Localization, localize
from intent_interp.analyses.margins import logprob_margin
from intent_interp.analyses.probing import Probe, probe
from intent_interp.analyses.steering import Comparison, Intervention, intervene, steer
from intent_interp.analyses.sweeps import Sweep, sweep
from intent_interp.errors import InputError, IntentInterpError, ModelError, StorageError
from intent_interp.runtime import Edit, Model, load_model
from intent_interp.stimuli import Stimuli, load_stimuli
from intent_interp.storage import load

__all__ = [
    "Activations",
    "Comparison",
    "Direction",
    "Edit",
    "InputError",
    "IntentInterpError",
    "Intervention",
    "Localization",
    "Model",
    "ModelError",
    "Probe",
    "Stimuli",
    "StorageError",
    "Sweep",
    "collect",
    "fit_direction",
    "intervene",
    "load",
    "load_model",
    "load_stimuli",
    "localize",
    "logprob_margin",
    "probe",
    "scoring",
    "steer",
    "sweep",
]
