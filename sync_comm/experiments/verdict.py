"""One sentence on whether a link works, by the SYNC paper's criteria."""

import pandas as pd

from intent_interp import stats
from sync_comm.experiments.scores import MIN_SUCCESS, MIN_VALIDITY

SUBSTANTIAL_LEAD = 0.2
SIMILAR_WITHIN = 0.03


def decide(table: pd.DataFrame, contrasts: pd.DataFrame) -> tuple[str, str]:
    """The outcome and its sentence."""
    routes = {row["route"]: row for _, row in table.iterrows()}
    leads = {row["against"]: row for _, row in contrasts.iterrows()}
    write = routes["write"]
    evidence = (
        f"the write succeeds in {write['success']:.0%} of {write['n']} scenes "
        f"(95% interval {write['low']:.0%} to {write['high']:.0%})"
    )
    others = {"reassigned": "reassigned directions", "band": "the middle band", "text": "text"}
    if rates := [
        f"{routes[r]['success']:.0%} for {words}" for r, words in others.items() if r in routes
    ]:
        evidence += f", against {', '.join(rates)}"
    if "text" in leads and max(-leads["text"]["low"], leads["text"]["high"]) <= SIMILAR_WITHIN:
        evidence += ", which it is similar to"
    if write["validity"] < MIN_VALIDITY:
        evidence += f"; only {write['validity']:.0%} of its answers name an object"

    if write["success"] < MIN_SUCCESS or write["validity"] < MIN_VALIDITY:
        if "text" in routes and cannot_read(routes["text"]["success"]):
            return (
                "inconclusive",
                f"Inconclusive, as this receiver cannot do the task even from text: {evidence}.",
            )
        return "does not recover", f"Does not recover: {evidence}."
    if "reassigned" not in leads:
        return "inconclusive", f"Inconclusive without the reassigned route: {evidence}."
    if not _leads(leads["reassigned"], 0):
        return (
            "inconclusive",
            f"Inconclusive, with no significant lead over reassignment: {evidence}.",
        )
    if "band" in leads and _leads(leads["band"], SUBSTANTIAL_LEAD):
        return "recovers substantially", f"Recovers substantially: {evidence}."
    return "recovers", f"Recovers: {evidence}."


def cannot_read(text_success: float) -> bool:
    return bool(text_success < MIN_SUCCESS)


def _leads(contrast: pd.Series, by: float) -> bool:
    lead = contrast["lead"]
    return bool(lead > 0 and lead >= by - stats.TIE and contrast["p_holm"] < stats.SIGNIFICANCE)
