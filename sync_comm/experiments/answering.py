"""Puts every question of every scene's two worlds to the receiver."""

from collections.abc import Sequence

import pandas as pd

from sync_comm.receiving.channel import Channel, Delivery, named_in
from sync_comm.tasks import Scene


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
