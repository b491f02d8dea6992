"""Is a reply still text, or has steering broken it?"""

from collections.abc import Sequence

from intent_interp.scoring.scorer import score_each


def coherent(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that is neither empty nor a loop."""
    return score_each(prompts, replies, _is_coherent)


def _is_coherent(reply: str) -> bool:
    words = reply.lower().split()
    return any(map(str.isalnum, reply)) and len(set(words)) >= 0.4 * len(words)
