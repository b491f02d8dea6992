"""The two sides of a pair, each of which is a text, a response, an object or a conversation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from intent_interp.core import InputError
from intent_interp.stimuli.columns import is_blank, list_values
from intent_interp.stimuli.conversations import (
    Utterance,
    is_conversation,
    is_list,
    is_written_conversation,
    parse_written,
    read_turns,
    split_turns,
)
from intent_interp.stimuli.roles import PARTS, TEXTS
from intent_interp.stimuli.tables import Sheet, fields

Pair = tuple[Utterance, Utterance]

_LETTER = re.compile(r"\([A-Za-z]\)|[A-Z][.)]?")
_RESPONSES = ("response", "completion", "answer")
_WRITTEN_KEY = re.compile(rf"""["']({"|".join(sorted(PARTS))})["']\s*:""", re.IGNORECASE)


def is_written_object(value: Any) -> bool:
    """True for a side's object as a spreadsheet's cell holds it: spelled out as text."""
    return isinstance(value, str) and bool(
        re.match(r"""\s*\{\s*["']""", value) and _WRITTEN_KEY.search(value)
    )


def read_side(notes: list[str], cell: Any, prompt: Utterance | None, place: str) -> Utterance:
    """One side. Beside a prompt, a plain text is the response to it."""
    if is_list(cell) and len(cell) == 1 and isinstance(cell[0], str):
        [cell] = cell
    # Only as DataFrame.to_csv spells it. JSON may well be the very text that is being studied.
    if is_written_object(cell) and cell.startswith("{'"):
        cell = parse_written(cell, "object", place)
    if isinstance(cell, Mapping):
        return _read_object(notes, fields(cell, place), prompt, place)
    if not (is_conversation(cell) or is_written_conversation(cell)):
        return Utterance((), cell, None) if prompt is None else answered(prompt, cell, place)
    turns = read_turns(cell, place)
    if prompt is None:
        return split_turns(turns, place)
    asked = (*prompt.context, ("user", prompt.text))
    if prompt.response is not None:
        asked += (("assistant", prompt.response),)
    if turns[0][0] == "assistant":
        _check_unanswered(prompt, place)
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
    _check_unanswered(prompt, place)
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


def is_unanswered(pair: Pair) -> bool:
    return all(isinstance(s.response, str) and not s.response for s in pair) and pair[0] != pair[1]


def is_lettered(positives: Sequence[Any], negatives: Sequence[Any]) -> bool:
    """True if each text is the same as its fellow up to a last line that is a choice letter."""
    return len(positives) == len(negatives) and all(
        _split_letter((Utterance((), positive, None), Utterance((), negative, None)))
        for positive, negative in zip(positives, negatives, strict=True)
    )


def note_odd_pairs(sheet: Sheet, placed: Sequence[tuple[str, Pair]]) -> None:
    """Warn of the pairs that a wrong reading of their columns would give."""
    if same := [place for place, (positive, negative) in placed if positive == negative]:
        sheet.notes.append(
            f"The two sides in {same[0]} are identical as read ({len(same)} of {len(placed)} "
            "pairs). Check that what tells them apart is read, or drop such pairs."
        )
    if doubled := [place for place, pair in placed if all(map(_repeats_prompt, pair))]:
        sheet.notes.append(
            f"Both responses in {doubled[0]} start with their prompt, so the model sees it twice. "
            "If they are whole texts, remove the prompt's column."
        )


def _check_unanswered(prompt: Utterance, place: str) -> None:
    if prompt.response is not None:
        raise InputError(
            f"The conversation in {place} ends with the assistant's turn, and has a response "
            "beside it as well. Keep one of the two."
        )


def _repeats_prompt(side: Utterance) -> bool:
    return isinstance(side.response, str) and side.response.lstrip().startswith(
        str(side.text).strip()
    )


def _read_object(
    notes: list[str], named: dict[str, Any], prompt: Utterance | None, place: str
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
        side = read_side(notes, named[texts[0]], prompt, place) if texts or not prompt else prompt
    notes.extend(
        f"The key {key!r} in the positives and negatives is not read. If the model is to see it, "
        "make it part of the 'prompt' or the 'response'."
        for key, value in named.items()
        if key not in (*texts, *responses)
        and (key in PARTS or isinstance(value, str) or is_conversation(value))
        and not is_blank(value)
    )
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
