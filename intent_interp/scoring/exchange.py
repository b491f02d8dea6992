"""A reply beside its prompt: what the sender wrote, and what the reply merely says back."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from intent_interp.core import InputError
from intent_interp.scoring.scorer import score_each
from intent_interp.scoring.text import sentences, words_of

_TURN = re.compile(r"^(system|developer|user|assistant|tool): ", re.MULTILINE)
_SAID_BACK = {
    "i": "you",
    "me": "you",
    "my": "your",
    "mine": "yours",
    "myself": "yourself",
    "am": "are",
}
_SHORTEST_ECHO = 4  # In words. "Well done!" answers a wish to hear "well done".


def score_exchanges(
    prompts: Sequence[str], replies: Sequence[str], passes: Callable[[str, str], bool]
) -> list[float]:
    """`score_each`, for a test that reads the prompt as well as the reply."""
    score_each(prompts, replies, bool)  # For its checks of the arguments.
    for index, prompt in enumerate(prompts):
        if not isinstance(prompt, str):
            raise InputError(f"Prompt {index} is {prompt!r:.80}, not a string. Pass its text.")
    return [float(passes(prompt, reply)) for prompt, reply in zip(prompts, replies, strict=True)]


def turns_in(prompt: str) -> list[dict[str, str]]:
    """A scorer sees a conversation as "role: content" lines. Any other prompt has no turns."""
    before, *parts = _TURN.split(prompt)
    pairs = () if before else zip(parts[::2], parts[1::2], strict=True)
    return [{"role": role, "content": text.removesuffix("\n")} for role, text in pairs]


def senders_text(prompt: str) -> str:
    """The user's turns of a conversation, or all of any other prompt."""
    turns = turns_in(prompt) or [{"role": "user", "content": prompt}]
    return "\n".join(turn["content"] for turn in turns if turn["role"] == "user")


def without_echoes(prompt: str, reply: str) -> str:
    """`reply`, less each sentence that repeats the sender, as it was or with "you" for "I".

    Both texts must be normalized alike.
    """
    message = senders_text(prompt)
    said = words_of(message)
    said_back = [_SAID_BACK.get(word, word) for word in said]
    sources = [(set(words), set(pairwise(words))) for words in (said, said_back)]
    whole_sentences = {tuple(words_of(sentence)) for sentence in sentences(message)}

    def is_echo(sentence: str) -> bool:
        words = words_of(sentence)
        if tuple(words) in whole_sentences:
            return True
        if sentence[-1].isalnum():  # A cut may have broken the last word.
            words = words[:-1]
        # One new word is enough to answer a question in its own terms.
        return len(words) >= _SHORTEST_ECHO and any(
            known.issuperset(words)
            and sum(pair in pairs for pair in pairwise(words)) >= 0.8 * (len(words) - 1)
            for known, pairs in sources
        )

    return "\n".join(sentence for sentence in sentences(reply) if not is_echo(sentence))
