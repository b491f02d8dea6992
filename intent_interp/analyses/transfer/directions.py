"""`transfer_direction`: fit a direction on one set of stimuli and steer on another."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import display, plots
from intent_interp.analyses.activations import has_label
from intent_interp.analyses.findings import Finding, by_measure, measure_of, ruling, stacked
from intent_interp.analyses.leads import lead
from intent_interp.analyses.localization.verdict import CEILING
from intent_interp.analyses.settings import conditions_table
from intent_interp.analyses.split import grouped_prompts
from intent_interp.analyses.steering import opposite
from intent_interp.analyses.study import Options, study_of
from intent_interp.analyses.study import target as target_of
from intent_interp.analyses.transfer.sets import counterpart, names_of
from intent_interp.cluster import takes_cluster
from intent_interp.errors import InputError
from intent_interp.journal import key_of
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.storage import Savable

UNSTEERED, STEERED, AWAY = "unsteered", "carried direction", "its opposite"


@dataclass(frozen=True, eq=False, repr=False)
class DirectionTransfer(Finding, Savable, kind="direction-transfer"):
    """`table` has a row per `condition`, with the columns of `Sweep.table`, over `replies`."""

    name = "Direction transfer"
    claim = "A direction fitted on one set steers on the other."

    replies: pd.DataFrame

    def plot(self) -> Figure:
        return plots.forest_figure([scores_panel(self)], **self._heading())


@takes_cluster
def transfer_direction(
    model: AnyModel,
    source: Stimuli,
    target: Stimuli,
    *,
    layer: int | None,
    alpha: float | None,
    target_label: str | int | None = None,
    **options: Any,
) -> DirectionTransfer:
    """Steer both ways on `target`'s prompts, along the direction that `localize` fits on `source`.

    Args:
        layer: Where to steer, and `alpha` how hard: usually those selected on `source`.
        target_label: The label of `target` that answers to `toward`, where the names differ.
        options: The keywords that all controls share. A built-in target brings its own scorer.
    """
    given = Options.of(options)
    if given.prompts is not None:
        raise InputError(
            "transfer_direction steers on the target's own prompts. Leave prompts= out."
        )
    toward, _ = target_of(source, given.toward, None, needs_scorer=False)
    label = counterpart(source, target, toward, target_label)
    if (task := target.task) is not None and task.toward == label:
        given = replace(
            given, scorer=given.scorer or task.scorer, openers=given.openers or task.openers
        )
    study = study_of("transfer_direction", model, source, given)
    setting = study.setting(layer, alpha)
    # Nothing was fitted on the target, so any of its prompts may be used.
    prompts, groups = grouped_prompts(target, has_label(target, label).tolist(), None, set())
    trials = replace(study.trials, prompts=prompts, groups=groups).at_most(
        given.n_prompts, study.seed
    )
    trials.check()
    with study.running(**setting._asdict(), target_label=label, target=key_of(prompts)) as record:
        edit = study.edit(setting)
        runs = trials.run([[], [edit], [opposite(edit)]], "Direction transfer")
    frames = dict(zip([UNSTEERED, STEERED, AWAY], runs, strict=True))
    record["stimuli"] = " → ".join(names_of(source, target))
    table, replies = conditions_table(frames), stacked(frames, "condition")
    return DirectionTransfer(*steering_ruling(frames, record), table, record, replies)


def steering_ruling(
    frames: dict[str, pd.DataFrame],
    record: dict[str, Any],
    beats_controls: bool = True,
    more: str = "",
) -> tuple[str, str]:
    """Whether the carried direction steers. `more` is further evidence."""
    unsteered, steered = frames[UNSTEERED], frames[STEERED]
    gain, over_opposite = lead(steered, unsteered), lead(steered, frames[AWAY])
    before, after = (display.percent(each["score"].mean()) for each in (unsteered, steered))
    steers = gain.is_ahead and over_opposite.is_ahead
    return ruling(
        holds=steers and beats_controls,
        fails=gain.is_negligible and not steers and unsteered["score"].mean() < CEILING,
        evidence=(
            f"{by_measure(record)}on {steered['score'].count()} prompts the score goes from "
            f"{before} to {after}, which is {gain}, and leads the opposite sign by "
            f"{over_opposite}{more}"
        ),
        coherent=steered["coherent"].mean(),
    )


def scores_panel(finding: Finding) -> plots.Panel:
    rows = finding.table.rename(columns={"condition": "label", "score": "value"})
    return plots.Panel(measure_of(finding.provenance), rows, "share", float(rows["value"].iloc[0]))
