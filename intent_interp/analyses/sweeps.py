"""`sweep`: replies and their scores over a grid of layers and doses."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import checks, display, plots
from intent_interp.analyses.findings import by_measure
from intent_interp.analyses.settings import best_setting, settings_table
from intent_interp.analyses.steering import scope_of, steering_edit, warn_if_foreign
from intent_interp.analyses.trials import Setting, Trials, grouped
from intent_interp.cluster import takes_cluster
from intent_interp.journal import Folder, key_of, resuming
from intent_interp.runtime import AnyModel, runtime_of
from intent_interp.runtime.active import require_clean
from intent_interp.scoring import Scorer, coherent
from intent_interp.storage import Savable, provenance


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Savable, kind="sweep"):
    """The outcome of each steering setting. The unsteered baseline is alpha 0 at every layer.

    Attributes:
        table: A row per layer and alpha: `n`, the share `coherent`, `usable`, and the `flag` that
            says why not. Given a scorer, also `score` (`low`, `high`), its `gain` over the baseline
            (`gain_low`, `gain_high`) and the uncorrected paired `p_value`.
        replies: A row per setting and prompt: `prompt`, `layer`, `alpha`, `reply`, `coherent`,
            `unit` (its group) and, given a scorer, `score`, which is 0 for an incoherent reply.
    """

    table: pd.DataFrame
    replies: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def best(self) -> tuple[int, float] | None:
        """The usable `(layer, alpha)` that gains most, if any gains. Confirm it on new prompts."""
        return best_setting(self.table)

    def plot(self, kind: str = "dose") -> Figure:
        """A dose-response curve per layer ("dose"), or a layer × dose "heatmap"."""
        kinds = {"dose": plots.dose_response, "heatmap": plots.dose_heatmap}
        draw = kinds[checks.choice(kind, "kind", kinds)]
        title = display.title(self.provenance, "Steering")
        return draw(self.table, self.replies, title=title, subtitle=self._summary())

    def __repr__(self) -> str:
        return f"Sweep({self._summary()})"

    def _repr_html_(self) -> str:
        title = display.title(self.provenance, "Steering")
        return display.card(title, self._summary(), body=display.table(self.table))

    def _summary(self) -> str:
        steered = self.table[self.table["alpha"] != 0]
        return (
            f"{self.table['n'].iloc[0]} prompts under {len(steered)} settings, "
            f"{by_measure(self.provenance)}{steered['usable'].sum()} of them usable."
        )


@takes_cluster
def sweep(
    model: AnyModel,
    prompts: Any,
    direction: Any,
    *,
    layers: int | Iterable[int],
    alphas: float | Iterable[float],
    scorer: Scorer | None = None,
    coherence: Scorer | None = coherent,
    max_new_tokens: int = 40,
    positions: str | None = None,
    mode: str = "add",
    groups: Iterable[Any] | None = None,
    temperature: float = 0.0,
    seed: int = 0,
    chat: bool | None = None,
    batch_size: int | None = None,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Sweep:
    """Reply to every prompt at every layer and alpha, and unsteered.

    Give both signs of each dose: a setting whose opposite does as well is then marked unusable.

    Args:
        prompts: Strings or conversations; or `Stimuli`, which bring their groups.
        direction: As for `steer`, as are `positions` and `mode`.
        scorer: `(prompts, replies)` to one number in [0, 1] per reply, 1 for the wanted behaviour.
        coherence: The same, 1 for a coherent reply. `None` passes every reply.
        groups: For each prompt, the group of near copies it belongs to. Intervals respect them.
        temperature: As for `Model.generate`, as are `seed`, `chat` and `batch_size`.
        run_folder: Where to save work as it is done. The same call then carries on from there.
        cluster: Where to run the model: a `Cluster`, a number of local workers, or an address.
    """
    runtime = runtime_of(model)
    require_clean(runtime.backend, "sweep")
    warn_if_foreign(runtime, direction)
    blocks = checks.blocks(layers, runtime.backend.n_layers)
    doses = sorted({0.0, *map(checks.dose, checks.listed(alphas, "alphas"))})
    prompts, codes = grouped(prompts, groups)
    generation = {"temperature": temperature, "seed": seed, "batch_size": batch_size}
    trials = Trials(runtime, prompts, codes, scorer, coherence, max_new_tokens, chat, generation)
    trials.check()
    positions = scope_of(direction, positions)
    edit_for = partial(steering_edit, runtime, direction, positions=positions, mode=mode)
    settings = [Setting(layer, alpha) for layer in blocks for alpha in doses]
    record = provenance(trials.describe(), positions=positions, mode=mode)
    inputs = {
        "prompts": key_of(prompts),
        "direction": key_of([edit_for(layer, 1).values for layer in blocks]),
    }
    with resuming(run_folder, "sweep", **record, **inputs, layers=blocks, alphas=doses):
        replies = trials.run_settings(settings, edit_for, "Sweeping")
    # Clamps to opposite values may both push one way.
    return Sweep(settings_table(replies, signs_oppose=mode != "clamp"), replies, record)
