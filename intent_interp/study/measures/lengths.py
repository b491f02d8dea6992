"""How long a reply must be for its score to settle."""

from collections.abc import Mapping

import pandas as pd

from intent_interp.core import display, stats
from intent_interp.study.effects import SMALLEST

# In tokens. The last is the cap.
LENGTHS = (40, 60, 80, 120, 160, 200)
N_SAMPLE_PROMPTS = 16
# One reply of the sample may still change its score.
MAX_DRIFT = 1 / N_SAMPLE_PROMPTS


def lengths_up_to(longest: int) -> list[int]:
    return [*(length for length in (LENGTHS[0] // 2, *LENGTHS) if length < longest), longest]


def settled_length(scores: Mapping[int, pd.DataFrame]) -> int:
    """The shortest from which the replies score as they do at the longest."""
    longest = max(scores)
    drifting = [
        length
        for length, frame in scores.items()
        if (frame["score"].fillna(0) - scores[longest]["score"].fillna(0)).abs().mean()
        > MAX_DRIFT + stats.TIE
    ]
    return min(length for length in scores if length > max(drifting, default=0))


def cut_note(share: float, length: int) -> str | None:
    if share < SMALLEST:
        return None
    return (
        f"{share:.0%} of the replies were cut at {display.counted(length, 'token')}, and longer "
        "ones could score otherwise"
    )
