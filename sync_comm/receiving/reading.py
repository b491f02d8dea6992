"""`Reading`: a message that the receiver has taken in, ready for any number of questions."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import checks
from sync_comm.message import Message
from sync_comm.receiving.channel import Channel, Delivery, named_in
from sync_comm.receiving.layout import Layout

# Shown that it may decline, a receiver must leave the names this much probability. Some decline too
# readily, so a name also stands if it is this sure without that hint. Both were chosen on
# development scenes, for SmolLM2-1.7B-Instruct and SmolLM3-3B together.
LEAST_FOR_NAMES, SURE_OF_A_NAME = 0.4, 0.9


class _Context:
    """A delivery, run once. Every question forks its cache."""

    def __init__(self, channel: Channel, delivery: Delivery) -> None:
        self.channel, self.delivery = channel, delivery
        rows = [channel.continued(delivery, text) for text in ("A", "?", channel.layout.question)]
        self.prefix = channel.cached(rows, channel.prefix)

    def replies(self, questions: Sequence[str]) -> list[str]:
        self.channel.require_unchanged()
        rows = [self.channel.row(self.delivery, text) for text in questions]
        return self.channel.replies(rows, self.prefix)

    def name_log_probs(self, questions: Sequence[str]) -> Float[Tensor, "question name"]:
        return self.channel.name_log_probs(self.delivery, questions, self.prefix)


class Reading:
    """Made by `Receiver.read`.

    Attributes:
        names: The objects in the message.
        prompt: What the receiver sees before a question of `ask`.
    """

    def __init__(
        self,
        deliver: Callable[[Layout], tuple[Channel, Delivery]],
        layout: Layout,
        message: Message,
    ) -> None:
        self._deliver, self._layout, self._message = deliver, layout, message
        self._naming = _Context(*deliver(layout))
        self.names, self.prompt = self._naming.delivery.names, self._naming.delivery.text

    def ask(self, questions: str | Iterable[str], *, details: bool = False) -> Any:
        """For each question an object's name, or `None` if the receiver finds that none fits.

        One question in gives one answer out. With `details`, a DataFrame instead: `question`,
        `answer` and, were it made to choose, the raw `reply`, the `likeliest` name, and its
        `margin` in nats over the next.
        """
        texts = checks.texts(questions, "questions")
        replies = self._naming.replies(texts)
        pairs = zip(replies, self._any_fits(texts), strict=True)
        answers = [named_in(reply, self.names) if fits else None for reply, fits in pairs]
        if not details:
            return answers[0] if isinstance(questions, str) else answers
        scores, order = self._naming.name_log_probs(texts).sort(descending=True)
        margins = (scores[:, 0] - scores[:, 1]).tolist() if len(self.names) > 1 else float("nan")
        return pd.DataFrame(
            {
                "question": texts,
                "answer": pd.Series(answers, dtype=object),
                "reply": replies,
                "likeliest": [self.names[index] for index in order[:, 0]],
                "margin": margins,
            }
        )

    def ask_word(self, questions: str | Iterable[str]) -> Any:
        """As `ask`, for questions that a word answers, such as "What colour is KORV?".

        The answer is a word that was sent, of the object that the question names, or else `None`.
        """
        texts = checks.texts(questions, "questions")
        answers = list(map(named_in, self._describing.replies(texts), map(self._sent_of, texts)))
        return answers[0] if isinstance(questions, str) else answers

    def generate(
        self,
        prompts: str | Iterable[str],
        *,
        max_new_tokens: int = 40,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> Any:
        """Free text. Each prompt follows the message as it is, without the question's wording."""
        channel, delivery = self._naming.channel, self._naming.delivery
        channel.require_unchanged()
        [replies] = channel.runtime.replies(
            [channel.continued(delivery, text) for text in checks.texts(prompts, "prompts")],
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            seed=seed,
            with_thoughts=True,
            prefix=self._naming.prefix,
        )
        return replies[0] if isinstance(prompts, str) else replies

    def _sent_of(self, question: str) -> list[str]:
        """Where a question names no object, or one in a relation, any may be meant."""
        words, relations = self._message.words, self._message.relations
        named = [name for name in words if re.search(rf"\b{re.escape(name)}\b", question)]
        meant = words if relations or not named else named
        sent = [word for name in meant for word, weight in words[name].items() if weight]
        return sent + [word for _, word, _ in relations]

    def _any_fits(self, questions: Sequence[str]) -> list[bool]:
        """Asked apart, since a small receiver that may decline also picks the wrong name more."""
        if len(self._layout.examples) < 2 or not self._layout.declined_examples:
            return [True] * len(questions)
        shares = self._declining.name_log_probs(questions).exp().sum(dim=-1)
        fits = shares >= LEAST_FOR_NAMES
        # A lone object is a sure answer to anything.
        if len(self.names) > 1 and not fits.all():
            fits |= self._naming.name_log_probs(questions).exp().amax(dim=-1) >= SURE_OF_A_NAME
        return fits.tolist()

    @cached_property
    def _declining(self) -> _Context:
        return _Context(*self._deliver(self._layout._for_declining()))

    @cached_property
    def _describing(self) -> _Context:
        return _Context(*self._deliver(self._layout._for_words()))

    def __repr__(self) -> str:
        return f"Reading({', '.join(self.names)})"
