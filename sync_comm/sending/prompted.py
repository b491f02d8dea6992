"""The paper's sender: it is shown the inventory and asked for JSON, which may hold anything."""

import json
import re
from collections.abc import Mapping, Sequence

from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT

MAX_REPLY_TOKENS = 256


def prompt(
    descriptions: Mapping[str, str],
    inventory: Inventory,
    max_words: int,
    *,
    weights: bool = False,
    open_vocabulary: bool = False,
) -> str:
    """What is the same in every prompt comes first, where it can be shared."""
    objects = "\n".join(f"{name}: {text}" for name, text in descriptions.items())
    field = {"word": 0.9, "another word": 0.2} if weights else ["word", "word"]
    form = json.dumps(dict.fromkeys(descriptions, field), ensure_ascii=False)
    others = "Use another word only where none fits." if open_vocabulary else "Pick no other words."
    confidence = " Give each your confidence in it, from 0 to 1." if weights else ""
    return (
        f"Allowed words: {', '.join(inventory)}\n\n"
        f"For each object below, pick up to {max_words} allowed words that its description "
        f"says are true of it. {others}{confidence}\n\n"
        f"{objects}\n\nReply with JSON alone, in this form: {form}"
    )


def parse(
    reply: str, names: Sequence[str], *, weights: bool = False
) -> dict[str, dict[str, int]] | None:
    """Each object's weighted words in the reply's first JSON value; `None` if that is no object.

    An absent or malformed field means no words.
    """
    if (opening := re.search(r"[\[{]", reply)) is None:
        return None
    try:
        value, _ = json.JSONDecoder().raw_decode(reply, opening.start())
    except (ValueError, RecursionError):
        return None
    read = _weighted if weights else _listed
    return {name: read(value.get(name)) for name in names} if isinstance(value, dict) else None


def _listed(field: object) -> dict[str, int]:
    if not isinstance(field, list) or not all(isinstance(word, str) for word in field):
        return {}
    return {word.strip().lower(): FULL_WEIGHT for word in field}


def _weighted(field: object) -> dict[str, int]:
    if not isinstance(field, dict) or not all(
        type(share) in (int, float) and 0 <= share <= 1 for share in field.values()
    ):
        return {}
    return {word.strip().lower(): round(FULL_WEIGHT * share) for word, share in field.items()}
