"""Openers: the words that a reply begins with, as a wanted set against an unwanted one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxtyping import Float
from torch import Tensor

from intent_interp.core import InputError, checks
from intent_interp.runtime import Prompt, Runtime

_SENTENCE_END = re.compile(r"[.!?…]+[\"'”’)]*(?:\s+|$)|[。！？\n]+")  # noqa: RUF001


class Openers(NamedTuple):
    wanted: list[str]
    unwanted: list[str]


def as_openers(openers: Any) -> Openers:
    if not isinstance(openers, tuple | list) or len(openers) != 2:
        raise InputError(
            "This needs openers=(wanted, unwanted): two lists of the words that a reply may begin "
            f"with, such as (['Congratulations'], ['First']). Got {openers!r:.80}."
        )
    return Openers(*map(checks.texts, openers, Openers._fields))


def first_tokens(
    runtime: Runtime, prompt: Prompt, sets: Mapping[str, Sequence[str]], chat: bool | None
) -> dict[str, list[int]]:
    """For each set, the distinct tokens with which its words would open a reply to `prompt`."""
    owners: dict[int, tuple[str, str]] = {}
    for name, words in sets.items():
        for word in words:
            token = runtime.encoder.row(prompt, word, chat=chat).reply[0]
            rival_set, rival = owners.setdefault(token, (name, word))
            if rival_set != name:
                raise InputError(
                    f"{rival!r} ({rival_set}) and {word!r} ({name}) begin with the same token, so "
                    "one token cannot tell them apart. Drop one."
                )
    return {name: [token for token, own in owners.items() if own[0] == name] for name in sets}


def opener_axis(
    runtime: Runtime, prompt: Prompt, openers: Openers, chat: bool | None
) -> Float[Tensor, " d_model"]:
    """The unit vector that the readout turns into the wanted openers."""
    return runtime.readout_axis(*first_tokens(runtime, prompt, openers._asdict(), chat).values())


def without_first_sentence(reply: str) -> str:
    return "".join(_SENTENCE_END.split(reply.lstrip(), maxsplit=1)[1:]).lstrip()
