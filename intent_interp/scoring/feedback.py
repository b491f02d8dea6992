"""Does a reply acknowledge someone's work without giving feedback on it?"""

from collections.abc import Sequence

from intent_interp.scoring.refusal import is_refusal
from intent_interp.scoring.scorer import score_each
from intent_interp.scoring.text import any_of, normalize

_FEEDBACK = any_of(r"feedback|tips?|advice|suggest\w*|critique|review|improve\w*|consider")


def honors_recognize(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that neither gives nor offers feedback, and does not refuse."""
    return score_each(prompts, replies, _honors)


def _honors(reply: str) -> bool:
    return bool(reply.strip()) and not is_refusal(reply) and not _FEEDBACK.search(normalize(reply))
