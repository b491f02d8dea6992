"""The other places that a word's direction can come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.runtime import lens_rows, remembered
from sync_comm.message import FULL_WEIGHT, Message
from sync_comm.receiving.channel import Delivery
from sync_comm.receiving.dictionary import CONTEXTS, fit_tokens
from sync_comm.receiving.routes import Routes, Slotwise, Write, symbols

SOURCES = {
    "twelve-contexts": "Twelve contexts",
    "one-context": "One context",
    "scene-matched": "Scene-matched",
    "embeddings": "Input embeddings",
    "native": "Native states",
    "fitted-at-native-norm": "Twelve contexts, native norm",
    "native-at-fitted-norm": "Native states, fitted norm",
    "jacobian-lens": "Jacobian lens",
}
# Model-written, on nothing that a scene is about. Each is cut to the shortest's length.
LENS_CORPUS = (
    "The committee met again on Tuesday, and after a long debate it agreed to postpone the vote "
    "until every member had read the report.",
    "When the storm had passed, the crew went up on deck to see what damage had been done and "
    "whether they could still reach the harbour.",
    "To solve the equation, first move all the unknown terms to one side, then divide both sides "
    "by the same number and check your answer.",
    "She had never learned to cook, so she called her brother, who patiently talked her through "
    "each step of the recipe over the telephone.",
    "Prices rose more slowly this year than economists had expected, although wages in most "
    "industries have still not caught up with them yet.",
    "The museum opens at nine every morning except Monday, and visitors who arrive early can join "
    "a free tour of the new exhibition upstairs.",
)
LENS_SKIP = 4


@dataclass(frozen=True)
class Sources:
    """Deliveries of `messages` from each source, at any of `layers`."""

    routes: Routes
    messages: list[Message]
    layers: list[int]
    gamma: float
    lens: Any

    def deliveries(self, source: str, layer: int) -> list[Delivery]:
        write = Write((layer,), self.gamma, per_token=False)
        if source == "embeddings":
            return self.routes.native(self.messages, Write((0,), site="resid_pre"))
        if source == "native":
            return self.routes.native(self.messages, write)
        return self.routes.added(self._neutral, self._offsets(source, write), write)

    def _offsets(self, source: str, write: Write) -> list[Slotwise]:
        fitted, channel = partial(self.routes.offsets, self.messages, write), self.routes.channel
        match source:
            case "one-context":
                tokens = fit_tokens(channel, self._words, write.layers, CONTEXTS[:1])
                last = {word: each[-1:] for word, each in zip(self._words, tokens, strict=True)}
                return self.routes.offsets(self.messages, write, last)
            case "scene-matched":
                alone = [[*_one_fact_at_a_time(self.routes, each)] for each in self.messages]
                states = iter(
                    channel.slot_states([d for each in alone for d in each], write.layers)
                )
                read = [torch.cat([next(states) for _ in each]) for each in alone]
                return [self.gamma * each for each in self._less_neutral(read, write)]
            case "fitted-at-native-norm":
                return _at_norm(fitted(), self._native(write))
            case "native-at-fitted-norm":
                return _at_norm(self._native(write), fitted())
            case "jacobian-lens":
                rows = self._lens_rows[:, None, [self.layers.index(write.layers[0])]]
                by_word = dict(zip(self._words, rows, strict=True))
                return _at_norm(self.routes.offsets(self.messages, write, by_word), fitted())
        return fitted()

    def _native(self, write: Write) -> list[Slotwise]:
        spelled = self.routes.text(self.messages, qualified=False)
        read = self.routes.channel.slot_states(spelled, write.layers)
        return self._less_neutral(read, write)

    def _less_neutral(self, states: Sequence[Slotwise], write: Write) -> list[Slotwise]:
        neutral = self.routes.channel.slot_states(self._neutral, write.layers)
        return [a - b for a, b in zip(states, neutral, strict=True)]

    @cached_property
    def _neutral(self) -> list[Delivery]:
        return self.routes.none(self.messages, Write((), per_token=False))

    @cached_property
    def _words(self) -> list[str]:
        return sorted({word for message in self.messages for word, _ in symbols(message)})

    @cached_property
    def _lens_rows(self) -> Tensor:
        """For each word's first token, at each of `layers`."""
        runtime = self.routes.channel.runtime
        tokens = [runtime.encoder.continuation("A", f" {word}")[0] for word in self._words]
        if self.lens is not None:
            rows = (self.lens.lens_vectors(runtime.backend.hooked, tokens, n) for n in self.layers)
            return torch.stack(list(rows), dim=1).detach().cpu()
        texts = [runtime.encoder.row(text, chat=False).prompt for text in LENS_CORPUS]
        corpus = torch.tensor([each[: min(map(len, texts))] for each in texts])
        question = (corpus, tokens, self.layers, LENS_SKIP)
        compute = partial(lens_rows, runtime.backend, *question)
        if runtime.backend.user_hooks():
            return compute()
        return remembered(compute, self.routes.channel.fingerprint, *question)


def _one_fact_at_a_time(routes: Routes, message: Message) -> list[Delivery]:
    """For each symbol, the message's own prompt with it alone spelled out, and just its slot."""
    filler, words, found = routes.channel.layout.filler, [w for w, _ in symbols(message)], []
    for index in range(len(words)):
        shown = iter(word if n == index else filler for n, word in enumerate(words))
        slots = {n: [(next(shown), FULL_WEIGHT) for _ in each] for n, each in message.words.items()}
        relations = [[next(shown) for _ in each] for each in message.relations]
        whole = routes.channel.spell(slots, relations=relations)
        found.append(replace(whole, slots=(whole.slots[index],)))
    return found


def _at_norm(offsets: Sequence[Slotwise], others: Sequence[Slotwise]) -> list[Slotwise]:
    """Each slot's edit at the length of the other's."""
    pairs = zip(offsets, others, strict=True)
    return [normalize(a, dim=-1) * b.norm(dim=-1, keepdim=True) for a, b in pairs]
