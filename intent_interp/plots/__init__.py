"""Result tables in, Plotly figures out.

Nothing here runs a model, computes a statistic, shows a figure or changes Plotly's defaults.
The figures read three tables:

- ``probe``, a row per layer: ``layer, accuracy, low, high, p_value, p_corrected, null_low,
  null_high``.
- ``settings``, a row per layer and alpha, with the unsteered baseline as alpha 0 at every layer:
  ``layer, alpha, n, coherent, coherent_low, coherent_high, usable, flag`` and, given a scorer,
  ``score, low, high, gain, gain_low, gain_high``. Without a scorer, coherence is what is drawn.
- ``replies``, a row per prompt and setting: ``prompt, layer, alpha, reply, coherent`` and, given
  a scorer, ``score``.
"""

from .depth import depth_figure
from .dose import dose_response
from .heatmap import dose_heatmap
from .probe import probe_curve

__all__ = ["depth_figure", "dose_heatmap", "dose_response", "probe_curve"]
