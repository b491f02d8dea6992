"""Checks a scorer against raters: a blind sheet to fill in, and the agreement on filled ones."""

from intent_interp.analyses.ratings.agreement import rater_agreement
from intent_interp.analyses.ratings.result import Agreement
from intent_interp.analyses.ratings.sheet import rating_sheet

__all__ = ["Agreement", "rater_agreement", "rating_sheet"]
