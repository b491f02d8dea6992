"""`transfer_between_models`: carry a direction into another model through a fitted linear map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from intent_interp import checks, display, plots, stats
from intent_interp.analyses.activations import collect
from intent_interp.analyses.directions import cosine
from intent_interp.analyses.findings import Finding, stacked
from intent_interp.analyses.settings import conditions_table
from intent_interp.analyses.steering import opposite, turned
from intent_interp.analyses.study import Options, Study, study_of
from intent_interp.analyses.transfer.directions import (
    AWAY,
    STEERED,
    UNSTEERED,
    scores_panel,
    steering_ruling,
)
from intent_interp.analyses.trials import Trials
from intent_interp.cluster import takes_cluster
from intent_interp.errors import InputError
from intent_interp.runtime import AnyModel, runtime_of
from intent_interp.runtime.active import require_clean
from intent_interp.stimuli import Stimuli
from intent_interp.storage import Savable

RIDGE_PENALTY = 10
OWN, RANDOM = "the model's own direction", "random, carried alike"


@dataclass(frozen=True, eq=False, repr=False)
class ModelTransfer(Finding, Savable, kind="model-transfer"):
    """One model's direction, mapped into another and steered there.

    Attributes:
        table: A row per `condition`, with the columns of `Sweep.table`. The last row pools the
            random directions.
        r_squared: The share of the target's variance that the map predicts, on held-out groups.
        cosine: Between the carried direction and the target's own.
        random: A row per random `direction`: its `score`, and its `cosine` with the target's own.
        p_value: The share of the random directions, with the carried one, that score as well.
        replies: The rows behind the scores.
    """

    name = "Transfer between models"
    claim = "One model's direction steers the other, through a linear map."

    r_squared: float
    cosine: float
    random: pd.DataFrame
    p_value: float
    replies: pd.DataFrame

    def plot(self) -> Figure:
        cosines = pd.DataFrame({"label": [STEERED], "value": [self.cosine]})
        spread = (float(self.random["cosine"].min()), float(self.random["cosine"].max()))
        axis = "Cosine with the model's own direction"
        panels = [
            scores_panel(self),
            plots.Panel(axis, cosines, "number", 0.0, spread, f"{RANDOM}: range"),
        ]
        return plots.forest_figure(panels, **self._heading())


@takes_cluster
def transfer_between_models(
    source: AnyModel,
    target: AnyModel,
    stimuli: Stimuli,
    *,
    layer: int | None,
    alpha: float | None,
    source_layer: int | None = None,
    n_random: int = 24,
    **options: Any,
) -> ModelTransfer:
    """Fit a ridge map from one model's activations to another's, and steer with what it carries.

    The directions are fitted on one third of the groups, the map on another, and the last is for
    the report: on shared stimuli, a map would carry even a meaningless direction to the right one.
    Its outputs may all lie near the label's axis, so the random controls go through it too.

    Args:
        layer: Where to steer `target`, and `alpha` how hard.
        source_layer: Where to read `source`. By default, at the same relative depth.
        n_random: Random directions. It takes 20 for a p-value under 0.05 to be possible.
        options: The keywords that all controls share, such as `measure="logprob"`.
    """
    study = study_of("transfer_between_models", target, stimuli, Options.of(options))
    setting, origin = study.setting(layer, alpha), runtime_of(source)
    require_clean(origin.backend, study.analysis)
    depth = origin.backend.n_layers
    alike = min(round(setting.layer / study.runtime.backend.n_layers * depth), depth - 1)
    source_layer = checks.block(alike if source_layer is None else source_layer, depth)
    shape = (checks.integer(n_random, "n_random", at_least=1), origin.backend.d_model)
    fitting, (mapped, rest, trials) = study.parts.fitting, _thirds(study)
    settings = {"source": origin.describe(), "source_layer": source_layer, "mapped_stimuli": mapped}
    with study.running(**setting._asdict(), **settings) as record:
        there = collect(source, stimuli, layers=source_layer, chat=trials.chat, **trials.generation)
        here = study.collect(stimuli, [setting.layer])
        inputs, outputs = (each.values[:, 0].double().numpy() for each in (there, here))
        mapping = Ridge(alpha=RIDGE_PENALTY).fit(inputs[mapped], outputs[mapped])
        own, theirs = study.edit(setting, here.take(fitting)), study.fit(there.take(fitting))
        vectors = [
            theirs.unit[0].numpy(),
            *np.random.default_rng([study.seed, 3]).normal(size=shape),
        ]
        carried, *random = (turned(own, mapping.coef_ @ vector) for vector in vectors)
        named = {UNSTEERED: [], OWN: [own], STEERED: [carried], AWAY: [opposite(carried)]}
        runs = trials.run([*named.values(), *([each] for each in random)], "Transfer")
    frames, controls = dict(zip(named, runs, strict=False)), runs[len(named) :]
    predicted = mapping.predict(inputs[rest])
    r_squared = float(r2_score(outputs[rest], predicted, multioutput="variance_weighted"))
    chance = pd.DataFrame(
        {"direction": n, "score": frame["score"].mean(), "cosine": cosine(edit.values, own.values)}
        for n, (frame, edit) in enumerate(zip(controls, random, strict=True))
    )
    matched = (chance["score"] >= frames[STEERED]["score"].mean() - stats.TIE).sum()
    p_value = float((matched + 1) / (len(chance) + 1))
    alignment = cosine(carried.values, own.values)
    more = (
        f"; {matched} of {len(chance)} random directions do as well ({display.p_value(p_value)}). "
        f"The map from {origin.backend.name.split('/')[-1]} has a held-out R² of {r_squared:z.2f}, "
        f"and the cosine with the model's own direction is {alignment:z.2f}"
    )
    outcome = steering_ruling(frames, record, p_value < stats.SIGNIFICANCE, more)
    by_prompt = pd.concat(controls).groupby(level=0)[["score", "coherent"]].mean()
    table = conditions_table({**frames, RANDOM: by_prompt.assign(unit=list(trials.groups))})
    numbered = {f"random {n}": frame for n, frame in enumerate(controls)}
    replies = stacked(frames | numbered, "condition")
    return ModelTransfer(*outcome, table, record, r_squared, alignment, chance, p_value, replies)


def _thirds(study: Study) -> tuple[list[int], list[int], Trials]:
    """The stimuli to fit the map on, those to test it on, and prompts in no group fitted on."""
    units = study.stimuli.units
    left = np.setdiff1d(units, units[study.parts.fitting])
    chosen = np.random.default_rng([study.seed, 6]).permutation(left)[: len(left) // 2]
    mapped, rest = (np.isin(units, own) for own in (chosen, np.setdiff1d(left, chosen)))
    report = [index for index in study.parts.report if study.parts.groups[index] not in chosen]
    if not report:
        raise InputError("Too few prompts: none is left in a group that nothing is fitted on.")
    trials = study.trials.take(report).at_most(study.options.n_prompts, study.seed)
    return np.flatnonzero(mapped).tolist(), np.flatnonzero(rest).tolist(), trials
