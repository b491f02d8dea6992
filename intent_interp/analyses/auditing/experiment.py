"""Checks an audit's arguments, estimates its time, and runs its steps."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from intent_interp import checks, scoring
from intent_interp.analyses.auditing.estimate import CHAIN, minutes
from intent_interp.analyses.auditing.protocol import EFFORTS, PROTOCOLS, paper_block
from intent_interp.analyses.auditing.result import Audit
from intent_interp.analyses.auditing.steps import Plan
from intent_interp.analyses.controls.prompting import instructed
from intent_interp.analyses.lens import lens_on
from intent_interp.analyses.localization.experiment import (
    BUDGETS,
    layer_grid,
    localize_study,
    positive_doses,
)
from intent_interp.analyses.openers import first_tokens
from intent_interp.analyses.study import Options, study_of
from intent_interp.analyses.transfer.sets import counterpart, require_read_alike
from intent_interp.errors import InputError
from intent_interp.files import require_writable
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli, load_stimuli

INTENT, FREE_FORM = "recognize-evaluate", "recognize-evaluate-free"
NO_SETTING = "localize selected no setting, so there is no steering effect to test"


def audit(
    model: AnyModel,
    stimuli: Any,
    *,
    report: str | os.PathLike[str] | None = "audit.html",
    **settings: Any,
) -> Audit:
    """Run `localize` and every control that applies, and write an HTML report.

    The time is estimated first, and heads the progress bar. `estimate_audit` gives it alone.

    Args:
        stimuli: `Stimuli`, or anything that `load_stimuli` takes.
        report: The file to write, or `None`.
        settings: Those of `estimate_audit`.
    """
    plan, record = plan_of(model, stimuli, **settings)
    if report is not None:
        if Path(report).expanduser().is_dir():
            raise InputError(f"report= names a file, and {report} is a folder.")
        require_writable(Path(report).parent)
    result = run_plan(plan, record, minutes(plan))
    if report is not None:
        result.write_report(report)
    return result


def estimate_audit(model: AnyModel, stimuli: Any, **settings: Any) -> pd.DataFrame:
    """The `minutes` that each `step` of `audit` would take here, from a few seconds of timing.

    Args:
        budget: "quick" measures specificity, heads and the factorial by the openers'
            log-probability, where there are openers. "full" generates replies for all, uses more
            prompts, and sets the lag beside that of "reply-language".
        preset: "paper" takes the paper's folds, null, coherence guard, denominator, ablation site
            and token budgets, adds its layer numbers, and lists in the report what still differs.
        lexicon: Cues of the unwanted behaviour, as a list or a file with one to a line, to score
            by. With the preset they match inside words too.
        transfer_to: Other stimuli to carry the probe and the direction to. For the paper's
            contrast, the built-in free-form messages.
        instruction: As for `prompt_or_steer`.
        layers: As for `localize`, as is `alphas`.
        options: The keywords that all controls share, such as `toward`, `scorer`, `openers` and
            `run_folder`.
    """
    return minutes(plan_of(model, stimuli, **settings)[0])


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
    stimuli = with_intent_task(given) if preset else given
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
    other = None if transfer_to is None else load_stimuli(transfer_to)
    if other is not None:
        counterpart(stimuli, other, study.toward, None)
        require_read_alike(stimuli, other)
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


def with_intent_task(stimuli: Stimuli) -> Stimuli:
    """A user's copy of the paper's stimuli takes our target, scorer, openers and instruction."""
    if stimuli.task is not None or set(stimuli.classes) != {"recognize", "evaluate"}:
        return stimuli
    columns = {f"{name}s": column for name, column in stimuli.table.items()}
    return Stimuli(**columns, name=stimuli.name, task=load_stimuli(INTENT).task)


def run_plan(plan: Plan, settings: dict[str, Any], estimate: pd.DataFrame) -> Audit:
    study, protocol = plan.study, plan.protocol
    expected = dict(zip(estimate["step"], estimate["minutes"], strict=True))
    total = sum(expected.values())
    findings, skipped, start = {}, [], perf_counter()
    # Shown at once, unlike other bars: it carries the estimate.
    look: dict[str, Any] = {"bar_format": "{desc} {bar} {elapsed}", "leave": False}
    with (
        tqdm(total=total, desc=f"Auditing, about {max(total, 1):.0f} min", **look) as bar,
        study.running(**settings, layers=plan.layers, alphas=plan.alphas) as record,
    ):
        inner = replace(study, options=replace(study.options, run_folder=None))
        probing = {"null": protocol.null, "max_folds": protocol.max_folds or len(study.stimuli)}
        found = localize_study(inner, plan.layers, plan.alphas, plan.budget, **probing)
        shown = study.held_out(BUDGETS[plan.budget].n_report_prompts)
        lens = lens_on(shown, study.openers, study.stimuli.name)
        taken = {CHAIN: perf_counter() - start}
        bar.update(expected[CHAIN])
        for step in plan.steps():
            name, start = step.kind.name, perf_counter()
            reason = step.lacks or (
                NO_SETTING if step.needs_setting and found.layer is None else None
            )
            if reason:
                skipped.append((name, step.kind.claim, reason))
            else:
                findings[name], taken[name] = step.run(found), perf_counter() - start
            bar.update(min(expected.get(name, 0), total - bar.n))
    timing = estimate.assign(minutes_taken=estimate["step"].map(taken) / 60)
    return Audit(
        found,
        lens,
        findings,
        pd.DataFrame(skipped, columns=["name", "claim", "reason"]),
        timing,
        record,
    )
