"""Estimates an audit's time, and runs its steps."""

import os
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from intent_interp.analyses.auditing.arguments import auditor_of
from intent_interp.analyses.auditing.auditor import Auditor
from intent_interp.analyses.auditing.estimate import CHAIN, minutes
from intent_interp.analyses.auditing.result import Audit
from intent_interp.analyses.lens import LogitLens, lens_on
from intent_interp.analyses.localization import Localization
from intent_interp.analyses.localization.experiment import localize_study
from intent_interp.core import InputError, require_writable, set_aside
from intent_interp.runtime import AnyModel, on_cluster
from intent_interp.study import shows_keywords_of

NO_SETTING = "localize selected no setting, so there is no steering effect to test"


@shows_keywords_of(auditor_of)
def audit(
    model: AnyModel,
    stimuli: Any,
    *,
    report: str | os.PathLike[str] | None = "audit.html",
    **settings: Any,
) -> Audit:
    """Run `localize` and every control that applies, and write an HTML report.

    The time is estimated first, and heads the progress bar. `estimate_audit` gives it alone, and
    describes the other keywords.

    Args:
        stimuli: `Stimuli`, or anything that `load_stimuli` takes.
        report: The file to write, or `None`. An earlier one is kept, as `audit.1.html`.
    """
    auditor = auditor_of(model, stimuli, **settings)
    if report is not None:
        if Path(report).expanduser().is_dir():
            raise InputError(f"report= names a file, and {report} is a folder.")
        require_writable(Path(report).parent)
    result = run_audit(auditor)
    if report is not None:
        set_aside(Path(report).expanduser())
        result.write_report(report)
    return result


@shows_keywords_of(auditor_of)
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
    """
    auditor = auditor_of(model, stimuli, **settings)
    with on_cluster(auditor.study.options.cluster):
        return minutes(auditor)


def run_audit(auditor: Auditor, estimate: pd.DataFrame | None = None) -> Audit:
    settings = {**auditor.record, "layers": auditor.layers, "alphas": auditor.alphas}
    with auditor.study.running("audit", **settings) as record:
        estimate = minutes(auditor) if estimate is None else estimate
        expected = dict(zip(estimate["step"], estimate["minutes"], strict=True))
        total = sum(expected.values())
        # Shown at once, unlike other bars: it carries the estimate.
        look: dict[str, Any] = {"bar_format": "{desc} {bar} {elapsed}", "leave": False}
        with tqdm(total=total, desc=f"Auditing, about {max(total, 1):.0f} min", **look) as bar:
            findings, skipped, start = {}, [], perf_counter()
            found, lens = _chain(auditor)
            taken = {CHAIN: perf_counter() - start}
            bar.update(expected[CHAIN])
            for step in auditor.steps():
                name, start = step.kind.name, perf_counter()
                is_moot = step.needs_setting and found.layer is None
                if reason := step.lacks or (NO_SETTING if is_moot else None):
                    skipped.append((name, step.kind.claim, reason))
                else:
                    findings[name], taken[name] = step.run(of=found), perf_counter() - start
                bar.update(min(expected.get(name, 0), total - bar.n))
    timing = estimate.assign(minutes_taken=estimate["step"].map(taken) / 60)
    not_run = pd.DataFrame(skipped, columns=["name", "claim", "reason"])
    return Audit(found, lens, findings, not_run, timing, record)


def _chain(auditor: Auditor) -> tuple[Localization, LogitLens]:
    study = auditor.study
    # The audit's own folder and workers are open already.
    inner = replace(study, options=replace(study.options, run_folder=None, cluster=None))
    probing = {"null": "items", "max_folds": len(study.stimuli)} if auditor.is_paper else {}
    found = localize_study(inner, auditor.layers, auditor.alphas, auditor.budget, **probing)
    shown, openers = study.held_out(2 * study.options.n_prompts), study.options.openers
    return found, lens_on(study.runtime, shown, openers, study.stimuli.name, **study.reading)
