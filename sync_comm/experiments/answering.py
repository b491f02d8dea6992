"""Puts every question of every scene's two worlds to the receiver."""

from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from intent_interp.core import InputError, checks
from sync_comm.inventory import Inventory
from sync_comm.message import Message
from sync_comm.receiving.channel import Channel, Delivery, named_in
from sync_comm.sending import Sender
from sync_comm.tasks import Scene, World


def as_scenes(given: object) -> list[Scene]:
    scenes = checks.listed(given, "scenes")
    if not all(isinstance(scene, Scene) for scene in scenes):
        raise InputError("scenes must be a list of Scene objects, such as load_scenes() gives.")
    if len({scene.id for scene in scenes}) < len(scenes):
        raise InputError("Two scenes have the same id. Give each scene once.")
    return scenes


def require_descriptions(scenes: Sequence[Scene]) -> None:
    for scene in scenes:
        if not all(world.descriptions for world in scene.worlds):
            raise InputError(
                f"Scene {scene.id} has no descriptions. A sender needs them, as does that route."
            )


def worlds_of(scenes: Sequence[Scene]) -> list[World]:
    return [world for scene in scenes for world in scene.worlds]


def complete_messages(scenes: Sequence[Scene], inventory: Inventory) -> list[Message]:
    """Every world's facts. Any that the inventory lacks travel as open words."""
    return [
        Message.from_words(world.facts, inventory, relations=world.relations, open_vocabulary=True)
        for world in worlds_of(scenes)
    ]


def sent_messages(
    scenes: Sequence[Scene], sender: Sender | None, inventory: Inventory
) -> list[Message]:
    """What `sender` makes of each world, passed through bytes. Without one, the complete facts."""
    if sender is None:
        return complete_messages(scenes, inventory)
    selections = sender.select([world.descriptions for world in worlds_of(scenes)])
    return [Message.from_bytes(each.message.to_bytes(), inventory) for each in selections]


def recall(scenes: Sequence[Scene], messages: Sequence[Message]) -> float:
    """The share of all worlds' facts that their messages hold."""
    return fmean(
        word in message.words[name]
        for world, message in zip(worlds_of(scenes), messages, strict=True)
        for name, words in world.facts.items()
        for word in words
    )


def require_sender(sender: object, inventory: Inventory, scenes: Sequence[Scene]) -> None:
    if checks.instance(sender, Sender, "sender").inventory != inventory:
        raise InputError("The sender and the receiver use different inventories.")
    if any(world.relations for world in worlds_of(scenes)):
        raise InputError("A Sender picks no relations. Run these scenes with complete facts.")
    require_descriptions(scenes)


def answer(
    channel: Channel, scenes: Sequence[Scene], deliveries: Sequence[Delivery], description: str
) -> pd.DataFrame:
    """A row per question. `deliveries` has one for each world, in order."""
    asked = _questions(scenes)
    served = [deliveries[index] for index in asked.pop("delivery")]
    rows = [
        channel.row(each, question)
        for each, question in zip(served, asked["question"], strict=True)
    ]
    replies = channel.replies(rows, channel.prefix, description=description)
    answers = [named_in(reply, each.names) for reply, each in zip(replies, served, strict=True)]
    return _marked(asked.assign(reply=replies, answer=pd.array(answers, dtype="string")))


def with_worlds_swapped(answers: pd.DataFrame) -> pd.DataFrame:
    """The answers that each world's questions get from the other world's message."""
    given = answers[["scene", "world", "question", "reply", "answer"]].assign(
        world=1 - answers["world"]
    )
    return _marked(
        answers.drop(columns=["reply", "answer"]).merge(given, how="left")[answers.columns]
    )


def _questions(scenes: Sequence[Scene]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "delivery": 2 * index + side,
            "scene": scene.id,
            "domain": scene.domain,
            "family": scene.family,
            "template": scene.template,
            "world": side,
            "question": question,
            "changed": changed,
            "expected": expected,
        }
        for index, scene in enumerate(scenes)
        for side, world in enumerate(scene.worlds)
        for question, changed, expected in zip(
            scene.questions, scene.changed, world.answers, strict=True
        )
    )


def _marked(answers: pd.DataFrame) -> pd.DataFrame:
    correct = (answers["answer"] == answers["expected"]).fillna(False).astype(bool)
    return answers.assign(valid=answers["answer"].notna(), correct=correct)
