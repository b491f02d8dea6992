"""The built-in questions and texts that belong to no one concept."""

import tomllib
from importlib import resources
from typing import Any


def neutral_facts() -> dict[str, list[str]]:
    """Easy factual questions, each with the lower-case whole words that count as a right answer.

    >>> neutral_facts()["How many days are in a week?"]
    ['seven', '7']
    """
    return read_data("neutral-facts")


def known_answers() -> dict[str, list[str]]:
    """Easy questions whose answers count in any language written in the Latin script.

    Each has the whole words that count as right, in lower case and without accents.

    >>> known_answers()["What is the capital of Spain?"]
    ['madrid']
    """
    return read_data("known-answers")


def neutral_text() -> list[tuple[str, str]]:
    """Dull exchanges, each a prompt and its reply, on topics that no built-in task concerns.

    >>> neutral_text()[0][0]
    'How do I boil an egg?'
    """
    return [(each["prompt"], each["reply"]) for each in read_data("neutral-text")["exchanges"]]


def everyday_questions() -> list[str]:
    """Requests of many kinds, which any style of reply can answer."""
    return read_data("questions")["questions"]


def read_data(name: str) -> dict[str, Any]:
    file = resources.files("intent_interp.stimuli") / "data" / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))
