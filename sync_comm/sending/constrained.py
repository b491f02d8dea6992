"""A sender that cannot leave the inventory, for small and base models.

The model continues a list of key words. At each step it may only add an inventory word that it has
not used yet, or, after the first, end the line. An option's score is its log-probability, plus, for
a word, how much likelier the description makes it as a first word than an empty one does. Without
that evidence, a small model skips facts and sends common words.
"""

from collections.abc import Sequence

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from intent_interp.runtime import Row, Runtime
from sync_comm.inventory import Inventory

# A small model repeats its examples' key words, so none of these is in the default inventory.
EXAMPLES = (
    ("The ladder is rickety and has been painted turquoise.", "rickety, turquoise"),
    ("Although it feels coarse, the mat is woven from hemp.", "coarse, hemp"),
    ("That flask holds cider and is rather bulky.", "cider, bulky"),
    ("A potter formed the jug from porcelain and glazed it beige.", "porcelain, beige"),
    ("Its lid is oval, and the crate smells of garlic.", "oval, garlic"),
    ("The sauce is tangy.", "tangy"),
    ("Carved from marble, the bench is chilly and damp.", "marble, chilly, damp"),
    ("They picked velvet for the cushion and walnut for its frame.", "velvet, walnut"),
)
EMPTY_DESCRIPTIONS = (
    "This is a thing.",
    "Here is something.",
    "It is what it is.",
    "Nothing more is known about it.",
)
OPENING = "".join(f"Sentence: {text}\nKey words: {words}\n\n" for text, words in EXAMPLES)
CUE = "Key words:"
MAX_LINE_TOKENS = 32


def choose_words(
    runtime: Runtime, descriptions: Sequence[str], inventory: Inventory, max_words: int
) -> list[list[str]]:
    """Each description's words, in the order chosen."""
    prefix = runtime.cached(runtime.encoder.row(OPENING + "Sentence:", chat=False))

    def log_probs(
        lists: dict[str, list[str]], options: list[tuple[int, ...]]
    ) -> Float[Tensor, "text option"]:
        prompts = [runtime.encoder.row(_prompt(*each), chat=False) for each in lists.items()]
        rows = [Row(each.prompt, option) for each in prompts for option in options]
        found = runtime.log_probs(rows, prefix=prefix)
        return rearrange(found, "1 (text option) -> text option", text=len(lists))

    first = [runtime.encoder.continuation(CUE, f" {word}") for word in inventory]
    # Some tokenizers have one token for the blank line that ends an example.
    endings = [*(f", {word}" for word in inventory), "\n", "\n\n"]
    later = [runtime.encoder.continuation(f"{CUE} tall", text) for text in endings]
    chosen: dict[str, list[str]] = {text: [] for text in descriptions}
    opening = log_probs(chosen, first)
    prior = log_probs({text: [] for text in EMPTY_DESCRIPTIONS}, first).double().softmax(dim=1)
    evidence = dict(zip(chosen, opening.log_softmax(dim=1) - prior.mean(dim=0).log(), strict=True))

    for step in range(max_words):
        if not (going := {text: words for text, words in chosen.items() if len(words) == step}):
            break
        found = log_probs(going, later) if step else opening
        for (text, words), scores in zip(going.items(), found, strict=True):
            scores[: len(inventory)] += evidence[text]
            scores[[inventory.index(word) for word in words]] = -torch.inf
            if (best := int(scores.argmax())) < len(inventory):
                words.append(inventory.words[best])
    return [chosen[text] for text in descriptions]


def free_words(runtime: Runtime, descriptions: Sequence[str]) -> list[list[str]]:
    """Each description's key words as the model writes them, with no inventory to keep to."""
    prefix = runtime.cached(runtime.encoder.row(OPENING + "Sentence:", chat=False))
    distinct = list(dict.fromkeys(descriptions))
    [lines] = runtime.replies(
        [runtime.encoder.row(_prompt(text, []), chat=False) for text in distinct],
        max_new_tokens=MAX_LINE_TOKENS,
        prefix=prefix,
        first_line_only=True,
        description="Sending",
    )
    listed = dict(zip(distinct, (line.strip().partition("\n")[0] for line in lines), strict=True))
    words = (
        [word.strip(" .").lower() for word in listed[text].split(",")] for text in descriptions
    )
    return [list(filter(None, each)) for each in words]


def _prompt(description: str, words: list[str]) -> str:
    listed = ",".join(f" {word}" for word in words)
    return f"{OPENING}Sentence: {' '.join(description.split())}\n{CUE}{listed}"
