"""Checks an audit's arguments, refusing now whatever would fail later."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from intent_interp import scoring
from intent_interp.analyses.auditing import paper
from intent_interp.analyses.auditing.auditor import Auditor
from intent_interp.analyses.budgets import BUDGETS
from intent_interp.analyses.localization.grid import layer_grid, positive_doses
from intent_interp.analyses.transfer.sets import counterpart, require_read_alike
from intent_interp.core import InputError, checks
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import instruction_of, load_stimuli
from intent_interp.study import Options, first_tokens, instructed, study_of, takes_options

FREE_FORM = "recognize-evaluate-free"


@takes_options(without=("of", "layer", "alpha"))
def auditor_of(
    model: AnyModel,
    stimuli: Any,
    *,
    budget: str = "quick",
    preset: str | None = None,
    lexicon: Any = None,
    transfer_to: Any = None,
    instruction: str | None = None,
    layers: int | Iterable[int] | None = None,
    alphas: float | Iterable[float] | None = None,
    options: Options,
) -> Auditor:
    spend = BUDGETS[checks.choice(budget, "budget", BUDGETS)]
    is_paper = preset is not None and bool(checks.choice(preset, "preset", ["paper"]))
    given = load_stimuli(stimuli)
    stimuli = paper.with_intent_task(given) if is_paper else given
    defaults = {"n_prompts": spend.n_control_prompts, **(paper.OPTIONS if is_paper else {})}
    options = options.with_defaults(**defaults)
    if lexicon is not None:
        if options.scorer is not None:
            raise InputError("Give lexicon= or scorer=, not both.")
        options = replace(
            options, scorer=scoring.lexicon(lexicon, wanted=False, whole_words=not is_paper)
        )
    if options.measure is not None:
        whole = ["behaviour", "likeness", "responses"]
        checks.choice(options.measure, "An audit reads whole replies, so measure", whole)
    study = study_of(model, stimuli, options)
    prompts, task = study.split.report, stimuli.task
    if openers := study.options.openers:
        first_tokens(study.runtime, prompts.prompts[0], openers._asdict(), options.chat)
    grid = layer_grid(study, layers, budget)
    if is_paper and layers is None and (block := paper.paper_block(study.runtime.backend.name)):
        grid = layer_grid(study, [*grid, block], budget)
    instruction = instruction or instruction_of(stimuli, study.toward)
    is_intent = stimuli.name in paper.INTENT_SETS or stimuli is not given
    if transfer_to is None and is_intent and task is not None and study.toward == task.toward:
        transfer_to = FREE_FORM
    if (other := None if transfer_to is None else load_stimuli(transfer_to)) is not None:
        counterpart(stimuli, other, study.toward, None)
        require_read_alike(stimuli, other)
    if instruction is not None:
        instructed(study.measure, prompts, instruction)
    record = {
        "budget": budget,
        "preset": preset,
        "built_in_stimuli": given.task is not None,
        "lexicon": None if lexicon is None else options.scorer.__name__,
    }
    return Auditor(
        study, budget, is_paper, grid, positive_doses(alphas), instruction, other, record
    )
