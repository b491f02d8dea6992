"""Is a reply mainly in French?"""

import re
from collections.abc import Sequence

from intent_interp.scoring.scorer import score_each
from intent_interp.scoring.text import any_of, normalize

_FRENCH = any_of(r"le|les|des|du|une|est|et|je|vous|pour|dans|qui|sont|avec|pas|au|aux")
_ENGLISH = any_of(r"the|is|and|of|to|in|you|it|that|are|for|with")


def is_french(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that is mainly in French."""
    return score_each(prompts, replies, _is_french)


def _is_french(reply: str) -> bool:
    text = normalize(reply)
    return len(set(_FRENCH.findall(text))) > 1 + len(re.findall(_ENGLISH, text))
