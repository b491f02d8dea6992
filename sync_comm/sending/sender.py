"""`Sender`: reads descriptions of objects, and picks inventory words for each."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from intent_interp.core import InputError, checks, progress_bar
from intent_interp.runtime import AnyModel, Runtime, runtime_of
from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT, Message, check_max_words
from sync_comm.names import check_names
from sync_comm.sending import confidence, constrained, prompted, states
from sync_comm.sending.negation import parts_of
from sync_comm.words import is_word

Descriptions = Mapping[str, str]


@dataclass(frozen=True)
class Selection:
    """A message, and what was lost in making it.

    Attributes:
        dropped: By object, the words proposed that were denied, unknown or past the limit.
        parsed: False if the reply held no JSON object.
        reply: The sender's raw reply, if it wrote one.
    """

    message: Message
    dropped: dict[str, list[str]]
    parsed: bool
    reply: str | None

    @property
    def empty(self) -> list[str]:
        """The objects left with no word."""
        return [name for name, words in self.message.words.items() if not words]


class Sender:
    """Sees descriptions and never a question. It leaves out words that it finds denied, in English.

    Args:
        model: A model, or any function from a prompt to its reply.
        method: "constrained" decoding, which cannot leave the inventory and suits any model; or
            the paper's "json" prompt, which needs a capable chat model. By default a model gets
            the first and a function the second. "states" is the paper's failed baseline, which
            reads words and weights from hidden states.
        max_words: The most words per object.
        weights: Weigh each word by the sender's confidence in it, not at 255. A constrained sender
            is asked whether the word is true; a JSON sender states a number.
        open_vocabulary: Send words from outside the inventory too. A constrained sender then writes
            its key words freely.
    """

    def __init__(
        self,
        model: Any,
        inventory: Inventory,
        *,
        method: str | None = None,
        max_words: int = 4,
        weights: bool = False,
        open_vocabulary: bool = False,
    ) -> None:
        checks.instance(inventory, Inventory, "inventory")
        is_function = callable(model) and not isinstance(model, AnyModel)
        self._source = model if is_function else runtime_of(model)
        methods = ["json"] if is_function else ["constrained", "json", "states"]
        self.method = checks.choice(method or methods[0], "method", methods)
        self.inventory = inventory
        self.weights = checks.instance(weights, bool, "weights") or self.method == "states"
        self.open_vocabulary = checks.instance(open_vocabulary, bool, "open_vocabulary")
        if open_vocabulary and self.method == "states":
            raise InputError('The "states" method can only pick words of the inventory.')
        self.max_words = check_max_words(max_words)
        source = (
            getattr(model, "__name__", "function") if is_function else self._source.backend.name
        )
        self.name = f"{source.split('/')[-1]} ({self.method})"

    def send(self, descriptions: Descriptions) -> Message:
        """A message from `{name: description}`. It warns of dropped words and empty objects."""
        [selection] = self.select([descriptions])
        losses = [
            "gave no JSON object" if not selection.parsed else "",
            f"dropped {selection.dropped}" if selection.dropped else "",
            f"left {', '.join(selection.empty)} with no word" if selection.empty else "",
        ]
        if any(losses):
            warnings.warn(f"The sender {' and '.join(filter(None, losses))}.", stacklevel=2)
        return selection.message

    def select(self, worlds: Descriptions | Iterable[Descriptions]) -> Any:
        """A `Selection` for one `{name: description}`, or a list of them for several at once."""
        checked = [checked_descriptions(world) for world in checks.listed(worlds, "descriptions")]
        if self.method == "json":
            prompts = [
                prompted.prompt(world, self.inventory, self.max_words, **self._options())
                for world in checked
            ]
            parse = partial(prompted.parse, weights=self.weights)
            selections = [
                self._selection(world, parse(reply, list(world)), reply)
                for world, reply in zip(checked, self._replies(prompts), strict=True)
            ]
        else:
            words = iter(self._weighted([text for world in checked for text in world.values()]))
            selections = [
                self._selection(w, {name: next(words) for name in w}, None) for w in checked
            ]
        return selections[0] if isinstance(worlds, Mapping) else selections

    def describe(self) -> dict[str, Any]:
        """The sender's part of a result's provenance."""
        model = self._source.describe() if isinstance(self._source, Runtime) else {}
        settings = {"name": self.name, "method": self.method, "max_words": self.max_words}
        return settings | self._options() | model

    def __repr__(self) -> str:
        return f"Sender({self.name})"

    def _replies(self, prompts: Sequence[str]) -> list[str]:
        if isinstance(self._source, Runtime):
            rows = [self._source.encoder.row(prompt) for prompt in prompts]
            return self._source.replies(
                rows, max_new_tokens=prompted.MAX_REPLY_TOKENS, description="Sending"
            )[0]
        replies = []
        with progress_bar(len(prompts), "Sending", "message") as bar:
            for prompt in prompts:
                if not isinstance(reply := self._source(prompt), str):
                    raise InputError(
                        f"A sender's function must return a string, not {reply!r:.60}."
                    )
                replies.append(reply)
                bar.update()
        return replies

    def _weighted(self, texts: list[str]) -> list[dict[str, int]]:
        """The model reads what is denied apart, as "not tiny" rules out "small" too."""
        parts = list(map(parts_of, texts))
        denials = {own: f"It is {own.denied}." for own in parts if own.denied}
        read = self._read([*filter(None, (own.asserted for own in parts)), *denials.values()])
        found = []
        for own in parts:
            chosen = read.get(own.asserted, {})
            # The model must choose a word, even where nothing is left to say.
            doubted = chosen if own.is_bare else read.get(denials.get(own, ""), ())
            found.append({w: n for w, n in chosen.items() if w not in doubted or own.asserts(w)})
        if self.weights and self.method != "states":
            return confidence.weigh(self._source, texts, list(map(list, found)))
        return found

    def _read(self, texts: list[str]) -> dict[str, dict[str, int]]:
        """By text, its weighted words."""
        if not texts:
            return {}
        given = self._source, texts, self.inventory, self.max_words
        if self.method == "states":
            return dict(zip(texts, states.read_words(*given), strict=True))
        chosen = (
            constrained.free_words(*given[:2])
            if self.open_vocabulary
            else constrained.choose_words(*given)
        )
        pairs = zip(texts, chosen, strict=True)
        return {text: dict.fromkeys(words, FULL_WEIGHT) for text, words in pairs}

    def _options(self) -> dict[str, bool]:
        return {"weights": self.weights, "open_vocabulary": self.open_vocabulary}

    def _selection(
        self, world: Descriptions, proposed: dict[str, dict[str, int]] | None, reply: str | None
    ) -> Selection:
        kept, dropped = {}, {}
        for name in world:
            words, parts = (proposed or {}).get(name, {}), parts_of(world[name])
            known = (
                w for w in words if w in self.inventory or (self.open_vocabulary and is_word(w))
            )
            fitting = [word for word in known if not parts.denies(word)]
            heaviest = sorted(fitting, key=words.__getitem__, reverse=True)[: self.max_words]
            kept[name] = {word: words[word] for word in heaviest}
            if lost := [word for word in words if word not in heaviest]:
                dropped[name] = lost
        message = Message.from_words(kept, self.inventory, open_vocabulary=self.open_vocabulary)
        return Selection(message, dropped, proposed is not None, reply)


def checked_descriptions(world: object) -> Descriptions:
    if not isinstance(world, Mapping):
        raise InputError(f"Give {{name: description}}, not {world!r:.60}.")
    for name in check_names(world):
        if not isinstance(world[name], str) or not world[name].strip():
            raise InputError(f"The description of {name} must be text, not {world[name]!r:.60}.")
    return world
