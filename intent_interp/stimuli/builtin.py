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

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from intent_interp.scoring import Scorer, honors_recognize, honors_support, is_french
from intent_interp.stimuli.banks import read_data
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


def _build(name: str) -> Stimuli:
    design = read_data(name)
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
            yield from _paired_rows(read_data(part))
        return
    if "objects_from" in design:
        lender = read_data(design["objects_from"])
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
    task = read_data("tasks")[name]
    return Task(
        toward,
        _SCORERS[task["scorer"]],
        prompts,
        openers=(tuple(task["wanted_openers"]), tuple(task["unwanted_openers"])),
        instruction=task["instruction"],
    )
