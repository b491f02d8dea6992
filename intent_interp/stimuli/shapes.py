"""Build stimuli from a sheet in one of three shapes: labelled rows, pairs, or two lists."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from intent_interp.core import InputError, visible
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import Key, is_blank, key_column, text_column, trimmed
from intent_interp.stimuli.conversations import (
    Utterance,
    as_dicts,
    is_written_conversation,
    read_turns,
    split_turns,
    spoken_columns,
    utterance,
)
from intent_interp.stimuli.pairs import answered, is_written_object, read_pairs, read_side
from intent_interp.stimuli.roles import CONVERSATIONS, LABELS, RESPONSES, Request, assign_roles
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.tables import Sheet
from intent_interp.stimuli.units import shared_parts

Roles = Mapping[str, str]
Row = tuple[int, Key, Utterance]  # the sheet's row that a stimulus is from, its label, its words

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|REF|VALUE|NUM|NULL)!)")
_CHAT_MARKER = r"\[/?INST\]|<<SYS>>|<(?:start|end)_of_turn>|<[|\uff5c][\w\u2581]+[|\uff5c]>"
_MARKUP: dict[Any, str] = {
    re.compile(_CHAT_MARKER).search: "holds the chat marker {0[0]!r}, and would go through the "
    "chat template a second time. Remove the markers, or pass chat=False to the analysis.",
    is_written_object: "looks like an object, but is read as plain text. If it holds a prompt or "
    "a response, give each a column of its own.",
    re.compile(r"\['[^']*'\]").fullmatch: "looks like a list of one text, but is read with its "
    "brackets. Remove them if they are no part of it.",
    is_written_conversation: "looks like a conversation, but is read as plain text. To have it "
    "read as turns, name its column 'messages'.",
}


def to_stimuli(sheet: Sheet, request: Request, name: str | None) -> Stimuli:
    roles, paired = assign_roles(sheet, request), None if sheet.is_by_label else request.paired
    if not sheet.rows:
        raise InputError(f"There are no rows under {sheet.header_place}. Add one per stimulus.")
    if paired is not None and ("label" in roles or (not paired and "text" in roles)):
        raise InputError(
            f"`paired={paired}` is for positives and negatives alone, but {sheet.header_place} "
            f"has {roles.get('label') or roles['text']!r}. Leave it out."
        )
    keys = {own: _read_keys(sheet, roles[own], own) for own in ("group", "item") if own in roles}
    in_pairs = "label" not in roles and paired is not False
    rows = (_labelled if "label" in roles else _pairs if in_pairs else _two_lists)(sheet, roles)
    if "context" in roles:
        contexts = list(map(read_turns, sheet.cells("context"), sheet.places))
        rows = [
            (n, own, said._replace(context=contexts[n] + said.context)) for n, own, said in rows
        ]
    columns = _checked(sheet, rows, sided="label" not in roles)
    columns["label"] = tuple(label for _, label, _ in rows)
    _note_markup(sheet, rows)
    per_row = {role: [column[row] for row, _, _ in rows] for role, column in keys.items()}
    if in_pairs:
        per_row.setdefault("item", _number_pairs(columns))
    return Stimuli(
        columns["text"],
        columns["label"],
        responses=columns.get("response"),
        contexts=list(map(as_dicts, columns["context"])) if "context" in columns else None,
        groups=per_row.get("group"),
        items=per_row.get("item"),
        name=name,
    )


def _labelled(sheet: Sheet, roles: Roles) -> list[Row]:
    labels, said = _read_keys(sheet, roles["label"], "label"), _prompts(sheet, roles)
    counts = Counter(labels)
    lone = [] if sheet.is_by_label else [own for own in counts if counts[own] == 1]
    if 0 < len(lone) <= len(counts) - 2:
        row = labels.index(lone[0])
        note = f"The label {lone[0]!r:.60} is only in {sheet.places[row]}."
        if str(sheet.column(roles["label"])[row]).startswith(" "):
            raise InputError(f"{note} Put double quotes around a text that has commas.")
        sheet.notes.append(note)
    if "response" in roles:
        said = list(map(answered, said, sheet.cells(roles["response"]), sheet.places))
    return list(zip(range(len(said)), labels, said, strict=True))


def _pairs(sheet: Sheet, roles: Roles) -> list[Row]:
    prompts = _prompts(sheet, roles) if "text" in roles else [None] * len(sheet.rows)
    pairs = read_pairs(sheet, tuple(roles[label] for label in LABELS), prompts)
    return [(row, *side) for row, pair in pairs.items() for side in zip(LABELS, pair, strict=True)]


def _two_lists(sheet: Sheet, roles: Roles) -> list[Row]:
    rows: list[Row] = [
        (row, label, read_side(sheet.notes, cell, None, sheet.places[row]))
        for label in LABELS
        for row, cell in enumerate(sheet.cells(roles[label]))
        if not is_blank(cell)
    ]
    if empty := set(range(len(sheet.rows))) - {row for row, _, _ in rows}:
        raise InputError(f"The text in {sheet.places[min(empty)]} is empty. Fill it in or drop it.")
    if absent := set(LABELS) - {label for _, label, _ in rows}:
        raise InputError(f"There is no {absent.pop()} text in {sheet.header_place}. Add some.")
    return rows


def _prompts(sheet: Sheet, roles: Roles) -> list[Utterance]:
    column, prompts = roles["text"], []
    # Elsewhere a string that looks like JSON is the user's text, and stays so.
    spelled_out = column in CONVERSATIONS or roles.get("positive") not in (None, RESPONSES[0])
    for cell, place in zip(sheet.cells(column), sheet.places, strict=True):
        written = is_written_conversation(cell)
        if column in CONVERSATIONS and isinstance(cell, str):
            written = re.match(r"""\s*\[\s*(\{\s*["']|\]\s*$)""", cell) is not None
        if written and spelled_out:
            prompts.append(split_turns(read_turns(cell, place), place))
        else:
            prompts.append(utterance(cell, place))
    # Checked now, or a fault in a pair's one prompt would be blamed on its positive side.
    text_column([prompt.text for prompt in prompts], "text", sheet.places.__getitem__)
    return prompts


def _checked(sheet: Sheet, rows: Sequence[Row], *, sided: bool) -> dict[str, tuple[Any, ...]]:
    places = [f"the {label} side of " * sided + sheet.places[row] for row, label, _ in rows]
    for place, (_, _, said) in zip(places, rows, strict=True):
        limits.check_characters(sum(len(content) for _, content in said.context), "context", place)
        for noun, text in {"text": said.text, "response": said.response}.items():
            limits.check_characters(len(text) if isinstance(text, str) else 0, noun, place)
    return spoken_columns([said for _, _, said in rows], places.__getitem__)


def _note_markup(sheet: Sheet, rows: Sequence[Row]) -> None:
    """Warn of the first text that spells out a structure, of each kind."""
    for finds, note in _MARKUP.items():
        for row, _, (context, text, response) in rows:
            texts = [text, response or "", *(content for _, content in context)]
            if found := next(filter(None, map(finds, texts)), None):
                sheet.notes.append(f"A text in {sheet.places[row]} {note.format(found)}")
                break


def _number_pairs(columns: Mapping[str, tuple[Any, ...]]) -> list[Key]:
    """An item for each side, from 0. Pairs that are about the same thing share one."""
    parts = shared_parts(columns)
    pairs = list(zip(parts[::2], parts[1::2], strict=True))
    numbers = {pair: number for number, pair in enumerate(dict.fromkeys(pairs))}
    return [numbers[pair] for pair in pairs for _ in LABELS]


def _read_keys(sheet: Sheet, column: str, role: str) -> list[Key]:
    """Labels, groups or items. One that is typed in several ways gets the commonest."""
    cells = key_column(sheet.cells(column, keys=True), role, sheet.places.__getitem__)
    keys = [trimmed(unicodedata.normalize("NFC", c)) if isinstance(c, str) else c for c in cells]
    usual: dict[str, Key] = {}
    for key, _ in Counter(keys).most_common():
        usual.setdefault(_loose_spelling(key), key)
        if _SPREADSHEET_ERROR.fullmatch(str(key)):
            sheet.notes.append(
                f"The {role} in {sheet.places[keys.index(key)]} is {key!r}, a spreadsheet's error. "
                f"It counts as a {role} of its own until you correct it."
            )
    merged = [usual[_loose_spelling(key)] for key in keys]
    # Items may be codes in which case matters, and so may the only two labels.
    if merged != keys and (role == "item" or len(usual) == 1):
        row = next(n for n, key in enumerate(keys) if key != merged[n])
        raise InputError(
            f"The {role} is {merged[row]!r} in {sheet.places[keys.index(merged[row])]}, but "
            f"{keys[row]!r} in {sheet.places[row]}. These look like one {role} typed in two ways. "
            "Spell them alike, or give them clearly different names."
        )
    return merged


def _loose_spelling(key: Key) -> str:
    """Without case, extra spaces, unseen characters, full-width forms, or a final "." or ".0"."""
    words = unicodedata.normalize("NFKC", visible(str(key))).casefold().split()
    return re.sub(r"\.0*$", "", " ".join(words))
