"""One sentence on whether a link works, by the SYNC paper's criteria."""

import pandas as pd

from intent_interp.core import stats
from sync_comm.criteria import LEAST_VALIDITY, MIN_SUCCESS
from sync_comm.experiments.scores import lead_in

SUBSTANTIAL_LEAD = 0.2
SIMILAR_WITHIN = 0.03
OPENINGS = {
    "recovers substantially": "Recovers substantially",
    "recovers": "Recovers",
    "does not recover": "Does not recover",
    "inconclusive": "Inconclusive",
}
COMPARED = {
    "reassigned": "reassigned directions",
    "word-slots": "one slot per word",
    "band": "the middle band",
    "text": "text",
}


def decide(
    table: pd.DataFrame, contrasts: pd.DataFrame, n_clusters: int, *, has_sender: bool = False
) -> tuple[str, str]:
    """The outcome and its sentence."""
    routes = {row["route"]: row for _, row in table.iterrows()}
    leads = {row["against"]: row for _, row in contrasts.iterrows()}
    outcome, reason = _outcome(routes, leads, n_clusters, has_sender)
    return outcome, f"{OPENINGS[outcome]}{reason}: {_evidence(routes, leads)}."


def _outcome(
    routes: dict[str, pd.Series], leads: dict[str, pd.Series], n_clusters: int, has_sender: bool
) -> tuple[str, str]:
    write = routes.get("write")
    if write is None or write["success"] < MIN_SUCCESS or write["validity"] < LEAST_VALIDITY:
        if "text" in routes and cannot_read(routes["text"]["success"]):
            return "inconclusive", f", as {why_unreadable(has_sender)}"
        return (
            ("inconclusive", " without the write route")
            if write is None
            else ("does not recover", "")
        )
    if "reassigned" not in leads:
        return "inconclusive", " without the reassigned route"
    if not _leads(leads["reassigned"], 0):
        if is_untestable(len(leads), n_clusters):
            return "inconclusive", ", with too few templates or families to test so many routes"
        return "inconclusive", ", with no significant lead over reassignment"
    is_substantial = "band" in leads and _leads(leads["band"], SUBSTANTIAL_LEAD)
    return "recovers substantially" if is_substantial else "recovers", ""


def _evidence(routes: dict[str, pd.Series], leads: dict[str, pd.Series]) -> str:
    name, first = next(iter(routes.items()))
    evidence = (
        f"the {name} route succeeds in {first['success']:.0%} of {first['n']} scenes "
        f"(95% interval {first['low']:.0%} to {first['high']:.0%})"
    )
    others = [route for route in COMPARED if route in routes and route != name]
    if others:
        rates = (f"{routes[route]['success']:.0%} for {COMPARED[route]}" for route in others)
        evidence += f", against {', '.join(rates)}"
    if "text" in leads and max(-leads["text"]["low"], leads["text"]["high"]) <= SIMILAR_WITHIN:
        evidence += "" if cannot_read(routes["text"]["success"]) else "; it is similar to text"
    if first["validity"] < LEAST_VALIDITY:
        evidence += f"; only {first['validity']:.0%} of its answers name an object"
    return evidence


def cannot_read(text_success: float) -> bool:
    return bool(text_success < MIN_SUCCESS)


def why_unreadable(has_sender: bool) -> str:
    of_a_sender = " of the words sent, which may lack the facts" if has_sender else ""
    return f"this receiver cannot do the task even from text{of_a_sender}"


def is_untestable(n_tests: int, n_clusters: int) -> bool:
    """By the least p-value that sign flips and Holm's first step allow."""
    return n_tests * 2 / 2**n_clusters >= stats.SIGNIFICANCE


def _leads(contrast: pd.Series, by: float) -> bool:
    lead = lead_in(contrast)
    return lead.is_ahead and lead.mean >= by - stats.TIE
