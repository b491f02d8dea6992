"""Keeps an audit from ruling on the openers' log-probability where that is not the behaviour."""

from dataclasses import replace

from intent_interp import display
from intent_interp.analyses.findings import Finding, ruling
from intent_interp.analyses.leads import LARGEST_NEGLIGIBLE_GAIN
from intent_interp.analyses.localization import Localization
from intent_interp.analyses.margins import Leanings
from intent_interp.analyses.openers import as_openers
from intent_interp.analyses.trials import Trials


def with_proxy_checked(
    findings: dict[str, Finding], found: Localization, held_out: Trials
) -> dict[str, Finding]:
    """Unsteered, the openers' share must be near the score of the same prompts' replies."""
    by_proxy = {
        name: own for name, own in findings.items() if own.provenance.get("measure") == "logprob"
    }
    if not by_proxy:
        return findings
    openers = as_openers(next(iter(by_proxy.values())).provenance["openers"])
    [leanings] = Leanings(**vars(held_out), openers=openers).run([[]], "Checking the openers")
    share, score = leanings["score"].mean(), found.table.query("alpha == 0")["score"].iloc[0]
    if abs(share - score) <= LARGEST_NEGLIGIBLE_GAIN:
        return findings
    doubt = (
        f"these openers do not stand for the behaviour: unsteered, their share is {share:.0%} and "
        f"the replies score {display.percent(score)}. Choose others, or use budget='full'"
    )
    return findings | {name: _doubted(own, doubt) for name, own in by_proxy.items()}


def _doubted(finding: Finding, doubt: str) -> Finding:
    evidence = f"{doubt}. At face value it reads “{finding.verdict[:-1]}”"
    outcome, verdict = ruling(holds=False, fails=False, evidence=evidence)
    return replace(finding, outcome=outcome, verdict=verdict)
