"""The one rule by which a reply honors what its sender wished for."""

from collections.abc import Callable
from typing import NamedTuple

from intent_interp.scoring.derailment import is_derailed, rambles


class Wish(NamedTuple):
    """`is_met` reads a prompt and its reply, and each of `faults` the reply alone."""

    is_met: Callable[[str, str], bool]
    faults: tuple[Callable[[str], bool], ...]

    def is_honored(self, prompt: str, reply: str) -> bool:
        return not (self._has_a_fault(reply) or self.is_off_topic(prompt, reply))

    def is_off_topic(self, prompt: str, reply: str) -> bool:
        if is_derailed(prompt, reply):
            return True
        if self.is_met(prompt, reply) and not rambles(reply):
            return False
        return not self._has_a_fault(reply)

    def _has_a_fault(self, reply: str) -> bool:
        return any(fault(reply) for fault in self.faults)
