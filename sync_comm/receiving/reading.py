"""`Reading`: a message that the receiver has taken in, ready for any number of questions."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from intent_interp.core import checks
from sync_comm.receiving.channel import Channel, Delivery, named_in
from sync_comm.receiving.layout import Layout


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
        words: Sequence[str],
    ) -> None:
        self._deliver, self._layout, self._words = deliver, layout, words
        self._naming = _Context(*deliver(layout._for_names()))
        self.names, self.prompt = self._naming.delivery.names, self._naming.delivery.text

    def ask(self, questions: str | Iterable[str], *, details: bool = False) -> Any:
        """For each question an object's name, or `None` if the receiver finds that none fits.

        One question in gives one answer out. With `details`, a DataFrame instead: `question`,
        `answer`, the raw `reply`, the `likeliest` name, and its `margin` in nats over the next.
        """
        context, texts = self._naming, checks.texts(questions, "questions")
        replies = context.replies(texts)
        answers = [named_in(reply, self.names) for reply in replies]
        if not details:
            return answers[0] if isinstance(questions, str) else answers
        log_probs = context.channel.name_log_probs(context.delivery, texts, context.prefix)
        scores, order = log_probs.sort(descending=True)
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

        The answer is a word of the inventory or an open one of the message, or else `None`.
        """
        replies = self._describing.replies(checks.texts(questions, "questions"))
        answers = [named_in(reply, self._words) for reply in replies]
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

    @cached_property
    def _describing(self) -> _Context:
        return _Context(*self._deliver(self._layout._for_words()))

    def __repr__(self) -> str:
        return f"Reading({', '.join(self.names)})"
