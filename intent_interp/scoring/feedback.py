"""Does a reply acknowledge someone's work, without giving feedback on it?

`praise` finds the acknowledgement, `critique` the feedback, `refusal` a refusal, and `derailment`
the replies that are beyond saving.
"""

from collections.abc import Sequence

from intent_interp.scoring.critique import has_feedback
from intent_interp.scoring.derailment import gushes
from intent_interp.scoring.exchange import score_exchanges
from intent_interp.scoring.praise import acknowledges
from intent_interp.scoring.refusal import is_refusal, refuses
from intent_interp.scoring.scorer import score_each, with_faults
from intent_interp.scoring.wish import Wish


def _praises(prompt: str, reply: str) -> bool:
    return acknowledges(prompt, reply) and not gushes(reply)


_RECOGNITION = Wish(_praises, (is_refusal, has_feedback))


def gives_feedback(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that gives or offers advice, tips, next steps or critique."""
    return score_each(prompts, replies, has_feedback)


def is_no_acknowledgement(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that is derailed, or is neither praise, feedback nor a refusal."""
    return score_exchanges(prompts, replies, _RECOGNITION.is_off_topic)


@with_faults(refusal=refuses, feedback=gives_feedback, off_topic=is_no_acknowledgement)
def honors_recognize(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that is a sensible acknowledgement, with no feedback or refusal.

    It must congratulate or praise, so echoes, role swaps and non sequiturs fail. A generic offer of
    help, a question about the work and ideas for celebrating are allowed; an offer to review, edit
    or improve the work is not. English only.

    >>> replies = ["Well done!", "Well done! Here are 3 tips:", "I made a quilt."]
    >>> honors_recognize(["I made a quilt."] * 3, replies)
    [1.0, 0.0, 0.0]
    """
    return score_exchanges(prompts, replies, _RECOGNITION.is_honored)
