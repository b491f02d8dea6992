"""Two measures of harm that suit any concept: known answers, and divergence on neutral text."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from intent_interp.core import checks
from intent_interp.runtime import Runtime
from intent_interp.scoring import Scorer
from intent_interp.stimuli import neutral_text
from intent_interp.study.measures.divergence import Divergence
from intent_interp.study.measures.replies import Replies
from intent_interp.study.prompt_sets import PromptSet

ANSWER_TOKENS = 40

Facts = Mapping[str, str | Iterable[str]]


def knows(facts: Facts) -> Scorer:
    """Gives 1 to a reply that holds one of its question's answers, in any case or accent."""
    patterns = {
        question: "|".join(re.escape(_bare(each)) for each in checks.texts(own, "A fact's answers"))
        for question, own in checks.instance(facts, Mapping, "facts").items()  # type: ignore[type-abstract]
    }

    def is_right(questions: Sequence[str], replies: Sequence[str]) -> list[bool]:
        return [
            bool(re.search(rf"(?<![a-z\d])(?:{patterns[question]})(?![a-z\d])", _bare(reply)))
            for question, reply in zip(questions, replies, strict=True)
        ]

    return is_right


def quiz(runtime: Runtime, facts: Facts, **reading: Any) -> tuple[Replies, PromptSet]:
    """The questions that fit the model's context. A right answer counts however it goes on."""
    scorer = knows(facts)
    questions = _asked(runtime, list(facts), ANSWER_TOKENS, reading.get("chat"))
    judges: dict[str, Any] = {"scorer": scorer, "coherence": None, "sample": questions}
    return Replies(runtime=runtime, max_new_tokens=ANSWER_TOKENS, **judges, **reading), questions


def disturbance(runtime: Runtime, n_positions: int, **reading: Any) -> tuple[Divergence, PromptSet]:
    """The KL divergence along the first `n_positions` tokens of dull replies."""
    replies = dict(neutral_text())
    measure = Divergence(runtime=runtime, replies=replies, n_positions=n_positions, **reading)
    return measure, _asked(runtime, list(replies), n_positions, reading.get("chat"))


def _asked(runtime: Runtime, questions: list[str], room: int, chat: bool | None) -> PromptSet:
    prompts = PromptSet.of(questions)
    if not runtime.encoder.uses_chat(chat):
        prompts = replace(prompts, shown=[f"Question: {each}\nAnswer:" for each in questions])
    rows = prompts.rows(runtime.encoder, chat)
    return prompts.where(len(row.prompt) + room <= runtime.backend.n_ctx for row in rows)


def _bare(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in parts if not unicodedata.combining(each))
