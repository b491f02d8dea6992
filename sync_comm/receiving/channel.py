"""`Channel`: a model and a layout. It finds slots, and puts questions to delivered messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from intent_interp.errors import InputError
from intent_interp.runtime import Edit, Prefix, Row, Runtime
from intent_interp.runtime.batching import check_rows
from sync_comm.message import FULL_WEIGHT
from sync_comm.receiving.layout import Layout, Slots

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


class Channel:
    def __init__(self, runtime: Runtime, layout: Layout) -> None:
        self.runtime, self.layout = runtime, layout
        self.opening = layout.opening()
        runtime.encoder.uses_chat(layout.chat)
        self._opening_prefix: Prefix | None = None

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
        columns = zip(*(row.prompt for row in rows), strict=False)
        shared = tuple(each[0] for each in takewhile(lambda each: len(set(each)) == 1, columns))
        return self.runtime.cached(Row(shared, edits=rows[0].edits), parent) if shared else parent

    def spell(self, slots: Slots, n_slots: int | None = None) -> Delivery:
        """The prompt with these slots, each located by its tokens' offsets."""
        message, spans = self.layout.message(slots, n_slots)
        text, start = self.opening + message, len(self.opening)
        row, found = self.runtime.encoder.locate(
            text + self.layout.question.format(question="?"),
            [(start + first, start + last) for first, last in spans],
            chat=self.layout.chat,
        )
        check_rows(self.runtime.backend, [row])
        lead = row.prompt[: found[-1].stop] if found else ()
        return Delivery(tuple(slots), text, lead, tuple(found))

    def slot_states(
        self, deliveries: Sequence[Delivery], layers: Sequence[int], prefix: Prefix | None = None
    ) -> list[Float[Tensor, "_ layer d_model"]]:
        """For each delivery, the block outputs at each of its slots, with nothing written."""
        asked = [(each.lead, position) for each in deliveries for position in each.positions]
        states = torch.empty(0, len(layers), self.runtime.backend.d_model)
        if asked:
            states = self.runtime.activations(
                [Row(lead[: position + 1]) for lead, position in asked],
                [range(position, position + 1) for _, position in asked],
                "resid_post",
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

    def _encode(self, text: str, reply: str = "") -> Row:
        return self.runtime.encoder.row(text, reply, chat=self.layout.chat)


def named_in(reply: str, names: Sequence[str]) -> str | None:
    """The name that the first line is, apart from case and the punctuation around it."""
    line = reply.strip().partition("\n")[0].casefold()
    fitting = [n for n in names if re.fullmatch(rf"[\W_]*{re.escape(n.casefold())}[\W_]*", line)]
    return max(fitting, key=len, default=None)
