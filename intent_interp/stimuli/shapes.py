"""Decide what a sheet's columns mean: labelled rows, or prompts with paired responses."""

import difflib
import re
import unicodedata
import warnings
from collections.abc import Mapping

from intent_interp.errors import InputError
from intent_interp.stimuli.columns import Key, key_column, list_values, text_column
from intent_interp.stimuli.sheets import Sheet, column_name
from intent_interp.stimuli.stimuli import Stimuli

_PAIRED = ("positive_response", "negative_response")
_OPTIONAL = ("group", "item", "response")


def to_stimuli(sheet: Sheet, chosen: Mapping[str, str | int], name: str | None) -> Stimuli:
    """Read a sheet. `chosen` maps a role, such as "label", to the column the user named for it."""
    roles = _assign_roles(sheet, chosen)
    if not sheet.rows:
        raise InputError(f"There are no rows under {sheet.header_place}. Add one per stimulus.")
    _warn_of_near_misses(sheet, roles)
    positions = {role: sheet.header.index(column) for role, column in roles.items()}
    keys: dict[str, list[Key]] = {
        role: _read_keys(sheet, positions[role], role)
        for role in ("label", "group", "item")
        if role in roles
    }
    texts = {
        role: text_column(sheet.column(position), role, sheet.places.__getitem__)
        for role, position in positions.items()
        if role not in keys
    }
    if "label" not in roles:
        return _pair_responses(texts, keys, name)
    return Stimuli(
        texts["text"],
        keys["label"],
        responses=texts.get("response"),
        groups=keys.get("group"),
        items=keys.get("item"),
        name=name,
    )


def _pair_responses(
    texts: Mapping[str, tuple[str, ...]], keys: Mapping[str, list[Key]], name: str | None
) -> Stimuli:
    prompts = texts["text"]
    numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
    items = keys.get("item") or [numbers[prompt] for prompt in prompts]
    pairs = zip(texts["positive_response"], texts["negative_response"], strict=True)
    return Stimuli(
        [prompt for prompt in prompts for _ in _PAIRED],
        ["positive", "negative"] * len(prompts),
        responses=[response for pair in pairs for response in pair],
        groups=[group for group in keys["group"] for _ in _PAIRED] if "group" in keys else None,
        items=[item for item in items for _ in _PAIRED],
        name=name,
    )


def _assign_roles(sheet: Sheet, chosen: Mapping[str, str | int]) -> dict[str, str]:
    """The column for each role that the sheet fills."""
    roles = {role: column_name(column) for role, column in chosen.items()}
    # With label="group", that column is the label and no longer the group.
    free = set(sheet.header) - {roles.get("text"), roles.get("label")}
    if "text" not in roles:
        if {"text", "prompt"} <= free:
            raise InputError(
                f"Both 'text' and 'prompt' are in {sheet.header_place}. Choose one with `text=`."
            )
        roles["text"] = "prompt" if "prompt" in free else "text"

    paired = "label" not in roles and not free.isdisjoint(_PAIRED)
    if paired and "label" in free:
        raise InputError(
            f"Both 'label' and paired responses are in {sheet.header_place}. Remove 'label' to "
            "read the pairs, or pass label='label' to read labelled rows."
        )
    required = _PAIRED if paired else ("label",)
    optional = [role for role in (("group", "item") if paired else _OPTIONAL) if role in free]
    for role in (*required, *optional):
        roles.setdefault(role, role)
    _check_roles(sheet, roles)
    return roles


def _check_roles(sheet: Sheet, roles: Mapping[str, str]) -> None:
    for role, column in roles.items():
        if column not in sheet.header:
            fix = "Add it" if role in _PAIRED else f"Name the right one with `{role}=`"
            raise InputError(
                f"There is no column {column!r} in {sheet.header_place}, which has "
                f"{list_values(sheet.header) or 'none'}. {fix}. A CSV file must start with its "
                "header, with no title above it."
            )
        if sheet.header.count(column) > 1:
            raise InputError(
                f"The column {column!r} appears more than once in {sheet.header_place}. "
                "Rename or remove all but one."
            )
    if roles["text"] == roles.get("label"):
        raise InputError(f"The column {roles['text']!r} is both text and label. Name two columns.")


def _warn_of_near_misses(sheet: Sheet, roles: Mapping[str, str]) -> None:
    # Passing over a column called "groups" would let near copies into training and test folds.
    unused = [column for column in sheet.header if column not in roles.values()]
    for role in (role for role in _OPTIONAL if role not in roles):
        for column in unused:
            if role in column.split("_") or difflib.get_close_matches(role, [column], cutoff=0.8):
                warnings.warn(
                    f"The column {column!r} is not read. If it holds each labelled row's {role}, "
                    f"rename it {role!r}.",
                    stacklevel=4,
                )


def _read_keys(sheet: Sheet, position: int, role: str) -> list[Key]:
    """Labels, groups or items, trimmed. Two spellings of one value would count as two values."""
    cells = key_column(sheet.column(position), role, sheet.places.__getitem__)
    keys = [
        unicodedata.normalize("NFC", cell).strip() if isinstance(cell, str) else cell
        for cell in cells
    ]
    first_rows: dict[str, int] = {}
    for row, key in enumerate(keys):
        first = first_rows.setdefault(_loose_spelling(key), row)
        if keys[first] != key:
            raise InputError(
                f"The {role} is {keys[first]!r} in {sheet.places[first]}, but {key!r} in "
                f"{sheet.places[row]}. These look like one {role} typed in two ways. "
                "Spell them alike, or give them clearly different names."
            )
    return keys


def _loose_spelling(key: Key) -> str:
    """Without case, extra spaces, full-width forms, or a final "." or ".0"."""
    words = unicodedata.normalize("NFKC", str(key)).casefold().split()
    return re.sub(r"\.0*$", "", " ".join(words))
