"""The only code that touches TransformerLens, and the only code that batches, pads or decodes.

An analysis gets a `Runtime` from `runtime_of(model)`, encodes its prompts as rows, and asks for
replies, activations or log-probabilities under conditions, each a list of edits. transformers and
TransformerLens are imported only once a model is loaded.
"""

from intent_interp.runtime import checkpoints
from intent_interp.runtime.active import activated, require_clean
from intent_interp.runtime.backend import Backend
from intent_interp.runtime.batching import Prefix, check_rows
from intent_interp.runtime.cluster import Cluster, locally, on_cluster, open_cluster
from intent_interp.runtime.edits import (
    HEAD_SITES,
    SCOPES,
    STREAM_SITES,
    Edit,
    Row,
    as_vector,
    finite_tensor,
    shared_opening,
)
from intent_interp.runtime.encoding import Encoder
from intent_interp.runtime.engine import Condition, Runtime, crossed
from intent_interp.runtime.gradients import Rivals, odds_gradients
from intent_interp.runtime.identity import differences, has_fingerprint
from intent_interp.runtime.jacobian import lens_rows
from intent_interp.runtime.journal import Folder, key_of, remembered, using
from intent_interp.runtime.loading import AnyModel, load_model, runtime_of
from intent_interp.runtime.memory import default_budget
from intent_interp.runtime.model import Model
from intent_interp.runtime.prompts import Prompt, as_prompts, numbered, prompt_text
from intent_interp.runtime.replicas import release
from intent_interp.runtime.runs import running
from intent_interp.runtime.shares import Part, logit_axes, places_written, shares_along
from intent_interp.runtime.states import Place, States

__all__ = [
    "HEAD_SITES",
    "SCOPES",
    "STREAM_SITES",
    "AnyModel",
    "Backend",
    "Cluster",
    "Condition",
    "Edit",
    "Encoder",
    "Folder",
    "Model",
    "Part",
    "Place",
    "Prefix",
    "Prompt",
    "Rivals",
    "Row",
    "Runtime",
    "States",
    "activated",
    "as_prompts",
    "as_vector",
    "check_rows",
    "checkpoints",
    "crossed",
    "default_budget",
    "differences",
    "finite_tensor",
    "has_fingerprint",
    "key_of",
    "lens_rows",
    "load_model",
    "locally",
    "logit_axes",
    "numbered",
    "odds_gradients",
    "on_cluster",
    "open_cluster",
    "places_written",
    "prompt_text",
    "release",
    "remembered",
    "require_clean",
    "running",
    "runtime_of",
    "shared_opening",
    "shares_along",
    "using",
]
