"""A user's table and templates, checked, and turned into questions and descriptions."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from string import Formatter
from typing import Any

import pandas as pd

from intent_interp.core import InputError, checks
from intent_interp.stimuli import is_blank
from sync_comm.message import MAX_WORDS_PER_OBJECT
from sync_comm.words import check_word

MAX_ROWS = 10_000
QUESTION = "Which object is {}?"

Cells = dict[str, str]  # One row, in the columns that are used.


@dataclass(frozen=True)
class Wording:
    """`questions` and `sentences` have a template for each attribute."""

    questions: dict[str, str]
    sentences: dict[str, str]
    conjunction: str | None

    def question(self, traits: Mapping[str, Cells]) -> str:
        if self.conjunction:
            return _filled(self.conjunction, {name: row[name] for name, row in traits.items()})
        [(attribute, row)] = traits.items()
        return _filled(self.questions[attribute], {**row, "": row[attribute]})

    def sentence(self, attribute: str, row: Cells) -> str:
        return _filled(self.sentences[attribute], {**row, "": row[attribute]})

    def asked_by(self, attribute: str, row: Cells) -> str:
        """The values that this attribute's question names."""
        return ", ".join(row[field or attribute] for field in _fields(self.questions[attribute]))


def read_table(
    table: Any, questions: object, descriptions: object, conjunction: object
) -> tuple[list[Cells], Wording]:
    frame = _frame(table)
    both = None if conjunction is None else checks.instance(conjunction, str, "conjunction")
    if questions is None:
        questions = dict.fromkeys(_fields(both) if both else frame.columns, QUESTION)
    asked = _templates(questions, "questions")
    if not 1 <= len(asked) <= MAX_WORDS_PER_OBJECT:
        raise InputError(f"A task has 1 to {MAX_WORDS_PER_OBJECT} attributes, not {len(asked)}.")
    if both is not None and (len(asked) != 2 or set(_fields(both)) != set(asked)):
        raise InputError(
            "A conjunction must name just the two columns that are sent, in braces: "
            '"Which object is {colour} and made of {metal}?".'
        )
    plain = {name: f"Its {name.replace('{', '{{').replace('}', '}}')} is {{}}." for name in asked}
    sentences = plain | _templates(descriptions or {}, "descriptions")
    if unsent := sorted(set(sentences) - set(asked)):
        raise InputError(f"There are descriptions of {unsent}, but only {list(asked)} are sent.")
    named = (field for each in [*asked.values(), *sentences.values()] for field in _fields(each))
    used = list(dict.fromkeys([*asked, *filter(None, named)]))
    if absent := [column for column in used if column not in frame.columns]:
        raise InputError(f"The table has no column {absent[0]!r}. It has {list(frame.columns)}.")
    rows = [
        {column: _cell(value, column, label, is_sent=column in asked) for column, value in row}
        for label, row in zip(frame.index, _pairs(frame, used), strict=True)
    ]
    _require_one_meaning(rows, asked)
    return rows, Wording(asked, sentences, both)


def _frame(table: Any) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(table).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"table must be a DataFrame or {{column: values}}, not {reprlib.repr(table)} ({error}) "
            "Read a file with pandas first."
        ) from error
    if not 2 <= len(frame) <= MAX_ROWS:
        raise InputError(f"A task's table has 2 to {MAX_ROWS:,} rows, not {len(frame):,}.")
    if frame.columns.has_duplicates:
        raise InputError(f"The table repeats a column's name: {list(frame.columns)}.")
    return frame


def _pairs(frame: pd.DataFrame, columns: list[str]) -> list[list[tuple[str, Any]]]:
    return [list(zip(columns, row, strict=True)) for row in frame[columns].astype(object).values]


def _cell(value: object, column: str, label: object, *, is_sent: bool) -> str:
    place = f"Row {label!r}, column {column!r}"
    if is_blank(value):
        raise InputError(f"{place} is empty. Fill it in or drop the row.")
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise InputError(f"{place} holds {reprlib.repr(value)}. Give a word or a whole number.")
    text = " ".join(str(value).split())
    if is_sent:
        try:
            check_word(text.lower())
        except InputError as error:
            raise InputError(f"{place} fits no slot. {error}") from error
    return text


def _require_one_meaning(rows: list[Cells], questions: Mapping[str, str]) -> None:
    """A question must be answerable from the word that is sent."""
    for attribute, template in questions.items():
        for column in {attribute, *filter(None, _fields(template))}:
            meanings: dict[str, str] = {}
            for row in rows:
                first = meanings.setdefault(row[attribute].lower(), row[column])
                if first != row[column]:
                    raise InputError(
                        f"The {attribute} {row[attribute].lower()!r} goes with both {first!r} and "
                        f"{row[column]!r} in column {column!r}. Keep one."
                    )


def _templates(given: object, name: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"Give {name} as {{column: template}}, not {reprlib.repr(given)}.")
    for template in given.values():
        if not _fields(checks.instance(template, str, f"Each of {name}")):
            raise InputError(f"The template {template!r} needs {{}} where the value goes.")
    return {str(column): template for column, template in given.items()}


def _fields(template: str) -> list[str]:
    try:
        return [field for _, field, _, _ in Formatter().parse(template) if field is not None]
    except ValueError as error:
        raise InputError(f"The template {template!r} has a stray brace: {error}.") from error


def _filled(template: str, values: Mapping[str, str]) -> str:
    """Unlike `str.format`, it takes a column's name whole, with any dot or digit in it."""
    parts = Formatter().parse(template)
    return "".join(text + ("" if field is None else values[field]) for text, field, _, _ in parts)
