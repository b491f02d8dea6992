"""The marks with which reasoning models set a thought apart from their answer."""

from typing import NamedTuple


class Thought(NamedTuple):
    """`padding` stands on either side of `closing` when a thought is left empty."""

    opening: str
    closing: str
    padding: tuple[str, str] = ("", "")

    def is_open(self, text: str) -> bool:
        return text.rstrip().endswith(self.opening)

    def is_closed(self, text: str) -> bool:
        return text.rstrip().endswith(self.closing)

    def state(self, turn: str) -> str | None:
        """ "open" or "closed", by the last mark in an assistant's turn."""
        opened, closed = turn.rfind(self.opening), turn.rfind(self.closing)
        return None if opened == closed else "open" if opened > closed else "closed"

    def handed_over(self, text: str, prefill: str) -> tuple[str, str]:
        """A prefill with a thought of its own takes the place of the one that ends the prompt."""
        if self is CHANNELS or not (self.is_open(text) or self.is_closed(text)):
            return text, prefill
        has_opening = prefill.lstrip().startswith(self.opening)
        start = text.rfind(self.opening)
        return text[:start], prefill if has_opening else self.opening + self.padding[0] + prefill

    def skipped(self, text: str) -> str:
        """A prompt that ends in a thought, or at the choice of one, taken on to the answer."""
        if self.is_open(text) or (self is CHANNELS and not self.is_closed(text)):
            return text + self.closing.join(self.padding)
        return text


# gpt-oss leaves the channel to the model, which always takes the first before the second.
CHANNELS = Thought("<|channel|>analysis<|message|>", "<|channel|>final<|message|>")
THOUGHTS = (
    Thought("<think>", "</think>", ("\n", "\n\n")),
    Thought("<thought>", "</thought>", ("\n", "\n\n")),
    Thought("<seed:think>", "</seed:think>"),
    Thought("[THINK]", "[/THINK]"),
    Thought("<|channel>thought", "<channel|>"),
    Thought("<|START_THINKING|>", "<|END_THINKING|>"),
    CHANNELS,
)


def thought_in(template: str) -> Thought | None:
    """The marks that this chat template knows."""
    return next((t for t in THOUGHTS if t.opening in template or t.closing in template), None)
