"""A sender that cannot leave the inventory, for small and base models.

The model continues a list of key words. At each step it may only add an inventory word that it has
not used yet, or, after the first, end the line. It takes whichever it finds likeliest.
"""

from collections.abc import Sequence

import torch
from einops import rearrange

from intent_interp.runtime import Row, Runtime
from sync_comm.inventory import Inventory

EXAMPLES = (
    ("The ladder is tall and has been painted white.", "tall, white"),
    ("Although it feels soft, the mat is woven from rubber.", "soft, rubber"),
    ("That flask holds tea and is rather heavy.", "tea, heavy"),
    ("A potter formed the jug from clay and glazed it brown.", "clay, brown"),
    ("Its lid is square, and the crate smells of cheese.", "square, cheese"),
)
OPENING = "".join(f"Sentence: {text}\nKey words: {words}\n\n" for text, words in EXAMPLES)
CUE = "Key words:"


def choose_words(
    runtime: Runtime, descriptions: Sequence[str], inventory: Inventory, max_words: int
) -> list[list[str]]:
    """Each description's words, in the order chosen."""

    def encoded(text: str) -> Row:
        return runtime.encoder.row(text, chat=False)

    def continuations(lead: str, texts: list[str]) -> list[tuple[int, ...]]:
        return [runtime.encoder.continuation(lead, text) for text in texts]

    first = continuations(CUE, [f" {word}" for word in inventory])
    # Some tokenizers have one token for the blank line that ends an example.
    later = continuations(f"{CUE} tall", [*(f", {word}" for word in inventory), "\n", "\n\n"])
    chosen: dict[str, list[str]] = {text: [] for text in descriptions}
    unfinished, prefix = list(chosen), runtime.cached(encoded(OPENING + "Sentence:"))
    for step in range(max_words):
        options = later if step else first
        prompts = [encoded(_prompt(text, chosen[text])).prompt for text in unfinished]
        scores = runtime.log_probs(
            [Row(p, option) for p in prompts for option in options], prefix=prefix
        )
        scores = rearrange(scores, "1 (text option) -> text option", text=len(prompts))
        for text, row in zip(unfinished, scores, strict=True):
            row[[inventory.index(word) for word in chosen[text]]] = -torch.inf
            if (best := int(row.argmax())) < len(inventory):
                chosen[text].append(inventory.words[best])
        if not (unfinished := [text for text in unfinished if len(chosen[text]) > step]):
            break
    return [chosen[text] for text in descriptions]


def _prompt(description: str, words: list[str]) -> str:
    listed = ",".join(f" {word}" for word in words)
    return f"{OPENING}Sentence: {' '.join(description.split())}\n{CUE}{listed}"
