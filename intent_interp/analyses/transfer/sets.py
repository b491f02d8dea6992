"""What must hold before anything is carried from one set of stimuli to another."""

from intent_interp.core import InputError
from intent_interp.runtime import prompt_text
from intent_interp.stimuli import Stimuli
from intent_interp.vectors import are_choices, has_label, require_stimuli


def counterpart(
    source: Stimuli, target: Stimuli, toward: str | int, given: object, option: str = "target_label"
) -> str | int:
    """The label of `target` that answers to `toward` in `source`."""
    has_label(source, toward)
    require_apart(source, require_stimuli(target))
    if given is None and str(toward) in map(str, target.classes):
        given = toward
    elif given is None and source.task and target.task and toward == source.task.toward:
        given = target.task.toward
    elif given is None:
        raise InputError(
            f"Say which of the labels {target.classes[:8]} answers to {toward!r}: {option}=."
        )
    has_label(target, given)
    return target.find_label(given)


def require_apart(source: Stimuli, target: Stimuli) -> None:
    if shared := set(_contents(source)) & set(_contents(target)):
        raise InputError(
            f"Two sets share {len(shared)} stimuli, such as {min(shared)[0]!r:.80}. "
            "Transfer must be tested on new ones."
        )


def require_read_alike(source: Stimuli, target: Stimuli) -> None:
    if (source.responses is None) != (target.responses is None):
        raise InputError("One set has responses and one has none, so a probe reads other tokens.")
    if are_choices(source.responses) != are_choices(target.responses):
        raise InputError("One set is read at its answers' letters and one over whole responses.")


def names_of(source: Stimuli, target: Stimuli) -> tuple[str, str]:
    """Two names that differ."""
    first, second = source.name or "source", target.name or "target"
    return (first, second) if first != second else ("source", "target")


def _contents(stimuli: Stimuli) -> list[tuple[str, str]]:
    responses = stimuli.responses or [""] * len(stimuli)
    return [(prompt_text(p).strip(), r) for p, r in zip(stimuli.prompts, responses, strict=True)]


def default_label(stimuli: Stimuli) -> str | int:
    return stimuli.classes[0] if stimuli.task is None else stimuli.task.toward
