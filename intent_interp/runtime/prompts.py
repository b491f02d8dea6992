"""What counts as a prompt, and how one is shown in a table or named in an error."""

from collections.abc import Mapping, Sequence

from intent_interp.core import InputError, checks

Conversation = Sequence[Mapping[str, str]]
Prompt = str | Conversation


def as_prompts(prompts: object) -> tuple[list[Prompt], bool]:
    """A checked list of prompts, and whether a single one was given."""
    found = checks.listed(prompts, "prompts")
    is_conversation = all(isinstance(turn, Mapping) for turn in found)
    found = [found] if is_conversation else found
    for index, prompt in enumerate(found):
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not isinstance(turns, Sequence) or not all(map(_is_turn, turns)):
            raise InputError(
                f"Prompt {index} must be a string, or a list of {{'role': ..., 'content': ...}} "
                f"turns, not {prompt!r:.80}."
            )
        if not turns or not turns[-1]["content"].strip():
            raise InputError(f"Prompt {index} is empty.")
    return found, is_conversation or isinstance(prompts, str)


def prompt_text(prompt: Prompt) -> str:
    """A prompt as tables and scorers see it. A conversation has a "role: content" line per turn."""
    if isinstance(prompt, str):
        return prompt
    return "\n".join(f"{turn['role']}: {turn['content']}" for turn in prompt)


def numbered(prompts: Sequence[Prompt], noun: str = "Prompt") -> dict[str, str]:
    """By its text, a name for each prompt that gives its first row, such as "Prompt 3"."""
    rows = reversed(list(enumerate(prompts)))
    return {prompt_text(prompt): f"{noun} {index}" for index, prompt in rows}


def _is_turn(turn: object) -> bool:
    return isinstance(turn, Mapping) and all(
        isinstance(turn.get(key), str) for key in ("role", "content")
    )
