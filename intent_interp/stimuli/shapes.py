"""Build stimuli from a sheet in one of three shapes: labelled rows, pairs, or two lists."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from intent_interp.core import InputError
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
from intent_interp.stimuli.pairs import (
    answered,
    is_unanswered,
    is_written_object,
    note_odd_pairs,
    read_side,
    split_letters,
    trim_answers,
)
from intent_interp.stimuli.roles import (
    ANSWERS,
    CONVERSATIONS,
    LABELS,
    RESPONSES,
    Request,
    assign_roles,
    note_near_misses,
)
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.tables import Sheet
from intent_interp.stimuli.units import shared_parts

Roles = Mapping[str, str]
Row = tuple[int, Key, Utterance]  # the sheet's row that a stimulus is from, its label, its words

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|REF|VALUE|NUM|NULL)!)")
_CHAT_MARKER = re.compile(
    r"\[/?INST\]|<<SYS>>|<(start|end)_of_turn>|<[|\uff5c][\w\u2581]+[|\uff5c]>"
)


def to_stimuli(sheet: Sheet, request: Request, name: str | None) -> Stimuli:
    roles, paired = assign_roles(sheet, request), None if sheet.is_by_label else request.paired
    if not sheet.rows:
        raise InputError(f"There are no rows under {sheet.header_place}. Add one per stimulus.")
    if paired is not None and ("label" in roles or (not paired and "text" in roles)):
        raise InputError(
            f"`paired={paired}` is for positives and negatives alone, but {sheet.header_place} "
            f"has {roles.get('label') or roles['text']!r}. Leave it out."
        )
    note_near_misses(sheet, roles)
    keys = {
        role: _read_keys(sheet, roles[role], role) for role in ("group", "item") if role in roles
    }
    in_pairs = "label" not in roles and paired is not False
    read = _labelled if "label" in roles else _pairs if in_pairs else _two_lists
    rows = read(sheet, roles)
    if "context" in roles:
        rows = _in_context(sheet, rows)
    columns = _checked(sheet, rows, sided="label" not in roles)
    _note_markup(sheet, rows)
    per_row = {role: [column[row] for row, _, _ in rows] for role, column in keys.items()}
    if in_pairs:
        couples = zip(rows[::2], rows[1::2], strict=True)
        note_odd_pairs(sheet, [(sheet.places[a[0]], (a[2], b[2])) for a, b in couples])
        per_row.setdefault(
            "item", _number_pairs(columns | {"label": tuple(label for _, label, _ in rows)})
        )
    return Stimuli(
        columns["text"],
        [label for _, label, _ in rows],
        responses=columns.get("response"),
        contexts=list(map(as_dicts, columns["context"])) if "context" in columns else None,
        groups=per_row.get("group"),
        items=per_row.get("item"),
        name=name,
    )


def _labelled(sheet: Sheet, roles: Roles) -> list[Row]:
    labels, said = _read_keys(sheet, roles["label"], "label"), _prompts(sheet, roles)
    if "response" in roles:
        said = list(map(answered, said, sheet.cells(roles["response"]), sheet.places))
    return list(zip(range(len(said)), labels, said, strict=True))


def _pairs(sheet: Sheet, roles: Roles) -> list[Row]:
    prompts = _prompts(sheet, roles) if "text" in roles else [None] * len(sheet.rows)
    sides = tuple(roles[label] for label in LABELS)
    pairs = []
    for prompt, place, *cells in zip(prompts, sheet.places, *map(sheet.cells, sides), strict=True):
        if prompt is None and is_blank(cells[0]) != is_blank(cells[1]):
            raise InputError(
                f"The {sides[is_blank(cells[1])]!r} cell in {place} is empty. If each row is a "
                "pair, fill it in or drop the row. If the columns are two separate lists, pass "
                "paired=False."
            )
        # These columns' names say that a string is a response, even one that quotes a chat.
        positive, negative = (
            answered(prompt, cell, place)
            if prompt and sides == RESPONSES and isinstance(cell, str)
            else read_side(sheet.notes, cell, prompt, place)
            for cell in cells
        )
        pairs.append((positive, negative))
    if sides != RESPONSES:
        pairs = split_letters(sheet, trim_answers(pairs, always=sides == ANSWERS))
    # Lists of suffixes for two personas often start with the empty one.
    if bare := [sheet.places[row] for row, pair in enumerate(pairs) if is_unanswered(pair)]:
        sheet.notes.append(f"Pairs with no response are left out: {len(bare)}, from {bare[0]}.")
    return [
        (row, label, side)
        for row, pair in enumerate(pairs)
        if not is_unanswered(pair)
        for label, side in zip(LABELS, pair, strict=True)
    ]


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
    column, prompts, unread = roles["text"], [], []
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
            unread += [place] * written
    # Checked now, or a fault in a pair's one prompt would be blamed on its positive side.
    text_column([prompt.text for prompt in prompts], "text", sheet.places.__getitem__)
    if unread:
        sheet.notes.append(
            f"The text in {unread[0]} looks like a conversation, but is read as plain text. To "
            "have it read as turns, name its column 'messages'."
        )
    return prompts


def _in_context(sheet: Sheet, rows: Sequence[Row]) -> list[Row]:
    contexts = list(map(read_turns, sheet.cells("context"), sheet.places))
    return [
        (row, label, said._replace(context=contexts[row] + said.context))
        for row, label, said in rows
    ]


def _checked(sheet: Sheet, rows: Sequence[Row], *, sided: bool) -> dict[str, tuple[Any, ...]]:
    places = [
        f"the {label} side of {sheet.places[row]}" if sided else sheet.places[row]
        for row, label, _ in rows
    ]
    for place, (_, _, said) in zip(places, rows, strict=True):
        limits.check_characters(sum(len(content) for _, content in said.context), "context", place)
        for noun, text in {"text": said.text, "response": said.response}.items():
            if isinstance(text, str):
                limits.check_characters(len(text), noun, place)
    return spoken_columns([said for _, _, said in rows], places.__getitem__)


def _note_markup(sheet: Sheet, rows: Sequence[Row]) -> None:
    """Warn of the first text that spells out a structure, of each kind."""
    notes: dict[str, str] = {}
    for row, _, said in rows:
        for text in (said.text, said.response or "", *(content for _, content in said.context)):
            if "marker" not in notes and (marker := _CHAT_MARKER.search(text)):
                notes["marker"] = (
                    f"A text in {sheet.places[row]} holds the chat marker {marker[0]!r}, and would "
                    "go through the chat template a second time. Remove the markers, or pass "
                    "chat=False to the analysis."
                )
            if "object" not in notes and is_written_object(text):
                notes["object"] = (
                    f"A text in {sheet.places[row]} looks like an object, but is read as plain "
                    "text. If it holds a prompt or a response, give each a column of its own."
                )
    sheet.notes.extend(notes.values())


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
    """Without case, extra spaces, full-width forms, or a final "." or ".0"."""
    words = unicodedata.normalize("NFKC", str(key)).casefold().split()
    return re.sub(r"\.0*$", "", " ".join(words))
