"""What the figures of success share: its name, its colours and when too few answers are valid."""

from typing import Any

import pandas as pd

from intent_interp.core import percent
from intent_interp.plots import theme, with_interval
from sync_comm.criteria import LEAST_VALIDITY

TITLE = "Scenes with every answer right"
DEPTH_TITLE = "Relative depth (block)"
# By each name that a route goes by in a figure.
COLOURS = {
    **dict.fromkeys(["write", "Write", "Written at this depth"], 0),
    **dict.fromkeys(["text", "Words as text"], 1),
    **dict.fromkeys(["reassigned", "Reassigned"], theme.CONTROL),
    "Binding probe": 2,
}
WRITE_COLOUR, TEXT_COLOUR, PROBE_COLOUR = (
    theme.series(COLOURS[name])[0] for name in ("write", "text", "Binding probe")
)
INVALID = f"under {percent(LEAST_VALIDITY)} valid"
UNUSABLE = f"unusable: answers<br>{INVALID}"


def is_valid(table: pd.DataFrame) -> pd.Series:
    """Whether enough of each row's answers name an object for its success to count."""
    # A mean of means that is exactly on the line can come out a hair below it.
    return table["validity"].round(9) >= LEAST_VALIDITY


def validity_label(validity: float) -> str:
    """A percentage that is never rounded up onto the line that it falls short of."""
    if LEAST_VALIDITY - 0.005 <= round(validity, 9) < LEAST_VALIDITY:
        return f"{min(validity, LEAST_VALIDITY - 0.001):.1%}"
    return percent(validity)


def hover(heading: str, row: Any) -> str:
    """A row's success and validity, under a heading that is already escaped."""
    return (
        f"<b>{heading}</b>"
        f"<br>success {with_interval(row.success, row.low, row.high)}"
        f"<br>valid answers {validity_label(row.validity)}"
    )


def depth_name(row: Any) -> str:
    """A row's relative depth and its block, for a hover."""
    return f"Depth {row.depth:.3g} (block {row.layer:g})"
