"""The binding probe: at which depths does a written word stay tied to its object?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import InputError, Result, checks, stats
from sync_comm import plots
from sync_comm.criteria import USABLE
from sync_comm.message import Message
from sync_comm.receiving.channel import Channel, Delivery, named_in
from sync_comm.receiving.check import recorded_check
from sync_comm.receiving.dictionary import DUMMY_NAMES
from sync_comm.receiving.routes import Routes, Write, layer_by_depth

QUESTION = "Which object is {word}?"
MAX_ANSWER_TOKENS = 16


@dataclass(frozen=True, eq=False, repr=False)
class BindingProbe(Result, kind="sync-binding-probe"):
    """The share of random word pairs whose two words were each traced to the right object.

    Attributes:
        table: A row per depth: `layer`, `binding` (`low`, `high`), and `usable`, the paper's
            prediction (0.786 or more) of at least 50% success with complete facts.
        text: The same share, low and high, with the words spelled out.
        answers: Every answer. `depth` is NaN for text.
    """

    subject = "Binding probe"

    table: pd.DataFrame
    text: tuple[float, float, float]
    answers: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def depth(self) -> float:
        """The depth that binds best, the earliest in a tie."""
        return float(self.table["depth"].iloc[self.table["binding"].argmax()])

    @property
    def verdict(self) -> str:
        best = self.table["binding"].max()
        text = self.text[0]
        found = f"{best:.0%} of word pairs at depth {self.depth:g}, against {text:.0%} from text"
        if best >= USABLE:
            return f"Predicted usable: the receiver binds {found}."
        if text < USABLE:
            return f"This receiver cannot bind words reliably even from text: it binds {found}."
        return f"No depth is predicted usable: at best the receiver binds {found}."

    def plot(self) -> Figure:
        return plots.success_by_depth(
            None,
            self.table,
            text=None,
            threshold=USABLE,
            selected=self.depth,
            **self._heading(),
        )


def probe_binding(
    routes: Routes,
    depths: object,
    write: Write,
    n_pairs: int | None,
    seed: int,
    **where: Any,
) -> BindingProbe:
    channel, layer_of = routes.channel, layer_by_depth(depths, routes.channel)
    # The prompt has already given the worked examples' words to other objects.
    taken = channel.layout.example_words | {channel.layout.filler}
    pairs = _random_pairs([word for word in routes.inventory if word not in taken], n_pairs, seed)
    messages = [
        Message.from_words(
            {name: [word] for name, word in zip(DUMMY_NAMES, pair, strict=True)}, routes.inventory
        )
        for pair in pairs
    ]
    inputs = {"depths": list(layer_of), "pairs": len(pairs)}
    with routes.running(
        "binding_probe", inputs=inputs, **write.settings, seed=seed, **where
    ) as record:
        routes.store.directions(list(layer_of.values()))
        check = recorded_check(routes, write.at(min(layer_of.values())))
        text = _answers(channel, routes.text(messages), pairs, "Binding from text")
        frames, rows = [text.assign(depth=np.nan)], []
        for depth, layer in layer_of.items():
            written = routes.write(messages, write.at(layer))
            frames.append(
                _answers(channel, written, pairs, f"Binding at depth {depth:g}").assign(depth=depth)
            )
            binding, low, high = _bound_share(frames[-1])
            rows.append(
                {"depth": depth, "layer": layer, "binding": binding, "low": low, "high": high}
            )
    table = pd.DataFrame(rows)
    return BindingProbe(
        table=table.assign(usable=table["binding"] >= USABLE),
        text=(*_bound_share(text),),
        answers=pd.concat(frames, ignore_index=True),
        provenance={**record, "check": check},
    )


def _random_pairs(words: Sequence[str], n_pairs: int | None, seed: int) -> list[tuple[str, str]]:
    if len(words) < 2:
        raise InputError("The binding probe needs two inventory words that no example uses.")
    rng = np.random.default_rng(checks.integer(seed, "seed", at_least=0))
    shuffled = [words[index] for index in rng.permutation(len(words))]
    count = None if n_pairs is None else checks.integer(n_pairs, "n_pairs", at_least=1)
    return list(zip(shuffled[::2], shuffled[1::2], strict=False))[:count]


def _answers(
    channel: Channel, deliveries: list[Delivery], pairs: list[tuple[str, str]], description: str
) -> pd.DataFrame:
    asked = [
        (index, word, name)
        for index, pair in enumerate(pairs)
        for word, name in zip(pair, DUMMY_NAMES, strict=True)
    ]
    rows = [channel.row(deliveries[index], QUESTION.format(word=word)) for index, word, _ in asked]
    replies = channel.replies(
        rows, channel.prefix, max_new_tokens=MAX_ANSWER_TOKENS, description=description
    )
    frame = pd.DataFrame(asked, columns=["pair", "word", "expected"]).assign(reply=replies)
    return frame.assign(
        correct=[named_in(reply, DUMMY_NAMES) for reply in replies] == frame["expected"]
    )


def _bound_share(answers: pd.DataFrame) -> stats.Estimate:
    both = answers.groupby("pair")["correct"].all().to_numpy()
    return stats.rate(both, np.arange(len(both)))
