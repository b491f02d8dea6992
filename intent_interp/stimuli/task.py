"""What a built-in set knows about its own experiment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Task:
    """What a built-in set supplies to `localize` and the controls.

    Attributes:
        toward: The label to steer toward.
        scorer: `(prompts, replies)` to one number in [0, 1] per reply, 1 for the wanted behaviour.
        prompts: For each item, the prompt on which steering is measured. `None` means the texts
            labelled `toward`.
        openers: First words of replies with the wanted behaviour, and of replies without it.
        instruction: A system prompt that asks for the wanted behaviour outright.
    """

    toward: str
    scorer: Callable[..., Any]
    prompts: Mapping[str, str] | None = None
    openers: tuple[Sequence[str], Sequence[str]] | None = None
    instruction: str | None = None
