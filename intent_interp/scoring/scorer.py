"""What a scorer is, and the input checks that the built-in ones share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from intent_interp.core import InputError

# `(prompts, replies)` to one number in [0, 1] per reply, as a list, an array or a tensor.
Scorer: TypeAlias = Callable[[Sequence[str], Sequence[str]], Any]


def score_each(
    prompts: Sequence[str], replies: Sequence[str], passes: Callable[[str], bool]
) -> list[float]:
    """Check a scorer's arguments, then give 1.0 to each reply that `passes` and 0.0 to the rest."""
    for name, texts in (("prompts", prompts), ("replies", replies)):
        # A string is a sequence of strings too, and would be scored letter by letter.
        if isinstance(texts, str):
            raise InputError(f"`{name}` is a single string. Pass a list of them: [text].")
    if len(prompts) != len(replies):
        raise InputError(
            f"Got {len(prompts)} prompts and {len(replies)} replies. Pass one prompt per reply."
        )
    for index, reply in enumerate(replies):
        if not isinstance(reply, str):
            raise InputError(
                f"Reply {index} is {reply!r}, not a string. If an empty reply was read from a "
                'file as a missing value, replace it with "".'
            )
    return [float(passes(reply)) for reply in replies]


def with_faults(**faults: Scorer) -> Callable[[Scorer], Scorer]:
    """Names the ways in which a scorer's replies fail, so that results can report each apart."""

    def decorate(scorer: Scorer) -> Scorer:
        vars(scorer)["faults"] = faults
        return scorer

    return decorate


def faults_of(scorer: object) -> Mapping[str, Scorer]:
    """By name, scorers that give 1 to a reply with that fault."""
    return getattr(scorer, "faults", {})
