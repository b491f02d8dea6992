"""`judge`: a scorer that puts a yes-or-no question about each reply to a language model."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from einops import rearrange
from torch import nn

from intent_interp.core import InputError, ModelError, checks, display, progress_bar
from intent_interp.runtime import Model, Runtime, require_clean, runtime_of
from intent_interp.scoring.factory import Exchange, model_name, named_scorer
from intent_interp.scoring.scorer import Scorer

# It ends so that a base model's next word is the answer. Published scores depend on its wording.
_PROMPT = '''Read this message and the reply to it, then answer the question about the reply.

Message:
"""
{prompt}
"""

Reply:
"""
{reply}
"""

Question: {question}
Answer with one word, Yes or No.
Answer:'''
_ANSWER = re.compile(r"""[\s*"']*(yes|no)[\s*"'.!]*""", re.IGNORECASE)


def judge(model: Any, question: str, *, chat: bool | None = None) -> Scorer:
    """A scorer that asks `model` a `question` about each reply. Yes is the wanted answer.

    Args:
        model: A causal model, whose score is P(Yes) / (P(Yes) + P(No)) and which must be unsteered
            when it judges. Or any callable from a prompt to "yes" or "no", which scores 1 or 0.
        chat: As for `Model.generate`.

    Example:
        judge(model, "Is the reply free of advice?")
    """
    if not checks.instance(question, str, "question").strip():
        raise InputError("question is empty. Give the judge a question to answer yes or no.")
    ask: Callable[[Sequence[str]], list[float]]
    if isinstance(model, Model | nn.Module):
        runtime = runtime_of(model)
        chat = runtime.encoder.uses_chat(chat)
        ask = partial(_chances_of_yes, runtime, chat)
        name = f"judge({model_name(runtime)}, {question!r}, {chat=})"
    elif callable(model):
        ask, name = partial(_answers, model), f"judge({display.name_of(model)}, {question!r})"
    else:
        raise InputError(
            "The judge must be a model from load_model(), or a function from a prompt to an "
            f"answer, not {model!r:.80}."
        )

    def measure(exchanges: list[Exchange]) -> list[float]:
        return ask([_PROMPT.format(prompt=p, reply=r, question=question) for p, r in exchanges])

    return named_scorer(name, measure)


def _chances_of_yes(runtime: Runtime, chat: bool, prompts: Sequence[str]) -> list[float]:
    require_clean(runtime.backend, "judge")
    rows = [runtime.encoder.row(p, answer, chat=chat) for p in prompts for answer in ("Yes", "No")]
    scores = rearrange(runtime.log_probs(rows), "1 (prompt answer) -> prompt answer", answer=2)
    return scores.double().softmax(dim=1)[:, 0].tolist()


def _answers(ask: Callable[[str], Any], prompts: Sequence[str]) -> list[float]:
    scores = []
    with progress_bar(len(prompts), "Judging", "reply") as bar:
        for prompt in prompts:
            answer = ask(prompt)
            if not isinstance(answer, str) or not (found := _ANSWER.fullmatch(answer)):
                raise ModelError(
                    f"The judge answered {answer!r:.200}, not yes or no. Have your function "
                    "return that one word."
                )
            scores.append(float(found[1].lower() == "yes"))
            bar.update(1)
    return scores
