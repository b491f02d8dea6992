"""`localize`: where a concept is represented, against where it drives behaviour."""

from intent_interp.analyses.localization.experiment import localize
from intent_interp.analyses.localization.previews import preview
from intent_interp.analyses.localization.result import Localization

__all__ = ["Localization", "localize", "preview"]
