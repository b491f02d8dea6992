"""`transfer_between_models`: carry a direction into another model through a fitted linear map."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from intent_interp import plots
from intent_interp.analyses.transfer.directions import (
    AWAY,
    STEERED,
    UNSTEERED,
    scores_panel,
    steering_claim,
)
from intent_interp.core import InputError, checks, display, stats
from intent_interp.runtime import AnyModel, require_clean, runtime_of
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    Finding,
    Options,
    PromptSet,
    Study,
    conditions_table,
    mean_score,
    stacked,
    study_of,
    takes_options,
)
from intent_interp.vectors import as_direction, cosine, opposite, turned, warn_if_foreign

RIDGE_PENALTY = 10
OWN, RANDOM = "the model's own direction", "random, carried alike"


@dataclass(frozen=True, eq=False, repr=False)
class ModelTransfer(Finding, kind="model-transfer"):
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


@takes_options()
def transfer_between_models(
    source: AnyModel,
    target: AnyModel,
    stimuli: Stimuli,
    *,
    source_layer: int | None = None,
    n_random: int = 24,
    options: Options,
) -> ModelTransfer:
    """Fit a ridge map from one model's activations to another's, and steer with what it carries.

    The directions are fitted on one third of the groups, the map on another, and the last is for
    the report: on shared stimuli, a map would carry even a meaningless direction to the right one.
    Its outputs may all lie near the label's axis, so the random controls go through it too.
    `of`, `layer` and `alpha` are those of `target`. A `direction` is of `source`, to be carried.

    Args:
        source_layer: Where to read `source`. By default, at the same relative depth.
        n_random: Random directions. It takes 20 for a p-value under 0.05 to be possible.
    """
    given, origin = options.direction, runtime_of(source)
    study = study_of(target, stimuli, replace(options, direction=None), carried=given)
    setting, measure = study.setting, study.measure
    if study.together:
        raise InputError("The map joins one layer to one layer. Give a single layer=.")
    if study.learns and given is None:
        raise InputError(
            "Give the vector to carry as direction=, from learn_direction(source, ...)."
        )
    require_clean(origin.backend, "transfer_between_models")
    if given is not None:
        warn_if_foreign(origin, given)
        given = as_direction(origin, given, study.toward, study.options.site)
    depth = origin.backend.n_layers
    alike = min(round(setting.layer / study.runtime.backend.n_layers * depth), depth - 1)
    source_layer = checks.block(alike if source_layer is None else source_layer, depth)
    shape = (checks.integer(n_random, "n_random", at_least=1), origin.backend.d_model)
    mapped, rest, prompts = _thirds(study)
    settings = {"source": origin.describe(), "source_layer": source_layer, "mapped_stimuli": mapped}
    if given is not None:
        settings["direction"] = {"toward": given.toward, "method": given.method}
    with study.running("transfer_between_models", **setting._asdict(), **settings) as record:
        there, here = (
            study.collect(stimuli, [source_layer], source),
            study.collect(stimuli, [setting.layer]),
        )
        inputs, outputs = (each.values[:, 0].double().numpy() for each in (there, here))
        mapping = Ridge(alpha=RIDGE_PENALTY).fit(inputs[mapped], outputs[mapped])
        r_squared = float(
            r2_score(outputs[rest], mapping.predict(inputs[rest]), multioutput="variance_weighted")
        )
        own, theirs = study.push(), given or study.fit(there.take(study.split.fitting))
        vectors = [
            theirs.at(source_layer).detach().numpy(),
            *np.random.default_rng([study.seed, 3]).normal(size=shape),
        ]
        carried, *random = (turned(own, mapping.coef_ @ vector) for vector in vectors)
        measure = measure.settled_under(carried, record)
        named = {UNSTEERED: [], OWN: own, STEERED: carried, AWAY: opposite(carried)}
        runs = measure.scores(prompts, [*named.values(), *random], "Transfer")
        frames, controls = dict(zip(named, runs, strict=False)), runs[len(named) :]
        chance = pd.DataFrame(
            {
                "direction": n,
                "score": mean_score(frame),
                "cosine": cosine(edit.values, own[0].values),
            }
            for n, (frame, [edit]) in enumerate(zip(controls, random, strict=True))
        )
        matched = (chance["score"] >= mean_score(frames[STEERED]) - stats.TIE).sum()
        p_value = stats.rank_among(mean_score(frames[STEERED]), chance["score"].to_numpy())
        alignment = cosine(carried[0].values, own[0].values)
        more = (
            f"; {matched} of {chance['score'].count()} random directions do as well "
            f"({display.p_value(p_value)}). The map from {origin.backend.name.split('/')[-1]} "
            f"has a held-out R² of {r_squared:z.2f}, and the cosine with the model's own direction "
            f"is {alignment:z.2f}"
        )
        claim = steering_claim(frames, measure, p_value < stats.SIGNIFICANCE, more)
        outcome = measure.ruling(prompts, (carried, []), **claim)
    by_prompt = pd.concat(controls).groupby(level=0)[["score", "coherent"]].mean()
    table = conditions_table(
        {**frames, RANDOM: controls[0].filter(["unit", "letter"]).join(by_prompt)}, measure
    )
    numbered = {f"random {n}": frame for n, frame in enumerate(controls)}
    replies = stacked(frames | numbered, "condition")
    return ModelTransfer(table, record, r_squared, alignment, chance, p_value, replies, **outcome)


def _thirds(study: Study) -> tuple[list[int], list[int], PromptSet]:
    """The stimuli to fit the map on, those to test it on, and prompts in no group fitted on."""
    units, report = study.stimuli.units, study.split.report
    left = np.setdiff1d(units, units[study.split.fitting])
    chosen = np.random.default_rng([study.options.split, 6]).permutation(left)[: len(left) // 2]
    mapped, rest = (np.isin(units, own) for own in (chosen, np.setdiff1d(left, chosen)))
    if not (prompts := report.where(~np.isin(report.groups, chosen))):
        raise InputError("Too few prompts: none is left in a group that nothing is fitted on.")
    prompts = prompts.at_most(study.options.n_prompts, study.seed)
    return np.flatnonzero(mapped).tolist(), np.flatnonzero(rest).tolist(), prompts
