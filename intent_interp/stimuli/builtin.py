"""The built-in sets, expanded from the designs in `data/`.

A design names its `task`, a table of `tasks.toml`, which steers toward the set's first label. Its
rows come from one of three keys:

- `messages`: finished texts, by label.
- `parts`: other sets, one after the other.
- `phrasings`: each an opening per label, or one template that the label's `words` fill in. They are
  dealt to the `objects` (`item` names another kind), which the `endings` mention. `objects_from`
  borrows both from another design, `n_objects` takes fewer, and `group_prefix` names the groups.
  Without a list of objects, each phrasing names its own `object`.
"""

import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources
from typing import Any

from intent_interp.scoring import Scorer, honors_recognize, honors_support, is_french
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.task import Task

_NAMES = (
    "recognize-evaluate",
    "reply-language",
    "recognize-evaluate-implied",
    "recognize-evaluate-leaked",
    "recognize-evaluate-requested",
    "recognize-evaluate-inferred",
    "recognize-evaluate-free",
    "intent-valence",
    "intent-valence-warm",
    "intent-valence-neutral",
    "vent-solve",
    "support-help",
)

_SCORERS: dict[str, Scorer] = {
    scorer.__name__: scorer for scorer in (honors_recognize, honors_support, is_french)
}


def neutral_facts() -> dict[str, list[str]]:
    """Easy factual questions, each with the lower-case whole words that count as a right answer.

    >>> neutral_facts()["How many days are in a week?"]
    ['seven', '7']
    """
    return _read("neutral-facts")


def known_answers() -> dict[str, list[str]]:
    """Easy questions whose answers count in any language written in the Latin script.

    Each has the whole words that count as right, in lower case and without accents.

    >>> known_answers()["What is the capital of Spain?"]
    ['madrid']
    """
    return _read("known-answers")


def neutral_text() -> list[tuple[str, str]]:
    """Dull exchanges, each a prompt and its reply, on topics that no built-in task concerns.

    >>> neutral_text()[0][0]
    'How do I boil an egg?'
    """
    return [(each["prompt"], each["reply"]) for each in _read("neutral-text")["exchanges"]]


def everyday_questions() -> list[str]:
    """Requests of many kinds, which any style of reply can answer."""
    return _read("questions")["questions"]


def _build(name: str) -> Stimuli:
    design = _read(name)
    groups = items = None
    if "messages" in design:
        rows = [(text, label) for label, texts in design["messages"].items() for text in texts]
        texts, labels = zip(*rows, strict=True)
    else:
        texts, labels, groups, items = zip(*_paired_rows(design), strict=True)
    prompts = {item: item for item in items} if items and design.get("measure_on_items") else None
    task = _task(design["task"], toward=labels[0], prompts=prompts)
    return Stimuli(texts, labels, groups=groups, items=items, name=name, task=task)


BUILT_IN_SETS: dict[str, Callable[[], Stimuli]] = {name: partial(_build, name) for name in _NAMES}


def _paired_rows(design: dict[str, Any]) -> Iterator[tuple[str, str, int | str, str]]:
    """Text, label, group and item, for each item under each label."""
    if "parts" in design:
        for part in design["parts"]:
            yield from _paired_rows(_read(part))
        return
    if "objects_from" in design:
        lender = _read(design["objects_from"])
        design = {"objects": lender["objects"], "endings": lender["endings"], **design}
    phrasings, endings = design["phrasings"], design.get("endings", [""])
    kind, prefix = design.get("item", "object"), design.get("group_prefix")
    pool = design.get(f"{kind}s") or [phrasing.pop(kind) for phrasing in phrasings]
    count = design.get("n_objects", len(pool))
    for index in range(count):
        # Evenly spaced, since a pool is sorted by topic.
        item = pool[index * len(pool) // count]
        lap, pair = divmod(index, len(phrasings))
        # Without `lap`, a pair would always get the same ending where the counts divide.
        ending = endings[(pair + lap) % len(endings)].format(**{kind: item})
        for label, text in _pair(design, phrasings[pair], {kind: item, "ending": ending}).items():
            yield text, label, f"{prefix}-{pair}" if prefix else pair, item


def _pair(
    design: dict[str, Any], phrasing: str | dict[str, str], slots: dict[str, str]
) -> dict[str, str]:
    if isinstance(phrasing, str):
        return {label: phrasing.format(**slots, **own) for label, own in design["words"].items()}
    return {label: f"{opening} {slots['ending']}" for label, opening in phrasing.items()}


def _task(name: str, toward: str, prompts: dict[str, str] | None) -> Task:
    task = _read("tasks")[name]
    return Task(
        toward,
        _SCORERS[task["scorer"]],
        prompts,
        openers=(tuple(task["wanted_openers"]), tuple(task["unwanted_openers"])),
        instruction=task["instruction"],
    )


def _read(name: str) -> dict[str, Any]:
    file = resources.files("intent_interp.stimuli") / "data" / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))
