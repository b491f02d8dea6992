"""The two sides of a pair, each of which is a text, a response, an object or a conversation."""

import re
from collections.abc import Callable, Mapping, Sequence
from operator import eq, ne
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
from intent_interp.stimuli.roles import ANSWERS, PARTS, RESPONSES, TEXTS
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
    if isinstance(cell, str) and cell[:2] + cell[-2:] == "['']" and _is_letter(cell[2:-2]):
        cell = cell[2:-2]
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
        answered(prompt, None, place)  # Refuses a second reply.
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


def read_pairs(sheet: Sheet, sides: tuple[str, ...], prompts: Sequence[Any]) -> dict[int, Pair]:
    """By row. `prompts` has `None` for each row, if the sides are whole stimuli."""
    pairs = []
    for prompt, place, *cells in zip(prompts, sheet.places, *map(sheet.cells, sides), strict=True):
        if prompt is None and is_blank(cells[0]) != is_blank(cells[1]):
            raise InputError(
                f"The {sides[is_blank(cells[1])]!r} cell in {place} is empty. Fill it in or drop "
                "the row. If the columns are two separate lists, pass paired=False."
            )
        # These columns' names say that a string is a response, even one that quotes a chat.
        positive, negative = (
            answered(prompt, cell, place)
            if prompt and sides == RESPONSES and isinstance(cell, str)
            else read_side(sheet.notes, cell, prompt, place)
            for cell in cells
        )
        pairs.append((positive, negative))
    # The space in " (A)" joined it to its question, and has no place in a turn of its own.
    are_letters = all(_is_letter(side.response) for pair in pairs for side in pair)
    if sides == ANSWERS or (are_letters and sides != RESPONSES):
        pairs = [(_trimmed(positive), _trimmed(negative)) for positive, negative in pairs]
    found = dict(enumerate(pairs if sides == RESPONSES else _split_letters(sheet, pairs)))
    for is_odd, note in _ODDITIES.items():
        if rows := [row for row, pair in found.items() if _are_texts(*pair) and is_odd(*pair)]:
            sheet.notes.append(
                note.format(f"{sheet.places[rows[0]]} ({len(rows)} of {len(pairs)})")
            )
    return {row: pair for row, pair in found.items() if not _is_unanswered(*pair)}


def is_lettered(positives: Sequence[Any], negatives: Sequence[Any]) -> bool:
    """True if each text is the same as its fellow up to a last line that is a choice letter."""
    sides = ([Utterance((), text, None) for text in own] for own in (positives, negatives))
    return len(positives) == len(negatives) and all(map(_split_letter, zip(*sides, strict=True)))


def _split_letters(sheet: Sheet, pairs: list[Pair]) -> list[Pair]:
    """Undo the flattening of a question and its answer into one text, if every pair shows it."""
    split = [_split_letter(pair) for pair in pairs]
    if len(pairs) / 2 < len(found := list(filter(None, split))) < len(pairs):
        sheet.notes.append(
            "Most pairs differ only in a last line that is a choice letter, but not the one in "
            f"{sheet.places[split.index(None)]}. All are read as whole texts in the user's turn. "
            "Correct such pairs to have the letters read as the assistant's answers."
        )
    return found if len(found) == len(pairs) else pairs


def _are_texts(*sides: Utterance) -> bool:
    return all(isinstance(s.text, str) and isinstance(s.response, str | None) for s in sides)


def _is_unanswered(*sides: Utterance) -> bool:
    """Lists of suffixes for two personas often start with the empty one."""
    return all(isinstance(s.response, str) and not s.response for s in sides) and ne(*sides)


def _repeat_their_prompt(*sides: Utterance) -> bool:
    return all((s.response or "").lstrip().startswith(s.text.strip()) for s in sides)


# What a wrong reading of the columns would give.
_ODDITIES: dict[Callable[..., bool], str] = {
    _is_unanswered: "Pairs with no response are left out, from {}.",
    eq: "The two sides in {} are identical as read. Check that what tells them apart is read.",
    _repeat_their_prompt: "Both responses in {} start with their prompt, so the model sees it "
    "twice. If they are whole texts, remove the prompt's column.",
}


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
    if prompt and texts and responses and named[texts[0]] != prompt.text:
        raise InputError(f"There are two different prompts in {place}. Keep one.")
    side = prompt if prompt and responses else read_side(notes, named[texts[0]], prompt, place)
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
