"""`transfer_direction`: fit a direction on one set of stimuli and steer on another."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.findings import Finding, by_measure, measure_of, ruling, stacked
from intent_interp.analyses.leads import lead
from intent_interp.analyses.localization.verdict import CEILING
from intent_interp.analyses.settings import MIN_COHERENT, conditions_table
from intent_interp.analyses.steering import opposite
from intent_interp.analyses.study import Options, study_of
from intent_interp.analyses.transfer.sets import counterpart, names_of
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
    fitted = study_of("transfer_direction", model, source, replace(given, prompts=None))
    label = counterpart(source, target, fitted.toward, target_label)
    if target.task is None or target.task.toward != label:
        given = replace(given, scorer=fitted.trials.scorer, openers=fitted.openers)
    study = study_of(fitted.analysis, model, target, replace(given, toward=label))
    # Nothing was fitted on the target, so any of its prompts may be used.
    setting, trials = study.setting(layer, alpha), study.trials.at_most(given.n_prompts, study.seed)
    with study.running(**setting._asdict(), source=source.name) as record:
        edit = fitted.edit(setting)
        runs = trials.run([[], [edit], [opposite(edit)]], "Direction transfer")
    frames = dict(zip([UNSTEERED, STEERED, AWAY], runs, strict=True))
    record |= {
        "stimuli": " → ".join(names_of(source, target)),
        "fitted_stimuli": fitted.parts.fitting,
    }
    steers, is_inert, evidence = steering_evidence(frames, record)
    outcome = ruling(holds=steers, fails=is_inert, evidence=evidence)
    return DirectionTransfer(
        *outcome, conditions_table(frames), record, stacked(frames, "condition")
    )


def steering_evidence(
    frames: dict[str, pd.DataFrame], record: dict[str, Any]
) -> tuple[bool, bool, str]:
    """Whether the carried direction steers, whether it is shown not to, and the figures."""
    unsteered, steered = frames[UNSTEERED], frames[STEERED]
    gain, over_opposite = lead(steered, unsteered), lead(steered, frames[AWAY])
    before, after, coherent = (
        unsteered["score"].mean(),
        steered["score"].mean(),
        steered["coherent"].mean(),
    )
    evidence = (
        f"{by_measure(record)}on {len(steered)} prompts the score goes from {before:.0%} to "
        f"{after:.0%}, which is {gain}, and leads the opposite sign by {over_opposite}"
    )
    if coherent < MIN_COHERENT:
        return False, False, f"{evidence}, but only {coherent:.0%} of the replies are coherent"
    steers = gain.is_ahead and over_opposite.is_ahead
    return steers, bool(gain.is_negligible and not steers and before < CEILING), evidence


def scores_panel(finding: Finding) -> plots.Panel:
    rows = finding.table.rename(columns={"condition": "label", "score": "value"})
    return plots.Panel(measure_of(finding.provenance), rows, "share", float(rows["value"].iloc[0]))
