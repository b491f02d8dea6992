"""SYNC's result tables in, Plotly figures out, in the look of `intent_interp.plots`.

Nothing here runs a model, computes a statistic or shows a figure. Each function names the columns
that it reads. Rates are shares from 0 to 1, and ``low`` and ``high`` are their 95% intervals.
"""

from .depth import success_by_depth
from .experiments import experiment_figure
from .routes import success_by_route
from .senders import sender_scores
from .strength import depth_by_strength

__all__ = [
    "depth_by_strength",
    "experiment_figure",
    "sender_scores",
    "success_by_depth",
    "success_by_route",
]
