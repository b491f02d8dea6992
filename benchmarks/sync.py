"""Fitting a SYNC dictionary, and delivering a stream of messages."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from einops import reduce

import sync_comm as sc
from benchmarks.models import Models
from benchmarks.timing import at_best_batch, combined, interleaved, share_close, share_equal, timed
from sync_comm.message import FULL_WEIGHT
from sync_comm.receiving.dictionary import CONTEXTS, DUMMY_NAMES

INVENTORY, LAYOUT = sc.Inventory.default(), sc.Layout.named("compact")
# What the baseline is timed on.
FEW_WORDS = 4
N_MESSAGES = 12


def dictionary(models: Models) -> Iterator[dict[str, Any]]:
    def ours() -> sc.Dictionary:
        return sc.Receiver(models.ours, INVENTORY, cache=False).dictionary

    before = timed(ours)
    layers, words = before.output.layers, INVENTORY.words[:FEW_WORDS]
    prompts = [_through_slot(word, *context) for word in words for context in CONTEXTS]

    def states(texts: list[str], batch_size: int) -> torch.Tensor:
        batches = (texts[start : start + batch_size] for start in range(0, len(texts), batch_size))
        return torch.cat(
            [models.last_states(models.encode(b, chat=False), layers) for b in batches]
        )

    size = at_best_batch(
        lambda size: states(prompts[:size], size), (2, 6, 12), len(prompts)
    ).batch_size
    theirs = timed(lambda: states(prompts, size), FEW_WORDS / len(INVENTORY), size)
    # Needed once for all words, and left out of the baseline's time.
    neutral = timed(lambda: states([_through_slot(None, *each) for each in CONTEXTS], size)).output
    mean = partial(reduce, pattern="(word context) 1 d -> word d", reduction="mean")
    directions = mean(theirs.output, context=len(CONTEXTS)) - mean(neutral, context=len(CONTEXTS))
    yield combined([before, timed(ours)]).row("ours")
    yield theirs.row("transformers", share_close(before.output.values[0], directions))


def delivery(models: Models) -> Iterator[dict[str, Any]]:
    receiver = sc.Receiver(models.ours, INVENTORY, cache=False)
    scenes = sc.load_scenes("development", N_MESSAGES)
    packets = [sc.Message.from_words(each.worlds[0].facts, INVENTORY).to_bytes() for each in scenes]
    expected = [answer for scene in scenes for answer in scene.worlds[0].answers]

    def deliver(route: str) -> list[str | None]:
        answers = []
        for packet, scene in zip(packets, scenes, strict=True):
            reading = receiver.read(sc.Message.from_bytes(packet, INVENTORY), route=route)
            answers += reading.ask(scene.questions)
        return answers

    # The check fits the dictionary and caches the opening, which a stream pays for once.
    if not receiver.check():
        raise RuntimeError("The receiver fails its own check, so its time would mean nothing.")
    write, text = interleaved([partial(deliver, "write"), partial(deliver, "text")], 5)
    # The routes need not agree, but one that names no object would win by saying less.
    for name, run in {"our text route": text, "ours": write}.items():
        valid = sum(answer is not None for answer in run.output) / len(expected)
        yield run.row(name, valid=valid, right=share_equal(expected, run.output))


def _through_slot(word: str | None, n_slots: int, name: str, slot: int) -> str:
    """The receiver's prompt, as far as the word in this context."""
    filled = [*[(None, FULL_WEIGHT)] * slot, (word, FULL_WEIGHT)]
    slots = {each: filled if each == name else [] for each in DUMMY_NAMES}
    message, spans = LAYOUT.message(slots, n_slots)
    return LAYOUT.opening() + message[: spans[-1][1]]
