"""The paper's sender: it is shown the inventory and asked for JSON, which may hold anything."""

import json
import re
from collections.abc import Mapping, Sequence

from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT

MAX_REPLY_TOKENS = 256
# Shown an empty form with numbers in it, a small model copies the form.
WEIGHTED_EXAMPLE = """An example.
Allowed words: ale, beige, cider, oval, porcelain, rickety, turquoise
A: The ladder wobbles at a touch, and is the colour of sand.
B: The jug may hold cider, but ale is far likelier. It is made of what fine teacups are.
Reply: {"A": {"rickety": 1.0, "beige": 1.0}, "B": {"ale": 0.8, "cider": 0.2, "porcelain": 1.0}}"""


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
    allowed = f"Allowed words: {', '.join(inventory)}"
    others = "Use another word only where none fits." if open_vocabulary else "Pick no other words."
    if weights:
        return (
            f"For each object, pick up to {max_words} allowed words that its description states or "
            f"implies. {others} Give each your confidence in it, from 0 to 1.\n\n"
            f"{WEIGHTED_EXAMPLE}\n\nNow your turn.\n{allowed}\n{objects}\n\n"
            f"Reply with JSON alone, for {' and '.join(descriptions)}."
        )
    form = json.dumps({name: ["word", "word"] for name in descriptions}, ensure_ascii=False)
    return (
        f"{allowed}\n\n"
        f"For each object below, pick up to {max_words} allowed words that its description "
        f"says are true of it. {others}\n\n"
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
