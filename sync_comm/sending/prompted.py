"""The paper's sender: it is shown the inventory and asked for JSON, which may hold anything."""

import json
import re
from collections.abc import Mapping, Sequence

from sync_comm.inventory import Inventory

MAX_REPLY_TOKENS = 256


def prompt(descriptions: Mapping[str, str], inventory: Inventory, max_words: int) -> str:
    """What is the same in every prompt comes first, where it can be shared."""
    objects = "\n".join(f"{name}: {text}" for name, text in descriptions.items())
    form = json.dumps({name: ["word", "word"] for name in descriptions}, ensure_ascii=False)
    return (
        f"Allowed words: {', '.join(inventory)}\n\n"
        f"For each object below, pick up to {max_words} allowed words that its description "
        "says are true of it. Pick no other words.\n\n"
        f"{objects}\n\nReply with JSON alone, in this form: {form}"
    )


def parse(reply: str, names: Sequence[str]) -> dict[str, list[str]] | None:
    """Each object's words in the reply's first JSON value, or `None` if that is not an object.

    An absent or malformed field means no words.
    """
    if (opening := re.search(r"[\[{]", reply)) is None:
        return None
    try:
        value, _ = json.JSONDecoder().raw_decode(reply, opening.start())
    except (ValueError, RecursionError):
        return None
    return {name: _words(value.get(name)) for name in names} if isinstance(value, dict) else None


def _words(field: object) -> list[str]:
    if not isinstance(field, list) or not all(isinstance(word, str) for word in field):
        return []
    return [word.strip().lower() for word in field]
