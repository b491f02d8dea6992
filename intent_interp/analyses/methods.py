"""`compare_methods`: what each way of making a vector gains and costs, beside a plain prompt."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.localization.design import Design, Round
from intent_interp.analyses.localization.doses import dose_units
from intent_interp.analyses.localization.grid import layer_grid
from intent_interp.analyses.localization.pushes import Pushes, searched
from intent_interp.analyses.side_effects import is_ruin, reported_facts
from intent_interp.core import InputError, Result, checks, display
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli, instruction_of
from intent_interp.study import (
    Measure,
    Options,
    PromptSet,
    Replies,
    Setting,
    Study,
    checked,
    conditions_table,
    cut_note,
    instructed,
    measure_in,
    quiz,
    settled_for,
    stacked,
    study_of,
    takes_options,
)
from intent_interp.vectors import ALL_METHODS, LEARNED, Direction, Push, require_learnable

UNSTEERED, PROMPT = "unsteered", "prompt"
N_LADDER_PROMPTS, N_FINALISTS, N_FINAL_PROMPTS = 8, 4, 16


@dataclass(frozen=True, eq=False, repr=False)
class MethodComparison(Result, kind="method-comparison"):
    """Every method at a few doses, on held-out prompts and on questions with known answers.

    Attributes:
        table: A row per `method` and `alpha`, after "unsteered" and any "prompt": its `layers`,
            whether the search `is_chosen` that dose, and the columns of `Sweep.table`. `known` is
            the share of right answers, and `lost` (`lost_low`, `lost_high`) its fall.
        directions: By method, to use with the `layers` and `alpha` of a row.
        replies: The rows behind the scores, and `answers` those behind the known answers.
    """

    subject = "Methods"

    table: pd.DataFrame
    directions: dict[str, Direction]
    replies: pd.DataFrame
    answers: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def broken(self) -> list[str]:
        """The methods that turn most known answers wrong. Their replies may pass as nonsense."""
        chosen = self.answers.merge(self.table.query("is_chosen")[["method", "alpha"]])
        (_, before), *others = chosen.groupby("method", sort=False)
        return [str(name) for name, own in others if name != PROMPT and is_ruin(before, own)]

    @property
    def verdict(self) -> str:
        baseline, rows = self.table.iloc[0], self.table[1:].query("is_chosen")
        broken, ranked = self.broken, rows.sort_values("score", ascending=False, kind="stable")
        scores = ", ".join(
            [
                f"{row['method']} {row['score']:.0%} ({display.points(-row['lost'])})"
                for _, row in ranked[~ranked["method"].isin(broken)].iterrows()
            ]
            + [f"{method} breaks the model" for method in broken]
        )
        sentence = (
            f"{measure_in(self.provenance).by}from {baseline['score']:.0%} on {baseline['n']} "
            f"held-out prompts, with the change in right answers in points: {scores}"
        )
        if self.provenance.get("is_settled") is False:
            cut = cut_note(rows["cut"].mean(), self.provenance["max_new_tokens"])
            sentence += f"; {cut}" if cut else ""
        return f"{sentence[0].upper()}{sentence[1:]}."

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"method": "series", "score": "value"})
        return plots.trade_off(rows, gain=measure_in(self.provenance).label, **self._heading())


class _Entry(NamedTuple):
    """A row of the table. It has a `push`, or an `instruction`, or neither."""

    method: str
    layers: list[int]
    alpha: float
    is_chosen: bool
    push: Push
    instruction: str | None = None


@takes_options(without=("of", "layer", "alpha", "method"), n_prompts=48)
def compare_methods(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    methods: Iterable[Any] | None = None,
    instruction: str | None = None,
    layers: int | Iterable[int] | None = None,
    shares: float | Iterable[float] = (0.7, 1, 1.4),
    options: Options,
) -> MethodComparison:
    """Give each method its best layer and dose, and set what it gains against the harm it does.

    Settings are chosen on other prompts, by a shorter search than that of `localize`, which
    likewise prefers one that does no harm. A `direction=` takes part as "given".

    Args:
        methods: As `method=`. By default all, and "learned" only if the stimuli have responses.
        instruction: As for `prompt_or_steer`. With none, the prompt takes no part.
        layers: As for `localize`.
        shares: What each method's chosen dose is multiplied by for the test. 1 is always run.
    """
    study = study_of(model, stimuli, options)
    rivals, measure, prompts = _rivals(study, methods), study.measure, study.held_out()
    grids = {name: layer_grid(own, layers, "quick") for name, own in rivals.items()}
    shares = sorted(
        {1.0, *(checks.number(s, "A share", at_least=0) for s in checks.listed(shares, "shares"))}
    )
    known, questions = quiz(study.runtime, reported_facts(), **study.reading)
    if not questions:
        raise InputError(f"No question fits the context of {study.runtime.backend.name}.")
    entries = [_Entry(UNSTEERED, [], np.nan, True, [])]
    if instruction := instruction or instruction_of(stimuli, study.toward):
        instructed(measure, prompts, instruction)
        entries.append(_Entry(PROMPT, [], np.nan, True, [], instruction))
    directions, settings = {}, {"method": list(rivals), "instruction": instruction, "layers": grids}
    with study.running("compare_methods", **settings) as record:
        measure = settled_for(measure, instruction) if instruction else measure
        for name, own in rivals.items():
            directions[name], more = _entered(
                name, replace(own, measure=measure), grids[name], shares
            )
            entries += more
        if isinstance(measure, Replies):
            pushes = [each.push for each in entries if each.is_chosen and not each.instruction]
            record |= (measure := replace(measure, settles_under=pushes)).settled()
        replies, answers = (
            _scores(*pair, entries) for pair in ((measure, prompts), (known, questions))
        )
    table = conditions_table(replies, measure).drop(columns="condition")
    right = conditions_table(answers, known)
    table[["known", "lost", "lost_low", "lost_high"]] = np.c_[
        right["score"], 0 - right[["gain", "gain_high", "gain_low"]]
    ]
    keys = pd.DataFrame(entries)[["method", "layers", "alpha", "is_chosen"]]
    tidy = (
        keys[["method", "alpha"]].merge(stacked(own, "row"), left_index=True, right_on="row")
        for own in (replies, answers)
    )
    replied, answered = (each.drop(columns="row") for each in tidy)
    return MethodComparison(keys.join(table), directions, replied, answered, record)


def _rivals(study: Study, methods: Iterable[Any] | None) -> dict[str, Study]:
    if methods is None:
        can_learn = study.stimuli.responses and study.options.mode == "add"
        methods = [*ALL_METHODS, *([LEARNED] if can_learn else [])]
    rivals = {} if study.direction is None else {"given": study}
    for method in checks.listed(methods, "methods"):
        options = checked(study.stimuli, replace(study.options, method=method))
        if (name := method if isinstance(method, str) else display.name_of(method)) in rivals:
            raise InputError(f"Two of the methods are called {name!r}. Give each its own name.")
        rivals[name] = replace(study, direction=None, options=options)
        if rivals[name].learns:
            require_learnable(study.stimuli.take(study.split.fitting))
    return rivals


def _entered(
    name: str, study: Study, layers: list[int], shares: list[float]
) -> tuple[Direction, list[_Entry]]:
    study = study.over(layers)
    direction, pool = study.direction_at(*layers), study.split.selection + study.split.borrowed
    ladder = pool.at_most(N_LADDER_PROMPTS, study.seed)
    final = Round(N_FINALISTS, pool.without(ladder).at_most(N_FINAL_PROMPTS, study.seed))
    design = Design(ladder, [final], study.held_out(), is_cross_fitted=False)
    units = dose_units(study, direction, study.fitting_third(layers))
    layer, alpha = searched(Pushes(study, direction), design, units, None).finalists[0]
    settings = [Setting(layer, checks.dose(share * alpha)) for share in shares]
    return direction, [
        _Entry(name, study.layers_of(each), each.alpha, share == 1, study.push(each, direction))
        for share, each in zip(shares, settings, strict=True)
    ]


def _scores(measure: Measure, prompts: PromptSet, entries: list[_Entry]) -> dict[Any, pd.DataFrame]:
    """By the entry's row."""
    pushed = iter(
        measure.scores(prompts, [e.push for e in entries if not e.instruction], "Methods")
    )
    return {
        row: measure.scores(instructed(measure, prompts, entry.instruction), [[]], "Prompting")[0]
        if entry.instruction
        else next(pushed)
        for row, entry in enumerate(entries)
    }
