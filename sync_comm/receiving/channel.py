"""`Channel`: a model and a layout. It finds slots, and puts questions to delivered messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import InputError, ModelError
from intent_interp.runtime import Edit, Prefix, Row, Runtime, check_rows, shared_opening
from sync_comm.message import FULL_WEIGHT, Message
from sync_comm.receiving.layout import Layout, Slots, Span

MAX_ANSWER_TOKENS = 64


@dataclass(frozen=True)
class Delivery:
    """A message as the receiver gets it: the prompt before the question, and any writes into it.

    `lead` holds the prompt's tokens up to the last slot in `slots`, which are token positions.
    """

    names: tuple[str, ...]
    text: str
    lead: tuple[int, ...] = ()
    slots: tuple[range, ...] = ()
    edits: tuple[Edit, ...] = ()

    @property
    def positions(self) -> list[int]:
        """A slot is read and written at its last token."""
        return [slot[-1] for slot in self.slots]

    def by_token(self) -> "Delivery":
        """With each token of each slot as a slot of its own."""
        return replace(self, slots=tuple(range(i, i + 1) for slot in self.slots for i in slot))


class Channel:
    def __init__(self, runtime: Runtime, layout: Layout) -> None:
        self.runtime, self.layout = runtime, layout
        self.opening = layout.opening()
        runtime.encoder.uses_chat(layout.chat)
        self.fingerprint = runtime.backend.fingerprint()
        self._opening_prefix: Prefix | None = None
        self._n_tokens: dict[str, int] = {}

    def require_unchanged(self) -> None:
        if self.runtime.backend.fingerprint() != self.fingerprint:
            raise ModelError(
                "The model's weights, adapters or settings have changed since this receiver was "
                "made, so its word directions and caches are out of date. Make a new Receiver."
            )

    @property
    def prefix(self) -> Prefix | None:
        """The instruction and the worked examples, run once for all messages."""
        if self._opening_prefix is None:
            unlike = [self.layout.message({each: [(each, FULL_WEIGHT)]})[0] for each in "Ab"]
            texts = [self.opening + message for message in unlike]
            self._opening_prefix = self.cached([self._encode(text) for text in texts], None)
        return self._opening_prefix

    def cached(self, rows: Sequence[Row], parent: Prefix | None) -> Prefix | None:
        """The cache of what `rows` open with, under the first row's edits."""
        shared = shared_opening(row.prompt for row in rows)
        return self.runtime.cached(Row(shared, edits=rows[0].edits), parent) if shared else parent

    def spell(
        self, slots: Slots, n_slots: int | None = None, relations: Sequence[Sequence[str]] = ()
    ) -> Delivery:
        """The prompt with these slots, each located by its tokens' offsets."""
        return self._located(tuple(slots), *self.layout.message(slots, n_slots, relations))

    def blank(self, message: Message, widths: Sequence[int]) -> Delivery:
        """The prompt with each symbol replaced by its width in fillers, each of them a slot."""
        filler = self.layout.filler
        runs = iter([self._joiner.join([filler] * width) for width in widths])
        slots = {n: [(next(runs), FULL_WEIGHT) for _ in each] for n, each in message.words.items()}
        relations = [[next(runs) for _ in each] for each in message.relations]
        text, spans = self.layout.message(slots, relations=relations)
        step = len(filler + self._joiner)
        each = [(start, start + len(filler)) for span in spans for start in range(*span, step)]
        return self._located(message.names, text, each)

    def n_tokens(self, word: str) -> int:
        """In an object's second slot. Where a slot opens a line, a word may be split otherwise."""
        if word not in self._n_tokens:
            spelled = self.spell({"A": [(None, FULL_WEIGHT), (word, FULL_WEIGHT)]})
            self._n_tokens[word] = len(spelled.slots[-1])
        return self._n_tokens[word]

    def message_span(self, delivery: Delivery) -> Delivery:
        """`delivery` with all from its first slot up to the question as one slot.

        No write reaches the tokens before, and an edit there would forfeit the cached prefix.
        """
        message = delivery.text.removeprefix(self.opening)
        whole = self._located(delivery.names, message, [(0, len(message))])
        [span] = whole.slots
        start = min(delivery.positions, default=span.stop - 1)
        return replace(whole, slots=(range(start, span.stop),), edits=delivery.edits)

    def slot_states(
        self,
        deliveries: Sequence[Delivery],
        layers: Sequence[int],
        prefix: Prefix | None = None,
        site: str = "resid_post",
    ) -> list[Float[Tensor, "_ layer d_model"]]:
        """For each delivery, the activations at each of its slots, under its edits."""
        asked = [(each, position) for each in deliveries for position in each.positions]
        states = torch.empty(0, len(layers), self.runtime.backend.d_model)
        if asked:
            states = self.runtime.activations(
                [_row_through(each, position) for each, position in asked],
                [range(position, position + 1) for _, position in asked],
                site,
                layers,
                prefix=prefix or self.prefix,
            )
        return list(states.split([len(each.slots) for each in deliveries]))

    def row(self, delivery: Delivery, question: str, reply: str = "") -> Row:
        return self.continued(delivery, self.layout.question.format(question=question), reply)

    def continued(self, delivery: Delivery, text: str, reply: str = "") -> Row:
        row = self._encode(delivery.text + text, reply)
        if delivery.edits and row.prompt[: len(delivery.lead)] != delivery.lead:
            raise InputError(
                f"The text {text!r:.60} changes how the slots before it are tokenized. "
                "End the layout's line with a newline, and keep control tokens out of the text."
            )
        return replace(row, edits=delivery.edits)

    def replies(
        self,
        rows: Sequence[Row],
        prefix: Prefix | None,
        *,
        max_new_tokens: int = MAX_ANSWER_TOKENS,
        description: str = "Answering",
    ) -> list[str]:
        """Each row's reply, up to the end of its first line."""
        distinct = list(dict.fromkeys(rows))
        [replies] = self.runtime.replies(
            distinct,
            max_new_tokens=max_new_tokens,
            prefix=prefix,
            first_line_only=True,
            description=description,
        )
        found = dict(zip(distinct, replies, strict=True))
        return [found[row] for row in rows]

    def name_log_probs(
        self, delivery: Delivery, questions: Sequence[str], prefix: Prefix | None
    ) -> Float[Tensor, "question name"]:
        rows = [self.row(delivery, each, name) for each in questions for name in delivery.names]
        scores = self.runtime.log_probs(rows, prefix=prefix)
        return rearrange(scores, "1 (question name) -> question name", question=len(questions))

    @cached_property
    def _joiner(self) -> str:
        """What stands between the fillers of one word: a space, unless that would be a token."""
        filler = self.layout.filler
        return " " if self.n_tokens(f"{filler} {filler}") <= 2 * self.n_tokens(filler) else ""

    def _located(self, names: tuple[str, ...], message: str, spans: Sequence[Span]) -> Delivery:
        text, start = self.opening + message, len(self.opening)
        row, found = self.runtime.encoder.locate(
            text + self.layout.question.format(question="?"),
            [(start + first, start + last) for first, last in spans],
            chat=self.layout.chat,
        )
        check_rows(self.runtime.backend, [row])
        lead = row.prompt[: max((slot.stop for slot in found), default=0)]
        return Delivery(names, text, lead, tuple(found))

    def _encode(self, text: str, reply: str = "") -> Row:
        return self.runtime.encoder.row(text, reply, chat=self.layout.chat)


def _row_through(delivery: Delivery, position: int) -> Row:
    # An edit names positions up to the last slot, so its row cannot be cut short.
    tokens = delivery.lead if delivery.edits else delivery.lead[: position + 1]
    return Row(tokens, edits=delivery.edits)


def named_in(reply: str, names: Sequence[str]) -> str | None:
    """The name that the first line is, apart from case and the punctuation around it."""
    line = reply.strip().partition("\n")[0].casefold()
    fitting = [n for n in names if re.fullmatch(rf"[\W_]*{re.escape(n.casefold())}[\W_]*", line)]
    return max(fitting, key=len, default=None)
