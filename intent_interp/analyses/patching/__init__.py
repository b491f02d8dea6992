"""`patch`: which tokens, heads and components carry the difference between two prompts."""

from intent_interp.analyses.patching.experiment import patch
from intent_interp.analyses.patching.result import Patching

__all__ = ["Patching", "patch"]
