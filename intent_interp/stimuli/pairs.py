"""The two sides of a pair, each of which is a text, a response, an object or a conversation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from intent_interp.errors import InputError
from intent_interp.stimuli.columns import list_values
from intent_interp.stimuli.conversations import (
    Utterance,
    is_conversation,
    is_written_conversation,
    read_turns,
    split_turns,
)
from intent_interp.stimuli.records import fields
from intent_interp.stimuli.roles import TEXTS, note_unread
from intent_interp.stimuli.sheets import Sheet

Pair = tuple[Utterance, Utterance]

_LETTER = re.compile(r"\([A-Za-z]\)|[A-Z][.)]?")
_RESPONSES = ("response", "completion", "answer")


def read_side(sheet: Sheet, cell: Any, prompt: Utterance | None, place: str) -> Utterance:
    """One side. Beside a prompt, a plain text is the response to it."""
    if isinstance(cell, Mapping):
        return _read_object(sheet, fields(cell, place), prompt, place)
    if not (is_conversation(cell) or is_written_conversation(cell)):
        return Utterance((), cell, None) if prompt is None else answered(prompt, cell, place)
    turns = read_turns(cell, place)
    if prompt is None:
        return split_turns(turns, place)
    asked = (*prompt.context, ("user", prompt.text))
    if turns[0][0] == "assistant":
        return split_turns(asked + turns, place)
    # Preference sets often repeat the prompt inside both conversations.
    said = {(role, content.strip()) for role, content in turns}
    if not said.issuperset((role, str(content).strip()) for role, content in asked):
        raise InputError(
            f"The conversation in {place} does not hold that row's prompt. Remove the prompt's "
            "column, or start the conversation with the assistant's reply."
        )
    return split_turns(turns, place)


def answered(prompt: Utterance, response: Any, place: str) -> Utterance:
    if prompt.response is not None:
        raise InputError(
            f"The conversation in {place} ends with the assistant's turn, and has a response "
            "beside it as well. Keep one of the two."
        )
    # None would pass for a stimulus that needs no response.
    return prompt._replace(response="" if response is None else response)


def trim_answers(pairs: Sequence[Pair], *, always: bool) -> list[Pair]:
    """The space in " (A)" joined it to its question, and has no place in a turn of its own."""
    if always or all(_is_letter(side.response) for pair in pairs for side in pair):
        return [(_trimmed(positive), _trimmed(negative)) for positive, negative in pairs]
    return list(pairs)


def split_letters(sheet: Sheet, pairs: Sequence[Pair]) -> list[Pair]:
    """Undo the flattening of a question and its answer into one text, if every pair shows it."""
    split = [_split_letter(pair) for pair in pairs]
    found = [pair for pair in split if pair is not None]
    if len(found) == len(pairs):
        return found
    if 2 * len(found) > len(pairs):
        sheet.notes.append(
            "Most pairs differ only in a last line that is a choice letter, but not the one in "
            f"{sheet.places[split.index(None)]}. All are read as whole texts in the user's turn. "
            "Correct such pairs to have the letters read as the assistant's answers."
        )
    return list(pairs)


def _read_object(
    sheet: Sheet, named: dict[str, Any], prompt: Utterance | None, place: str
) -> Utterance:
    named = {key: value for key, value in named.items() if value is not None}
    texts, responses = ([key for key in keys if key in named] for keys in (TEXTS, _RESPONSES))
    if len(texts) > 1 or len(responses) > 1 or not (texts or (prompt and responses)):
        raise InputError(
            f"The object in {place} has {list_values(named) or 'no keys'}. Give it one 'text', "
            "'prompt' or 'messages', and at most one 'response'."
        )
    if prompt and texts and responses:
        if named[texts[0]] != prompt.text:
            raise InputError(f"There are two different prompts in {place}. Keep one.")
        side = prompt
    else:
        side = read_side(sheet, named[texts[0]], prompt, place) if texts or not prompt else prompt
    note_unread(sheet, named.keys() - {*texts, *responses}, "the positives and negatives")
    return answered(side, named[responses[0]], place) if responses else side


def _is_letter(text: Any) -> bool:
    return isinstance(text, str) and _LETTER.fullmatch(text.strip()) is not None


def _trimmed(side: Utterance) -> Utterance:
    return side._replace(response=side.response.strip()) if isinstance(side.response, str) else side


def _split_letter(pair: Pair) -> Pair | None:
    sides = []
    for side in pair:
        if side.response is not None or not isinstance(side.text, str):
            return None
        question, _, last = side.text.rstrip().rpartition("\n")
        if not (question.strip() and _is_letter(last)):
            return None
        sides.append(Utterance(side.context, question.removesuffix("\r"), last.strip()))
    return (sides[0], sides[1]) if sides[0][:2] == sides[1][:2] else None
