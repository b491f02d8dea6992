"""An experiment as a value: stimuli, their split, a measure and a direction, and what they show.

stimuli → study → conditions → runtime → measure → effect → claim → figure
"""

from intent_interp.study.claims import Finding, Ruling, doubted, is_coherent, ruling, stacked
from intent_interp.study.effects import CEILING, NEGLIGIBLE, Effect, paired_effects
from intent_interp.study.inheriting import bequest, inherited, remember_functions, require_its_model
from intent_interp.study.measures.choosing import measure_for, measure_in, measuring
from intent_interp.study.measures.divergence import Divergence
from intent_interp.study.measures.measure import Measure
from intent_interp.study.measures.opener_share import OpenerShare
from intent_interp.study.measures.replies import Replies, checked_scores, without_first_sentence
from intent_interp.study.measures.responses import Letters, Responses, response_pairs
from intent_interp.study.onsets import (
    ONSET_SHARE,
    Curve,
    difference,
    interval_of,
    lag_interval,
    resampled_lags,
)
from intent_interp.study.openers import Openers, as_openers, first_tokens, opener_axis
from intent_interp.study.options import Options, label_of, shows_keywords_of, takes_options
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.study.separation import (
    SHARE,
    BothWays,
    run_both_ways,
    separations_table,
    signed_replies,
)
from intent_interp.study.settings import (
    GAIN,
    INCOHERENT,
    Setting,
    best_setting,
    conditions_table,
    ranked,
    row_of,
    rows_of,
    scores_by_setting,
    settings_table,
    signs_oppose,
)
from intent_interp.study.split import steering_prompts
from intent_interp.study.study import Study, checked, study_of

__all__ = [
    "CEILING",
    "GAIN",
    "INCOHERENT",
    "NEGLIGIBLE",
    "ONSET_SHARE",
    "SHARE",
    "BothWays",
    "Curve",
    "Divergence",
    "Effect",
    "Finding",
    "Letters",
    "Measure",
    "OpenerShare",
    "Openers",
    "Options",
    "PromptSet",
    "Replies",
    "Responses",
    "Ruling",
    "Setting",
    "Study",
    "as_openers",
    "bequest",
    "best_setting",
    "checked",
    "checked_scores",
    "conditions_table",
    "difference",
    "doubted",
    "first_tokens",
    "inherited",
    "interval_of",
    "is_coherent",
    "label_of",
    "lag_interval",
    "measure_for",
    "measure_in",
    "measuring",
    "opener_axis",
    "paired_effects",
    "ranked",
    "remember_functions",
    "require_its_model",
    "resampled_lags",
    "response_pairs",
    "row_of",
    "rows_of",
    "ruling",
    "run_both_ways",
    "scores_by_setting",
    "separations_table",
    "settings_table",
    "shows_keywords_of",
    "signed_replies",
    "signs_oppose",
    "stacked",
    "steering_prompts",
    "study_of",
    "takes_options",
    "without_first_sentence",
]
