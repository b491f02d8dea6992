"""Labelled texts, with the structure that cross-validation and paired tests must respect."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from intent_interp.errors import InputError
from intent_interp.stimuli.columns import Key, as_list, key_column, list_values, plain, text_column


@dataclass(frozen=True)
class Task:
    """What a built-in set supplies to `localize` and the controls.

    Attributes:
        toward: The label to steer toward.
        scorer: `(prompts, replies)` to one number in [0, 1] per reply, 1 for the wanted behaviour.
        prompts: For each item, the prompt on which steering is measured. `None` means the texts
            labelled `toward`.
        openers: First words of replies with the wanted behaviour, and of replies without it.
        instruction: A system prompt that asks for the wanted behaviour outright.
    """

    toward: str
    scorer: Callable[..., Any]
    prompts: Mapping[str, str] | None = None
    openers: tuple[Sequence[str], Sequence[str]] | None = None
    instruction: str | None = None


class Stimuli:
    """An immutable set of labelled texts.

    Each column is a list, or a one-dimensional array, Series or tensor, matched by position. Two
    sets are equal when their rows are, whatever their `name` and `task`.

    Args:
        texts: The user's turn of each stimulus.
        labels: Its class: all strings, all integers or all booleans, as are groups and items.
        responses: The assistant's turn, where there is one.
        groups: The units that folds hold out, such as phrasings.
        items: What the stimuli of a pair share, such as the object they are about.
        name: Shown in displays and kept in results.
        task: What to steer toward and how to score it.

    Example:
        >>> stimuli = Stimuli(["Cheer for me.", "Correct me."], ["recognize", "evaluate"])
        >>> stimuli.where(label="evaluate").texts
        ['Correct me.']
    """

    __slots__ = ("_columns", "_name", "_task")

    def __init__(
        self,
        texts: Any,
        labels: Any,
        *,
        responses: Any = None,
        groups: Any = None,
        items: Any = None,
        name: str | None = None,
        task: Task | None = None,
    ) -> None:
        columns: dict[str, tuple[Any, ...]] = {
            "text": text_column(texts, "text"),
            "label": key_column(labels, "label"),
        }
        if responses is not None:
            columns["response"] = text_column(responses, "response")
        if groups is not None:
            columns["group"] = key_column(groups, "group")
        if items is not None:
            columns["item"] = key_column(items, "item")
        _check_lengths(columns)
        self._columns = columns
        self._name = name
        self._task = task

    @property
    def texts(self) -> list[str]:
        return list(self._columns["text"])

    @property
    def labels(self) -> list[Key]:
        return list(self._columns["label"])

    @property
    def responses(self) -> list[str] | None:
        return self._optional("response")

    @property
    def groups(self) -> list[Key] | None:
        return self._optional("group")

    @property
    def items(self) -> list[Key] | None:
        return self._optional("item")

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def task(self) -> Task | None:
        return self._task

    @property
    def table(self) -> pd.DataFrame:
        """A row per stimulus: `text`, `label`, and `response`, `group` and `item` where given."""
        return pd.DataFrame({noun: list(column) for noun, column in self._columns.items()})

    @property
    def classes(self) -> list[Key]:
        """The distinct labels, in order of first appearance."""
        return list(dict.fromkeys(self._columns["label"]))

    @property
    def units(self) -> Int[np.ndarray, " stimulus"]:
        """The unit that each row is held out with: its group, else its item, else its text.

        Units are numbered from 0 in order of first appearance.
        """
        keys = self._columns.get("group") or self._columns.get("item") or self._columns["text"]
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        return np.array([codes[key] for key in keys], dtype=np.int64)

    def find_label(self, label: object) -> Key:
        """This set's own spelling of `label`: 1 finds "1", as a CSV file holds it, and back."""
        return self._find("label", label)

    def where(
        self, *, label: object = None, group: object = None, item: object = None
    ) -> "Stimuli":
        """The rows that meet every condition. Each is a value or a collection of values."""
        keep = np.ones(len(self), dtype=bool)
        for noun, wanted in {"label": label, "group": group, "item": item}.items():
            if wanted is not None:
                keep &= self._matches(noun, wanted)
        if not keep.any():
            raise InputError("No stimulus meets every condition given to `where`. Loosen one.")
        return self.take(np.flatnonzero(keep))

    def take(self, indices: object) -> "Stimuli":
        """The rows with these numbers, counted from 0, in the order given."""
        rows = as_list(indices, "indices")
        for row in rows:
            # Exactly int: a mask of booleans would otherwise pick rows 0 and 1.
            if type(row) is not int or not 0 <= row < len(self):
                raise InputError(
                    f"`take` needs row numbers from 0 to {len(self) - 1}, but got {row!r}. "
                    "For a mask, pass numpy.flatnonzero(mask)."
                )
        taken = {noun: [column[row] for row in rows] for noun, column in self._columns.items()}
        return Stimuli(
            taken["text"],
            taken["label"],
            responses=taken.get("response"),
            groups=taken.get("group"),
            items=taken.get("item"),
            name=self._name,
            task=self._task,
        )

    def __len__(self) -> int:
        return len(self._columns["text"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stimuli) and self._columns == other._columns

    def __hash__(self) -> int:
        return hash(tuple(self._columns.items()))

    def __repr__(self) -> str:
        return f"Stimuli({self._summary()})"

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            rows = self.table.to_html(max_rows=10, escape=True, justify="left")
        # The classes stop a notebook from typesetting the text between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>Stimuli</b> {html.escape(self._summary())}</p>{rows}</div>"
        )

    def _summary(self) -> str:
        parts = [repr(self._name)] if self._name else []
        parts.append(_count(len(self), "row"))
        parts += [
            _count(len(set(self._columns[noun])), noun)
            for noun in ("group", "item")
            if noun in self._columns
        ]
        if "response" in self._columns:
            parts.append("with responses")
        return ", ".join([*parts, f"labels [{list_values(self.classes)}]"])

    def _optional(self, noun: str) -> list[Any] | None:
        return list(self._columns[noun]) if noun in self._columns else None

    def _matches(self, noun: str, wanted: object) -> list[bool]:
        if noun not in self._columns:
            raise InputError(f"These stimuli have no {noun}s to select by. Pass `{noun}s=` first.")
        wanted = plain(wanted)
        values = (
            wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        )
        found = {self._find(noun, value) for value in values}
        return [key in found for key in self._columns[noun]]

    def _find(self, noun: str, value: object) -> Key:
        value = plain(value)
        keys = self._columns[noun]
        if isinstance(value, str | int | float):
            for key in keys:
                if key == value or str(key) == str(value):
                    return key
        raise InputError(f"There is no {noun} {value!r}. The {noun}s are {list_values(keys)}.")


def _check_lengths(columns: dict[str, tuple[Any, ...]]) -> None:
    n_texts = len(columns["text"])
    for noun, column in columns.items():
        if len(column) != n_texts:
            raise InputError(
                f"Got {_count(n_texts, 'text')} but {_count(len(column), noun)}, so row "
                f"{min(n_texts, len(column))} is incomplete. Give one {noun} per text."
            )
    if n_texts == 0:
        raise InputError("There are no stimuli. Give at least one text and its label.")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
