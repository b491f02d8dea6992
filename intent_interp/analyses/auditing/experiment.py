"""Estimates an audit's time, and runs its steps."""

import os
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from intent_interp.analyses.auditing.estimate import CHAIN, minutes
from intent_interp.analyses.auditing.planning import plan_of
from intent_interp.analyses.auditing.proxy import with_proxy_checked
from intent_interp.analyses.auditing.result import Audit
from intent_interp.analyses.auditing.steps import Plan
from intent_interp.analyses.lens import lens_on
from intent_interp.analyses.localization.experiment import (
    BUDGETS,
    localize_study,
)
from intent_interp.cluster import takes_cluster
from intent_interp.errors import InputError
from intent_interp.files import require_writable, set_aside
from intent_interp.runtime import AnyModel

NO_SETTING = "localize selected no setting, so there is no steering effect to test"


@takes_cluster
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
        report: The file to write, or `None`. An earlier one is kept, as `audit.1.html`.
        settings: Those of `estimate_audit`.
    """
    plan, record = plan_of(model, stimuli, **settings)
    if report is not None:
        if Path(report).expanduser().is_dir():
            raise InputError(f"report= names a file, and {report} is a folder.")
        require_writable(Path(report).parent)
    result = run_plan(plan, record, minutes(plan))
    if report is not None:
        set_aside(Path(report).expanduser())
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
        findings = with_proxy_checked(findings, found, shown)
    timing = estimate.assign(minutes_taken=estimate["step"].map(taken) / 60)
    return Audit(
        found,
        lens,
        findings,
        pd.DataFrame(skipped, columns=["name", "claim", "reason"]),
        timing,
        record,
    )
