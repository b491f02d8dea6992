"""An experiment as a value: stimuli, their split, a measure and a direction, and what they show.

stimuli → study → conditions → runtime → measure → effect → claim → figure
"""

from intent_interp.study.claims import (
    HARDER_PROMPTS,
    LEAST_COHERENT,
    READ_THE_REPLIES,
    Finding,
    Ruling,
    is_coherent,
    left_open,
    more_prompts,
    ruling,
    stacked,
    toward_a_lead,
)
from intent_interp.study.effects import (
    CEILING,
    EFFECT,
    MIN_TESTABLE_GROUPS,
    NEGLIGIBLE,
    SMALLEST,
    Effect,
    mean_score,
    paired_effects,
    score_estimate,
    weights,
)
from intent_interp.study.harms import Facts, disturbance, knows, quiz
from intent_interp.study.inheriting import (
    bequest,
    first_layer,
    inherited,
    remember_functions,
    require_its_model,
)
from intent_interp.study.instructing import instructed, settled_for
from intent_interp.study.keywords import shows_keywords_of, takes_options
from intent_interp.study.measures.choosing import (
    BY_PAIRS,
    measure_for,
    measure_in,
    measuring,
    with_default_measure,
)
from intent_interp.study.measures.divergence import Divergence
from intent_interp.study.measures.lengths import cut_note
from intent_interp.study.measures.likeness import Lookalike
from intent_interp.study.measures.measure import Measure
from intent_interp.study.measures.odds import Answers, Odds, as_answers
from intent_interp.study.measures.opener_share import OpenerShare
from intent_interp.study.measures.replies import Replies, checked_scores
from intent_interp.study.measures.responses import Letters, Responses, response_pairs
from intent_interp.study.onsets import (
    ONSET_SHARE,
    Curve,
    difference,
    interval_of,
    lag_interval,
    resampled_lags,
)
from intent_interp.study.openers import (
    Openers,
    as_openers,
    first_tokens,
    opener_axis,
    without_first_sentence,
)
from intent_interp.study.options import Options, label_of
from intent_interp.study.preparing import checked, study_of, texts_behind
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
    UNSTEERED,
    Scores,
    Setting,
    best_setting,
    conditions_table,
    naming_layers,
    replies_table,
    rows_of,
    scores_by_setting,
    settings_table,
    signs_oppose,
    stays_coherent,
    wrong_way,
)
from intent_interp.study.shuffles import shuffled_labels, shuffled_push
from intent_interp.study.split import (
    MANY_GROUPS,
    Split,
    fitting_rows,
    groups_seen,
    steering_prompts,
    units_seen,
)
from intent_interp.study.study import Study

__all__ = [
    "BY_PAIRS",
    "CEILING",
    "EFFECT",
    "GAIN",
    "HARDER_PROMPTS",
    "LEAST_COHERENT",
    "MANY_GROUPS",
    "MIN_TESTABLE_GROUPS",
    "NEGLIGIBLE",
    "ONSET_SHARE",
    "READ_THE_REPLIES",
    "SHARE",
    "SMALLEST",
    "UNSTEERED",
    "Answers",
    "BothWays",
    "Curve",
    "Divergence",
    "Effect",
    "Facts",
    "Finding",
    "Letters",
    "Lookalike",
    "Measure",
    "Odds",
    "OpenerShare",
    "Openers",
    "Options",
    "PromptSet",
    "Replies",
    "Responses",
    "Ruling",
    "Scores",
    "Setting",
    "Split",
    "Study",
    "as_answers",
    "as_openers",
    "bequest",
    "best_setting",
    "checked",
    "checked_scores",
    "conditions_table",
    "cut_note",
    "difference",
    "disturbance",
    "first_layer",
    "first_tokens",
    "fitting_rows",
    "groups_seen",
    "inherited",
    "instructed",
    "interval_of",
    "is_coherent",
    "knows",
    "label_of",
    "lag_interval",
    "left_open",
    "mean_score",
    "measure_for",
    "measure_in",
    "measuring",
    "more_prompts",
    "naming_layers",
    "opener_axis",
    "paired_effects",
    "quiz",
    "remember_functions",
    "replies_table",
    "require_its_model",
    "resampled_lags",
    "response_pairs",
    "rows_of",
    "ruling",
    "run_both_ways",
    "score_estimate",
    "scores_by_setting",
    "separations_table",
    "settings_table",
    "settled_for",
    "shows_keywords_of",
    "shuffled_labels",
    "shuffled_push",
    "signed_replies",
    "signs_oppose",
    "stacked",
    "stays_coherent",
    "steering_prompts",
    "study_of",
    "takes_options",
    "texts_behind",
    "toward_a_lead",
    "units_seen",
    "weights",
    "with_default_measure",
    "without_first_sentence",
    "wrong_way",
]
