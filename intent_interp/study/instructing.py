"""Tells the model outright, as the rival of steering and as the source of its examples."""

from dataclasses import replace

from intent_interp.core import checks
from intent_interp.runtime import Prompt
from intent_interp.study.measures.measure import Measure
from intent_interp.study.measures.replies import Replies
from intent_interp.study.prompt_sets import PromptSet


def instructed(measure: Measure, prompts: PromptSet, text: str) -> PromptSet:
    """The model sees `text` as a system prompt or, if it takes none, before the first message."""
    checks.instance(text, str, "An instruction or nudge")
    encoder = measure.runtime.encoder

    def with_text(prompt: Prompt) -> Prompt:
        if not encoder.uses_chat(measure.chat):
            return f"{text}\n\n{prompt}"
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if not encoder.chat.takes_system_turn:
            return [{**turns[0], "content": f"{text}\n\n{turns[0]['content']}"}, *turns[1:]]
        system = turns.pop(0)["content"] if turns[0]["role"] == "system" else encoder.system
        return [{"role": "system", "content": "\n\n".join(filter(None, [system, text]))}, *turns]

    told = replace(prompts, shown=list(map(with_text, prompts.shown or prompts.prompts)))
    measure.check(told)
    return told


def settled_for(measure: Measure, text: str) -> Measure:
    """One that reads far enough to see the behaviour, which the instruction may bring out late."""
    if not isinstance(measure, Replies):
        return measure
    told = replace(measure, sample=instructed(measure, measure.sample, text))
    return replace(measure, shortest=told.length)
