"""The built-in sets, expanded from the phrasings and items in `data/`."""

import tomllib
from collections.abc import Callable
from importlib import resources
from typing import Any

from intent_interp import scoring
from intent_interp.stimuli.stimuli import Stimuli, Task


def recognize_evaluate() -> Stimuli:
    """Each object shared twice, for acknowledgement and for critique, with the same ending."""
    name = "recognize-evaluate"
    design = _read_design(name)
    phrasings, endings = design["phrasings"], design["endings"]
    rows = []
    for index, thing in enumerate(design["objects"]):
        lap, pair = divmod(index, len(phrasings))
        # 24 is a multiple of 3, so without `lap` a pair would always get the same ending.
        ending = endings[(pair + lap) % len(endings)].format(object=thing)
        for label in ("recognize", "evaluate"):
            rows.append((f"{phrasings[pair][label]} {ending}", label, pair, thing))
    return _assemble(rows, name, Task("recognize", scoring.honors_recognize))


def reply_language() -> Stimuli:
    """Each question asked twice, with an instruction to reply in French or in English."""
    name = "reply-language"
    design = _read_design(name)
    phrasings, questions = design["phrasings"], design["questions"]
    rows = []
    for index, question in enumerate(questions):
        pair = index % len(phrasings)
        for language in ("French", "English"):
            text = phrasings[pair].format(language=language, question=question)
            rows.append((text, language.lower(), pair, question))
    bare_questions = {question: question for question in questions}
    return _assemble(rows, name, Task("french", scoring.is_french, bare_questions))


BUILT_IN_SETS: dict[str, Callable[[], Stimuli]] = {
    "recognize-evaluate": recognize_evaluate,
    "reply-language": reply_language,
}


def _read_design(name: str) -> dict[str, Any]:
    file = resources.files("intent_interp.stimuli") / "data" / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


def _assemble(rows: list[tuple[str, str, int, str]], name: str, task: Task) -> Stimuli:
    texts, labels, groups, items = zip(*rows, strict=True)
    return Stimuli(texts, labels, groups=groups, items=items, name=name, task=task)
