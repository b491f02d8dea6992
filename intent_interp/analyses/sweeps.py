"""`sweep`: replies and their scores over a grid of layers and doses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import InputError, Result, checks
from intent_interp.runtime import AnyModel, Edit, Folder, key_of, runtime_of
from intent_interp.scoring import Scorer, coherent
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    UNSTEERED,
    Options,
    Replies,
    Setting,
    best_setting,
    measure_in,
    measuring,
    naming_layers,
    replies_table,
    scores_by_setting,
    settings_table,
)
from intent_interp.vectors import LEARNED, scope_of, steering_edit, warn_if_foreign


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result, kind="sweep"):
    """The outcome of each steering setting. The unsteered baseline is alpha 0 at every layer.

    Attributes:
        table: A row per layer and alpha: `n`, the share `coherent`, `usable`, and the `flag` that
            says why not. Given a scorer, also `score` (`low`, `high`), its `gain` over the baseline
            (`gain_low`, `gain_high`), the uncorrected paired `p_value`, and the share of prompts
            that move the `wrong_way`. Then the shares of replies with each fault that a built-in
            scorer names, such as `refusal`, and of those `cut` at the length limit.
        replies: A row per setting and prompt: `prompt`, `layer`, `alpha`, `reply`, `coherent`,
            `unit` (its group) and, given a scorer, `score`, which is 0 for an incoherent reply.
    """

    subject = "Steering"

    table: pd.DataFrame
    replies: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def best(self) -> tuple[int | list[int], float] | None:
        """The usable `(layer, alpha)` that gains most, if any gains. Confirm it on new prompts."""
        best = best_setting(self.table)
        return (self.provenance["layers"], best.alpha) if best and "layers" in self.table else best

    def plot(self, kind: str = "dose") -> Figure:
        """A dose-response curve per layer ("dose"), or a layer × dose "heatmap"."""
        kinds = {"dose": plots.dose_response, "heatmap": plots.dose_heatmap}
        draw = kinds[checks.choice(kind, "kind", kinds)]
        return draw(self.table, self.replies, **self._heading())

    def _notes(self) -> list[str]:
        steered = self.table[self.table["alpha"] != 0]
        return [
            f"{self.table['n'].iloc[0]} prompts under {len(steered)} settings, "
            f"{measure_in(self.provenance).by}{steered['usable'].sum()} of them usable."
        ]


def sweep(
    model: AnyModel,
    prompts: Any,
    direction: Any,
    *,
    layers: int | Iterable[int],
    alphas: float | Iterable[float],
    scorer: Scorer | None = None,
    measure: str | None = None,
    openers: Any = None,
    toward: str | int | None = None,
    coherence: Scorer | None = coherent,
    max_new_tokens: int | None = None,
    positions: Any = None,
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
        direction: A `Direction`, a bare vector, or a matrix with a row for each block. A learned
            vector is added at all the `layers` at once, as it was trained.
        positions: As for `steer`, as is `mode`.
        scorer: `(prompts, replies)` to one number in [0, 1] per reply, 1 for the wanted behaviour.
        measure: As for `localize`, as are `openers`, `toward` and `max_new_tokens`. With no scorer,
            `Stimuli` with paired responses are measured by those, toward the direction's label.
        coherence: As `scorer`, with 1 for a coherent reply. `None` passes every reply.
        groups: For each prompt, the group of near copies it belongs to. Intervals respect them.
        temperature: As for `Model.generate`, as are `seed`, `chat` and `batch_size`.
        run_folder: Where to save work as it is done. The same call then carries on from there.
        cluster: Where to run the model: a `Cluster`, a number of local workers, or an address.
    """
    runtime = runtime_of(model)
    warn_if_foreign(runtime, direction)
    blocks = checks.blocks(layers, runtime.backend.n_layers)
    doses = sorted({0.0, *map(checks.dose, checks.listed(alphas, "alphas"))})
    if toward is None and isinstance(prompts, Stimuli) and len(prompts.classes) == 2:
        toward = next((x for x in prompts.classes if x == getattr(direction, "toward", None)), None)
    options = Options(
        scorer=scorer,
        measure=measure,
        openers=openers,
        toward=toward,
        coherence=coherence,
        max_new_tokens=max_new_tokens,
        chat=chat,
        batch_size=batch_size,
    )
    prompts, scoring = measuring(
        runtime, prompts, options, groups=groups, otherwise=Replies.name, steers=True
    )
    if isinstance(scoring, Replies):
        scoring = replace(scoring, temperature=temperature, seed=seed)
    elif temperature:
        raise InputError("Only measure='behaviour' samples replies. Leave temperature= out.")
    how: dict[str, Any] = {"positions": scope_of(direction, positions), "mode": mode}

    together = blocks if getattr(direction, "method", None) == LEARNED else []
    rows = together[:1] or blocks

    def edits_for(setting: Setting) -> list[Edit]:
        return [
            steering_edit(runtime, direction, layer, setting.alpha, **how)
            for layer in together or [setting.layer]
        ]

    vectors = [edit.values for layer in rows for edit in edits_for(Setting(layer, 1))]
    inputs = {
        "prompts": key_of(prompts.prompts),
        "direction": key_of(vectors),
        "layers": blocks,
        "alphas": doses,
    }
    record = {"temperature": temperature, "seed": seed, **how}
    record |= {"layers": together} if together else {}
    with scoring.running(
        "sweep", run_folder=run_folder, cluster=cluster, inputs=inputs, **record
    ) as record:
        settings = [Setting(layer, alpha) for layer in rows for alpha in doses if alpha]
        scores = scores_by_setting(scoring, edits_for, prompts, [*settings, UNSTEERED], "Sweeping")
    replies = replies_table(scores, rows)
    return Sweep(naming_layers(settings_table(replies, scoring, mode), together), replies, record)
