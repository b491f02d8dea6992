"""Result tables in, Plotly figures out.

Nothing here runs a model, computes a statistic, shows a figure or changes Plotly's defaults.
The probe and steering figures read three tables, and every other figure lists its own columns:

- ``probe``, a row per layer: ``layer, accuracy, low, high, p_value, p_corrected, null_low,
  null_high``.
- ``settings``, a row per layer and alpha, with the unsteered baseline as alpha 0 at every layer:
  ``layer, alpha, n, coherent, coherent_low, coherent_high, usable, flag`` and, given a scorer,
  ``score, low, high, gain, gain_low, gain_high``. Without a scorer, coherence is what is drawn.
- ``replies``, a row per prompt and setting: ``prompt, layer, alpha, reply, coherent`` and, given
  a scorer, ``score``.

`forest`, `frame`, `grid`, `marks`, `theme`, `escape` and `with_interval` are for packages that draw
their own figures in the same look.
"""

from . import forest, frame, grid, marks, theme
from .curves import curves_figure
from .depth import depth_figure
from .dose import dose_response
from .estimates import forest_figure
from .heatmap import dose_heatmap
from .layer_grids import head_heatmap, layer_grid
from .lens import lens_grid
from .matrix import transfer_grid
from .null import null_histogram
from .panel import Panel
from .probe import probe_curve
from .projections import coloured_tokens, strengths
from .scales import decimals_for
from .scatter import scatter
from .text import escape, with_interval
from .tokens import token_bars
from .trade_off import trade_off

__all__ = [
    "Panel",
    "coloured_tokens",
    "curves_figure",
    "decimals_for",
    "depth_figure",
    "dose_heatmap",
    "dose_response",
    "escape",
    "forest",
    "forest_figure",
    "frame",
    "grid",
    "head_heatmap",
    "layer_grid",
    "lens_grid",
    "marks",
    "null_histogram",
    "probe_curve",
    "scatter",
    "strengths",
    "theme",
    "token_bars",
    "trade_off",
    "transfer_grid",
    "with_interval",
]
