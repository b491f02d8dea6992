"""Find where a model represents a concept, and where that concept drives its behaviour.

The names here, and those in `intent_interp.scoring`, are the public API. The rest is internal.
"""

from intent_interp import scoring
from intent_interp.analyses.ablation import ablate
from intent_interp.analyses.attribution import Attribution, attribute
from intent_interp.analyses.auditing import Audit, audit, estimate_audit
from intent_interp.analyses.contrasts import contrast
from intent_interp.analyses.controls.factorial import method_by_layer
from intent_interp.analyses.controls.knob import knob_control
from intent_interp.analyses.controls.lags import compare_lags
from intent_interp.analyses.controls.opener import opener_control
from intent_interp.analyses.controls.prompting import prompt_or_steer
from intent_interp.analyses.controls.specificity import specificity
from intent_interp.analyses.direction_tokens import DirectionTokens, direction_tokens
from intent_interp.analyses.fitted_probes import FittedProbe, fit_probe
from intent_interp.analyses.heads import ablate_heads
from intent_interp.analyses.lens import LogitLens, logit_lens
from intent_interp.analyses.localization import Localization, localize, preview
from intent_interp.analyses.margins import logprob_margin
from intent_interp.analyses.methods import MethodComparison, compare_methods
from intent_interp.analyses.patching import Patching, patch
from intent_interp.analyses.probing import Probe, probe
from intent_interp.analyses.projections import TokenProjections, project_tokens
from intent_interp.analyses.ratings import Agreement, rater_agreement, rating_sheet
from intent_interp.analyses.side_effects import side_effects
from intent_interp.analyses.surveys import Survey, compare_models, compare_stimuli
from intent_interp.analyses.sweeps import Sweep, sweep
from intent_interp.analyses.transfer.directions import transfer_direction
from intent_interp.analyses.transfer.matrix import TransferMatrix, transfer_matrix
from intent_interp.analyses.transfer.models import transfer_between_models
from intent_interp.analyses.transfer.probes import transfer_probe
from intent_interp.core import InputError, IntentInterpError, ModelError, StorageError, load
from intent_interp.runtime import Cluster, Edit, Model, load_model
from intent_interp.stimuli import Stimuli, load_stimuli
from intent_interp.study import Finding
from intent_interp.vectors import (
    Activations,
    Comparison,
    Direction,
    Intervention,
    collect,
    export_gguf,
    fit_direction,
    import_gguf,
    intervene,
    learn_direction,
    steer,
)

__all__ = [
    "Activations",
    "Agreement",
    "Attribution",
    "Audit",
    "Cluster",
    "Comparison",
    "Direction",
    "DirectionTokens",
    "Edit",
    "Finding",
    "FittedProbe",
    "InputError",
    "IntentInterpError",
    "Intervention",
    "Localization",
    "LogitLens",
    "MethodComparison",
    "Model",
    "ModelError",
    "Patching",
    "Probe",
    "Stimuli",
    "StorageError",
    "Survey",
    "Sweep",
    "TokenProjections",
    "TransferMatrix",
    "ablate",
    "ablate_heads",
    "attribute",
    "audit",
    "collect",
    "compare_lags",
    "compare_methods",
    "compare_models",
    "compare_stimuli",
    "contrast",
    "direction_tokens",
    "estimate_audit",
    "export_gguf",
    "fit_direction",
    "fit_probe",
    "import_gguf",
    "intervene",
    "knob_control",
    "learn_direction",
    "load",
    "load_model",
    "load_stimuli",
    "localize",
    "logit_lens",
    "logprob_margin",
    "method_by_layer",
    "opener_control",
    "patch",
    "preview",
    "probe",
    "project_tokens",
    "prompt_or_steer",
    "rater_agreement",
    "rating_sheet",
    "scoring",
    "side_effects",
    "specificity",
    "steer",
    "sweep",
    "transfer_between_models",
    "transfer_direction",
    "transfer_matrix",
    "transfer_probe",
]
