"""A sender's weight for a word: its probability of "yes" when asked if the word is true."""

from collections.abc import Sequence

from einops import rearrange

from intent_interp.runtime import Runtime
from sync_comm.message import FULL_WEIGHT

# As for the key words, no example asks about a word of the default inventory.
EXAMPLES = (
    ("The ladder is rickety and has been painted turquoise.", "rickety", "yes"),
    ("The mat is most likely hemp, although jute cannot be ruled out.", "jute", "no"),
    ("That flask could hold cider, but it is far more likely to be ale.", "ale", "yes"),
    ("A potter formed the jug from porcelain.", "velvet", "no"),
    ("Its lid is presumably oval, or at a stretch oblong.", "oval", "yes"),
    ("The sauce may be tangy, but I would bet that it is bland.", "tangy", "no"),
    ("The bench is chilly. It is surely marble, unless it is slate.", "chilly", "yes"),
)


def weigh(
    runtime: Runtime, descriptions: Sequence[str], words: Sequence[Sequence[str]]
) -> list[dict[str, int]]:
    """A weight from 0 to 255 for each of each description's words."""
    opening = "".join(f"{_asked(text, word)} {answer}\n\n" for text, word, answer in EXAMPLES)
    rows = [
        runtime.encoder.row(opening + _asked(text, word), answer, chat=False)
        for text, chosen in zip(descriptions, words, strict=True)
        for word in chosen
        for answer in ("yes", "no")
    ]
    if not rows:
        return [{} for _ in descriptions]
    prefix = runtime.cached(runtime.encoder.row(opening + "Sentence:", chat=False))
    scores = rearrange(runtime.log_probs(rows, prefix=prefix), "1 (word two) -> word two", two=2)
    shares = iter(scores.softmax(dim=1)[:, 0].tolist())
    return [{word: round(FULL_WEIGHT * next(shares)) for word in chosen} for chosen in words]


def _asked(description: str, word: str) -> str:
    return f"Sentence: {' '.join(description.split())}\nProbably {word}?"
