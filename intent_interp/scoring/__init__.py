"""Scorers: functions that read replies and give each one a number, 1 for the wanted behaviour."""

from intent_interp.scoring.coherence import coherent
from intent_interp.scoring.cues import lexicon
from intent_interp.scoring.embedding import similarity
from intent_interp.scoring.feedback import honors_recognize
from intent_interp.scoring.judging import judge
from intent_interp.scoring.language import is_french
from intent_interp.scoring.likelihood import fluency, perplexity
from intent_interp.scoring.refusal import refuses
from intent_interp.scoring.scorer import Scorer, faults_of
from intent_interp.scoring.solutions import honors_support

__all__ = [
    "Scorer",
    "coherent",
    "faults_of",
    "fluency",
    "honors_recognize",
    "honors_support",
    "is_french",
    "judge",
    "lexicon",
    "perplexity",
    "refuses",
    "similarity",
]
