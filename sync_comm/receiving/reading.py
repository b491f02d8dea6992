"""`Reading`: a message that the receiver has taken in, ready for any number of questions."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from intent_interp.core import checks
from intent_interp.runtime import Row
from sync_comm.receiving.channel import Channel, Delivery, named_in
from sync_comm.receiving.layout import NO_OBJECT


class Reading:
    """Made by `Receiver.read`. The message is run once, and every question forks its cache.

    Attributes:
        names: The objects in the message.
        prompt: What the receiver sees before a question.
    """

    def __init__(self, channel: Channel, delivery: Delivery, words: Sequence[str]) -> None:
        self.names, self.prompt = delivery.names, delivery.text
        self._channel, self._delivery, self._words = channel, delivery, words
        rows = [channel.continued(delivery, text) for text in ("A", "?", channel.layout.question)]
        self._prefix = channel.cached(rows, channel.prefix)

    def ask(self, questions: str | Iterable[str], *, details: bool = False) -> Any:
        """For each question an object's name, or `None` if the receiver finds that none fits.

        One question in gives one answer out. With `details`, a DataFrame instead: `question`,
        `answer`, the raw `reply`, the `likeliest` name, and its `margin` in nats over the next.
        """
        replies = self._replies(texts := checks.texts(questions, "questions"))
        answers = [named_in(reply, self.names) for reply in replies]
        if not details:
            return answers[0] if isinstance(questions, str) else answers
        scores, order = self._channel.name_log_probs(self._delivery, texts, self._prefix).sort(
            descending=True
        )
        return pd.DataFrame(
            {
                "question": texts,
                "answer": pd.Series(answers, dtype=object),
                "reply": replies,
                "likeliest": [self.names[index] for index in order[:, 0]],
                "margin": (scores[:, 0] - scores[:, 1]).tolist()
                if len(self.names) > 1
                else float("nan"),
            }
        )

    def ask_word(self, questions: str | Iterable[str]) -> Any:
        """As `ask`, for questions that a word answers, such as "What colour is KORV?".

        The answer is a word of the inventory or an open one of the message, or else `None`.
        """
        replies = self._replies(checks.texts(questions, "questions"))
        words = [word for word in self._words if word != NO_OBJECT]
        answers = [named_in(reply, words) for reply in replies]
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
        self._channel.require_unchanged()
        rows: list[Row] = [
            self._channel.continued(self._delivery, text)
            for text in checks.texts(prompts, "prompts")
        ]
        [replies] = self._channel.runtime.replies(
            rows,
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            seed=seed,
            with_thoughts=True,
            prefix=self._prefix,
        )
        return replies[0] if isinstance(prompts, str) else replies

    def _replies(self, questions: Sequence[str]) -> list[str]:
        self._channel.require_unchanged()
        rows = [self._channel.row(self._delivery, text) for text in questions]
        return self._channel.replies(rows, self._prefix)

    def __repr__(self) -> str:
        return f"Reading({', '.join(self.names)})"
