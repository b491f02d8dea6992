"""`merge`: one message from several senders' messages about the same objects."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from intent_interp.core import InputError, checks
from sync_comm.message import MAX_WORDS_PER_OBJECT, Message, check_max_words
from sync_comm.words import check_word


def merge(
    messages: Iterable[Message],
    *,
    exclusive: Iterable[Iterable[str]] = (),
    max_words: int = MAX_WORDS_PER_OBJECT,
) -> Message:
    """All objects, words and relations of `messages`, with a warning for each word dropped.

    Objects are matched by name, and keep the order in which they first appear. A word that is sent
    twice keeps its highest weight. An object's words are ranked by weight, then by how many
    messages hold them, then by the earliest message that does.

    Args:
        exclusive: Groups of words, such as the colours, of which only one can be true of an object.
            Where messages conflict, the one with the best-ranked word decides the whole group, so
            its own hedge between two words survives. Words in no group never conflict.
        max_words: The most words per object. The best-ranked are kept.
    """
    given = [checks.instance(m, Message, "A message") for m in checks.listed(messages, "messages")]
    if any(message.inventory != given[0].inventory for message in given):
        raise InputError("These messages use different inventories, so they cannot be merged.")
    limit = check_max_words(max_words)
    groups = exclusive_groups(exclusive)
    kept, dropped = {}, {}
    for name in dict.fromkeys(name for message in given for name in message.names):
        claims = [message.words.get(name, {}) for message in given]
        agreed = _without_conflicts(claims, groups)
        best = _ranked(agreed)[:limit]
        kept[name] = {word: max(each.get(word, 0) for each in agreed) for word in best}
        if lost := [word for word in _ranked(claims) if word not in best]:
            dropped[name] = lost
    relations = [relation for message in given for relation in message.relations]
    merged = Message.from_words(kept, given[0].inventory, relations=relations, open_vocabulary=True)
    if dropped:
        warnings.warn(f"The merge dropped {dropped}, by conflict or for room.", stacklevel=2)
    return merged


def exclusive_groups(exclusive: Iterable[Any]) -> list[set[str]]:
    groups = list(exclusive)
    if loose := [words for words in groups if isinstance(words, str)]:
        raise InputError(
            f'exclusive takes lists of words, as in [["red", "green"]], not {loose[0]!r}.'
        )
    groups = [checks.listed(words, "An exclusive group") for words in groups]
    for word in chain(*groups):
        check_word(word)
    return list(map(set, groups))


def _without_conflicts(
    claims: list[dict[str, int]], groups: list[set[str]]
) -> list[dict[str, int]]:
    for group in groups:
        if contested := [word for word in _ranked(claims) if word in group]:
            decider = max(claims, key=lambda each: each.get(contested[0], -1))
            settled = {word: decider[word] for word in decider if word in group}
            claims = [
                {w: settled.get(w, each[w]) for w in each if w in settled or w not in group}
                for each in claims
            ]
    return claims


def _ranked(claims: Sequence[dict[str, int]]) -> list[str]:
    def rank(word: str) -> tuple[int, int]:
        weights = [each[word] for each in claims if word in each]
        return -max(weights), -len(weights)

    return sorted(dict.fromkeys(word for each in claims for word in each), key=rank)
