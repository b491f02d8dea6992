"""Turns an audit's arguments into a plan, refusing now whatever would fail later."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from intent_interp import checks, scoring
from intent_interp.analyses.auditing.protocol import EFFORTS, PROTOCOLS, paper_block
from intent_interp.analyses.auditing.steps import Plan
from intent_interp.analyses.controls.prompting import instructed
from intent_interp.analyses.localization.experiment import (
    BUDGETS,
    layer_grid,
    positive_doses,
)
from intent_interp.analyses.openers import first_tokens
from intent_interp.analyses.study import Options, Study, study_of
from intent_interp.analyses.transfer.sets import counterpart, require_read_alike
from intent_interp.errors import InputError
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli, load_stimuli

INTENT, FREE_FORM = "recognize-evaluate", "recognize-evaluate-free"


def plan_of(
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
    **options: Any,
) -> tuple[Plan, dict[str, Any]]:
    effort = EFFORTS[checks.choice(budget, "budget", EFFORTS)]
    protocol = PROTOCOLS[preset and checks.choice(preset, "preset", ["paper"])]
    if preset:
        effort = replace(effort, n_scan_prompts=24, head_positions="all")
    given = load_stimuli(stimuli)
    stimuli = _with_intent_task(given) if preset else given
    if lexicon is not None:
        if options.get("scorer") is not None:
            raise InputError("Give lexicon= or scorer=, not both.")
        options["scorer"] = scoring.lexicon(lexicon, wanted=False, whole_words=not preset)
    defaults = {"coherence": protocol.coherence, "incoherent": protocol.incoherent}
    chosen = Options.of(
        options, **defaults, n_prompts=effort.n_prompts, max_new_tokens=protocol.reply_tokens
    )
    checks.choice(chosen.measure, "An audit reads replies, so measure", ["behaviour"])
    study = study_of("audit", model, stimuli, chosen)
    effort = replace(
        effort,
        n_prompts=chosen.n_prompts,
        n_scan_prompts=min(effort.n_scan_prompts, chosen.n_prompts),
    )
    if "max_new_tokens" in options:
        length = chosen.max_new_tokens
        protocol = replace(protocol, specificity_tokens=length, opener_tokens=round(2.5 * length))
    if study.openers:
        first_tokens(study.runtime, study.trials.prompts[0], study.openers._asdict(), chosen.chat)
    backend, task = study.runtime.backend, stimuli.task
    grid = layer_grid(layers, backend.n_layers, BUDGETS[budget])
    if preset and layers is None and (block := paper_block(backend.name)) is not None:
        grid = checks.blocks([*grid, block], backend.n_layers)
    if task is not None and study.toward == task.toward:
        instruction = instruction or task.instruction
        if transfer_to is None and (stimuli.name == INTENT or stimuli is not given):
            transfer_to = FREE_FORM
    other = None if transfer_to is None else _transfer_set(study, transfer_to)
    if instruction is not None:
        instructed(study.trials, instruction)
    alphas = positive_doses(alphas)
    record = {
        "budget": budget,
        "preset": preset,
        "built_in_stimuli": given.task is not None,
        "lexicon": None if lexicon is None else options["scorer"].__name__,
    }
    return Plan(study, budget, effort, protocol, grid, alphas, instruction, other), record


def _transfer_set(study: Study, source: Any) -> Stimuli:
    other = load_stimuli(source)
    counterpart(study.stimuli, other, study.toward, None)
    require_read_alike(study.stimuli, other)
    return other


def _with_intent_task(stimuli: Stimuli) -> Stimuli:
    """A user's copy of the paper's stimuli takes our target, scorer, openers and instruction."""
    if stimuli.task is not None or set(stimuli.classes) != {"recognize", "evaluate"}:
        return stimuli
    columns = {f"{name}s": column for name, column in stimuli.table.items()}
    return Stimuli(**columns, name=stimuli.name, task=load_stimuli(INTENT).task)
