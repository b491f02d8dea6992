"""The only code that touches TransformerLens, and the only code that batches, pads or decodes.

An analysis gets a `Runtime` from `runtime_of(model)`, encodes its prompts as rows, and asks for
replies, activations or log-probabilities under conditions, each a list of edits. transformers and
TransformerLens are imported only once a model is loaded.
"""

from intent_interp.runtime.batching import Prefix
from intent_interp.runtime.edits import Edit, Row
from intent_interp.runtime.engine import Condition, Runtime
from intent_interp.runtime.loading import AnyModel, load_model, runtime_of
from intent_interp.runtime.model import Model
from intent_interp.runtime.prompts import Prompt, as_prompts

__all__ = [
    "AnyModel",
    "Condition",
    "Edit",
    "Model",
    "Prefix",
    "Prompt",
    "Row",
    "Runtime",
    "as_prompts",
    "load_model",
    "runtime_of",
]
