"""One sentence on whether a link works, by the SYNC paper's criteria."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from intent_interp.core import stats
from sync_comm.criteria import LEAST_VALIDITY, MARGIN, MIN_SUCCESS
from sync_comm.experiments.scores import lead_in

SUBSTANTIAL_LEAD = 0.2
SIMILAR_WITHIN = 0.03
MORE_FAMILIES = "Use scenes of more families and templates, or fewer routes."
COMPARED = {
    "reassigned": "reassigned directions",
    "word-slots": "one slot per word",
    "band": "the middle band",
    "text": "text",
}


class Decision(NamedTuple):
    """`next_step` is `None` unless the outcome is inconclusive."""

    outcome: str
    verdict: str
    next_step: str | None


def decide(
    table: pd.DataFrame, contrasts: pd.DataFrame, n_clusters: int, *, has_sender: bool = False
) -> Decision:
    routes = {row["route"]: row for _, row in table.iterrows()}
    leads = {row["against"]: row for _, row in contrasts.iterrows()}
    outcome, reason, next_step = "inconclusive", "", None
    if doubt := _doubt(routes, leads, n_clusters, has_sender):
        reason, next_step = doubt
    elif _falls_short(routes["write"]):
        outcome = "does not recover"
    else:
        is_substantial = "band" in leads and _leads(leads["band"], SUBSTANTIAL_LEAD)
        outcome = "recovers substantially" if is_substantial else "recovers"
    return Decision(
        outcome, f"{outcome.capitalize()}{reason}: {_evidence(routes, leads)}.", next_step
    )


def _doubt(
    routes: dict[str, pd.Series], leads: dict[str, pd.Series], n_clusters: int, has_sender: bool
) -> tuple[str, str] | None:
    """Why the outcome is open, if it is, and the next step."""
    write, text = routes.get("write"), routes.get("text")
    if write is None or _falls_short(write):
        if text is not None and cannot_read(text["success"]):
            step = to_make_readable(has_sender) if cannot_read(text["high"]) else _more_scenes(text)
            return f", as {why_unreadable(has_sender, text['high'])}", step
        if write is None:
            return " without the write route", 'Add "write" to routes=.'
        if not _surely_falls_short(write, n_clusters):
            return ", with too few scenes to show that the write falls short", _more_scenes(write)
        return None
    if "reassigned" not in leads:
        return " without the reassigned route", 'Add "reassigned" to routes=.'
    if _leads(leads["reassigned"], 0):
        return None
    if is_untestable(len(leads), n_clusters):
        return ", with too few templates or families to test so many routes", MORE_FAMILIES
    return ", with no significant lead over reassignment", f"Use more than {write['n']} scenes."


def _falls_short(route: pd.Series) -> bool:
    return bool(route["success"] < MIN_SUCCESS or route["validity"] < LEAST_VALIDITY)


def _surely_falls_short(route: pd.Series, n_clusters: int) -> bool:
    """For validity, a cluster's answers count as one."""
    valid = stats.rate(np.full(n_clusters, route["validity"]), np.arange(n_clusters))
    return bool(route["high"] < MIN_SUCCESS or valid.high < LEAST_VALIDITY)


def _more_scenes(route: pd.Series) -> str:
    """As many as would bring the interval to one side of the bar, were the rate to stay."""
    gap = max(abs(route["success"] - MIN_SUCCESS), MARGIN)
    needed = route["n"] * max(((route["high"] - route["low"]) / 2 / gap) ** 2, 2)
    return f"Use about {max(12 * math.ceil(needed / 12), 24)} scenes, not {route['n']}."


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


def why_unreadable(has_sender: bool, text_high: float) -> str:
    """`text_high` is where the interval of the text route ends."""
    of_a_sender = " of the words sent, which may lack the facts" if has_sender else ""
    verb = "cannot" if cannot_read(text_high) else "may be unable to"
    return f"this receiver {verb} do the task even from text{of_a_sender}"


def to_make_readable(has_sender: bool) -> str:
    if has_sender:
        return "Check the sender with score_senders, and the receiver by evaluate with no sender."
    return "Use a larger receiver, or reword the task on development scenes until text succeeds."


def is_untestable(n_tests: int, n_clusters: int) -> bool:
    """By the least p-value that sign flips and Holm's first step allow."""
    return n_tests * 2 / 2**n_clusters >= stats.SIGNIFICANCE


def _leads(contrast: pd.Series, by: float) -> bool:
    lead = lead_in(contrast)
    return lead.is_ahead and lead.mean >= by - stats.TIE
