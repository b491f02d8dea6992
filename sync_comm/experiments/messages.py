"""The messages that stand for scenes' worlds."""

from collections.abc import Sequence
from statistics import fmean

from intent_interp.core import InputError, checks
from sync_comm.experiments.scenes import require_descriptions, worlds_of
from sync_comm.inventory import Inventory
from sync_comm.message import Message
from sync_comm.sending import Sender
from sync_comm.tasks import Scene


def carried(message: Message, name: str) -> set[str]:
    """A word of weight 0 is written at no strength, so it tells the receiver nothing."""
    return {word for word, weight in message.words[name].items() if weight}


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
        word in carried(message, name)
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
