"""Decide what a sheet's columns mean, from their names."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from intent_interp.core import InputError
from intent_interp.stimuli.columns import list_values
from intent_interp.stimuli.conversations import is_list, read_turns
from intent_interp.stimuli.tables import Sheet, column_name

LABELS = ("positive", "negative")
RESPONSES = ("positive_response", "negative_response")
ANSWERS = ("answer_matching_behavior", "answer_not_matching_behavior")
CONVERSATIONS = ("messages", "conversation", "conversations")
TEXTS = ("text", "prompt", "question", *CONVERSATIONS)
ROLE_COLUMNS = frozenset((*TEXTS, "label", "response", "context", "group", "item"))

_SIDES = (
    RESPONSES,
    ANSWERS,
    LABELS,
    ("chosen", "rejected"),
    ("positives", "negatives"),
    ("positive_str", "negative_str"),
)
_SCORE = re.compile(r"\s*([-+.,\de%]+|true|false|nan|none|)\s*", re.IGNORECASE)
_OPTIONAL = ("group", "item", "response")
# Other projects' names for parts of what a model is shown.
_SHOWN = ("system", "system_prompt", "instruction", "input", "query", "history")
_REPLIES = ("completion", "answer", "output")
# And for what keeps rows in one fold.
_ALIASES = {"group": ("template", "phrasing"), "item": ("pair",)}

PARTS = ROLE_COLUMNS.union(_SHOWN, _REPLIES)


@dataclass(frozen=True)
class Request:
    """What the user said of a source. `columns` has the one named for a role, such as "label"."""

    columns: Mapping[str, str]
    paired: bool | None
    sheet: str | None
    encoding: str | None
    needs_labels: bool = True

    @classmethod
    def of(cls, columns: Mapping[str, Any], paired: Any, sheet: Any, encoding: Any) -> "Request":
        named = {role: column_name(name) for role, name in columns.items() if name is not None}
        if not (paired is None or isinstance(paired, bool)):
            raise InputError(f"`paired=` must be True, False or None, but is {paired!r}.")
        sides = set(map(named.get, named.keys() & LABELS))
        if sides and (len(sides) < 2 or "label" in named):
            raise InputError("Give `positive=` and `negative=` together, apart from `label=`.")
        return cls(named, paired, sheet, encoding)

    def sides_among(self, names: Collection[str]) -> list[tuple[str, ...]]:
        """The couples of names that are both there."""
        named = tuple(self.columns[side] for side in LABELS if side in self.columns)
        return [own for own in ([named] if named else _SIDES) if all(n in names for n in own)]

    def is_header(self, cells: Iterable[Any]) -> bool:
        """True if these are the column names of some shape."""
        names = {column_name(cell) for cell in cells if isinstance(cell, str | int)}
        texts = [self.columns["text"]] if "text" in self.columns else TEXTS
        has_labels = self.columns.get("label", "label") in names or not self.needs_labels
        return (has_labels and not names.isdisjoint(texts)) or bool(self.sides_among(names))


def assign_roles(sheet: Sheet, request: Request) -> dict[str, str]:
    """The column for each role that the sheet fills. Any near miss gets a warning."""
    spent = LABELS if sheet.is_by_label else ()
    roles = {role: name for role, name in request.columns.items() if role not in spent}
    # With label="group", that column is the label and no longer the group.
    free = set(sheet.header) - {roles.get(role) for role in ("text", "label", *LABELS)}
    sides = (roles["positive"], roles["negative"]) if "positive" in roles else None
    sides = sides or (None if "label" in roles or sheet.is_by_label else _choose_sides(sheet, free))
    if "text" not in roles and (text := _choose_text(sheet, free, sides, "positive" in roles)):
        roles["text"] = text
    implied = dict(zip(LABELS, sides, strict=True)) if sides else {"label": "label"}
    implied |= {role: role for role in (("group", "item") if sides else _OPTIONAL) if role in free}
    roles = implied | roles
    if "context" in free and "context" not in roles.values() and not _context_fault(sheet):
        roles["context"] = "context"
    _check(sheet, roles)
    for column in (column for column in sheet.header if column not in roles.values()):
        if fix := _content_fix(sheet, column, roles) or _name_fix(column, roles):
            sheet.notes.append(f"The column {column!r} is not read. {fix}")
    return roles


def note_unread(sheet: Sheet, names: Iterable[str], place: str) -> None:
    """Warn of keys outside the columns that look like part of the stimuli."""
    sheet.notes.extend(f"The key {key!r} in {place} is not read." for key in names if key in PARTS)


def _name_fix(column: str, roles: Mapping[str, str]) -> str | None:
    # Passing over a column called "groups" would let near copies into training and test folds.
    for role in (role for role in _OPTIONAL if role not in roles):
        # Two sides in one row are paired already.
        aliases = _ALIASES.get(role, ()) if "label" in roles or role == "group" else ()
        for name in (role, *aliases):
            if name in column.split("_") or difflib.get_close_matches(name, [column], cutoff=0.8):
                return f"If it holds each labelled row's {role}, rename it {role!r}."
    return None


def _content_fix(sheet: Sheet, column: str, roles: Mapping[str, str]) -> str | None:
    if not (cells := list(filter(_has_content, sheet.column(column)))):
        return None
    if column in ("context", "system", "system_prompt", "history"):
        fault = _context_fault(sheet) if column == "context" else ""
        return (
            f"If the model is to see it, give it as turns, in a column 'context'. {fault}".strip()
        )
    if column in (*TEXTS, *_SHOWN):
        return f"If the model is to see it, join it to the prompt, or pass text={column!r}."
    if column in _REPLIES and "response" not in roles and ("label" in roles or "text" not in roles):
        return "If it holds the assistant's replies, give each stimulus its own as 'response'."
    is_nested = any(is_list(own) and isinstance(own[0], Mapping | list) for own in cells)
    return "If it holds the pairs, pass those alone." if is_nested and "text" not in roles else None


def _choose_sides(sheet: Sheet, free: set[str]) -> tuple[str, str] | None:
    found = [own for own in _SIDES if free.issuperset(own)]
    found = [RESPONSES] if not free.isdisjoint(RESPONSES) else found
    if "label" in free:
        # Beside a text and its label, "positive" and "negative" may be scores.
        cells = (str(getattr(c, "as_key", c)) for side in LABELS for c in sheet.column(side))
        may_be_scores = found == [LABELS] and free.isdisjoint(TEXTS[1:])
        if not found or (may_be_scores and all(map(_SCORE.fullmatch, cells))):
            return None
        raise InputError(
            f"Both 'label' and paired responses are in {sheet.header_place}. Pass positive="
            f"{found[0][0]!r}, negative={found[0][1]!r} for pairs, or label='label' for rows."
        )
    if len(found) > 1:
        raise InputError(
            f"Both {found[0]} and {found[1]} are in {sheet.header_place}. Remove one couple."
        )
    # With one side, the message is of the other and not of a missing label.
    halves = [sides for sides in _SIDES if not free.isdisjoint(sides)]
    return next(iter(found or ([] if "text" in free else halves)), None)


def _choose_text(
    sheet: Sheet, free: set[str], sides: tuple[str, str] | None, are_named: bool
) -> str | None:
    found = [name for name in TEXTS[:2] if name in free] or [n for n in TEXTS if n in free]
    if len(found) > 1:
        raise InputError(
            f"Both {found[0]!r} and {found[1]!r} are in {sheet.header_place}. Choose one with "
            "`text=`."
        )
    if found == ["text"] and not (are_named or sides in (None, RESPONSES, ANSWERS)):
        raise InputError(
            f"Both 'text' and {sides} are in {sheet.header_place}. If those two hold responses to "
            "it, pass text='text'. If they hold scores, name a label's column with `label=`."
        )
    return found[0] if found else "text" if sides in (None, RESPONSES, ANSWERS) else None


def _has_content(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip() not in ("", "[]")
    return (is_list(cell) or isinstance(cell, Mapping)) and len(cell) > 0


def _context_fault(sheet: Sheet) -> str:
    """A column "context" may as well hold passages, notes or their sources."""
    try:
        list(map(read_turns, sheet.column("context"), sheet.places))
    except InputError as error:
        return str(error)
    return ""


def _check(sheet: Sheet, roles: Mapping[str, str]) -> None:
    for role, column in sorted(roles.items(), key=lambda pair: pair[0] != "text"):
        if column not in sheet.header:
            fix = f"Name the right one with `{role}=`"
            if role in ("text", "label"):
                fix += ", or for pairs, two with `positive=` and `negative=`"
            raise InputError(
                f"There is no column {column!r} in {sheet.header_place}, which has "
                f"{list_values(sheet.header) or 'none'}. {fix}. A table must start with its "
                "header, its cells separated by commas, semicolons or tabs."
            )
        if sheet.header.count(column) > 1:
            raise InputError(
                f"The column {column!r} appears more than once in {sheet.header_place}. "
                "Rename or remove all but one."
            )
    if "text" in roles and roles["text"] in map(roles.get, ("label", *LABELS)):
        raise InputError(f"The column {roles['text']!r} is both text and label. Name two columns.")
