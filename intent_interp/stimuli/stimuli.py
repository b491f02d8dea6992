"""Labelled texts, with the structure that cross-validation and paired tests must respect."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from intent_interp.core import InputError, NamedTable, Shown, checks, counted
from intent_interp.stimuli.checkup import Checkup, check_columns
from intent_interp.stimuli.columns import (
    Key,
    as_list,
    check_lengths,
    key_column,
    list_values,
    plain,
    text_column,
)
from intent_interp.stimuli.conversations import as_dicts, read_turns, spoken_columns, utterance
from intent_interp.stimuli.task import Task
from intent_interp.stimuli.units import assign_units

_NOUNS = ("text", "label", "response", "context", "group", "item")


class Stimuli(Shown, NamedTable):
    """An immutable set of labelled texts.

    Each column is a list, or a one-dimensional array, Series or tensor, matched by position. Two
    sets are equal when their rows are, whatever their `name` and `task`.

    Args:
        texts: The user's turn of each stimulus, or a whole conversation: its last user turn is the
            text, a final assistant turn the response, and the earlier turns the context.
        labels: Its class: all strings, all integers or all booleans, as are groups and items.
        responses: The assistant's turn, where there is one.
        contexts: The turns before the text, as a list of `{"role": ..., "content": ...}`.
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
        contexts: Any = None,
        groups: Any = None,
        items: Any = None,
        name: str | None = None,
        task: Task | None = None,
    ) -> None:
        given = enumerate(as_list(texts, "texts"))
        columns = spoken_columns([utterance(text, f"row {row}") for row, text in given])
        for noun, values in {"response": responses, "context": contexts}.items():
            if noun in columns and values is not None:
                raise InputError(f"The conversations have their own {noun}s. Leave out `{noun}s=`.")
        columns["label"] = key_column(labels, "label")
        if responses is not None:
            columns["response"] = text_column(responses, "response")
        if contexts is not None:
            given = enumerate(as_list(contexts, "contexts"))
            columns["context"] = tuple(read_turns(turns, f"row {row}") for row, turns in given)
        if groups is not None:
            columns["group"] = key_column(groups, "group")
        if items is not None:
            columns["item"] = key_column(items, "item")
        check_lengths(columns)
        if not any(columns.get("context", ())):
            columns.pop("context", None)
        self._columns = {noun: columns[noun] for noun in _NOUNS if noun in columns}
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
    def contexts(self) -> list[list[dict[str, str]]] | None:
        """The turns before each text, which may be none. `None` if no stimulus has any."""
        contexts = self._optional("context")
        return None if contexts is None else [as_dicts(turns) for turns in contexts]

    @property
    def prompts(self) -> list[str | list[dict[str, str]]]:
        """What a model is given: each text, or with a context, the turns that end in it."""
        contexts = self._columns.get("context", [()] * len(self))
        return [
            as_dicts((*turns, ("user", text))) if turns else text
            for turns, text in zip(contexts, self._columns["text"], strict=True)
        ]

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
        """A row per stimulus: `text`, `label`, and any `response`, `context`, `group`, `item`."""
        return pd.DataFrame({noun: getattr(self, f"{noun}s") for noun in self._columns})

    @property
    def classes(self) -> list[Key]:
        """The distinct labels, in order of first appearance."""
        return list(dict.fromkeys(self._columns["label"]))

    @property
    def units(self) -> Int[np.ndarray, " stimulus"]:
        """The unit that each row is held out with: its group, else its item, else its prompt.

        Units that share a pair or an exact repeat are one. They are numbered from 0 in order of
        first appearance.
        """
        return assign_units(self._columns)

    def check(self) -> Checkup:
        """Look for imbalance, repeats, too few units, and length or word leaks. Needs no model."""
        return check_columns(self._columns)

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
        taken = {f"{noun}s": [cells[row] for row in rows] for noun, cells in self._columns.items()}
        if "contexts" in taken:
            taken["contexts"] = [as_dicts(turns) for turns in taken["contexts"]]
        return Stimuli(**taken, name=self._name, task=self._task)

    def sample(self, n: int, *, seed: int = 0) -> "Stimuli":
        """`n` rows at random, from as many groups as can be. Only an odd `n` splits a pair."""
        if checks.integer(n, "n", at_least=1) > len(self):
            raise InputError(f"Cannot sample {n} of {len(self)} stimuli.")
        rows = pd.DataFrame({"unit": self.units, "item": self.items or self.texts})
        rng = np.random.default_rng(checks.integer(seed, "seed", at_least=0))
        pairs = rows.drop_duplicates().sample(frac=1, random_state=rng)
        pairs = pairs.assign(turn=pairs.groupby("unit").cumcount(), place=range(len(pairs)))
        order = rows.merge(pairs, how="left").sort_values(["turn", "place"]).index
        return self.take(sorted(order[:n].tolist()))

    def __add__(self, other: "Stimuli") -> "Stimuli":
        """The rows of both. Groups or items of one name become one, which can leak nothing."""
        sets = self, checks.instance(other, Stimuli, "What is added to stimuli")
        if (self.responses is None) != (other.responses is None):
            raise InputError("One set has responses and one has none, so they cannot be added.")
        return Stimuli(
            self.prompts + other.prompts,
            self.labels + other.labels,
            responses=self.responses and self.responses + (other.responses or []),
            groups=_joined_keys(sets, "group"),
            items=_joined_keys(sets, "item"),
            name=" + ".join(dict.fromkeys(filter(None, (self.name, other.name)))) or None,
            task=self.task if self.task == other.task else None,
        )

    def __len__(self) -> int:
        return len(self._columns["text"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stimuli) and self._columns == other._columns

    def __hash__(self) -> int:
        return hash(tuple(self._columns.items()))

    def __repr__(self) -> str:
        return f"Stimuli({self._summary()})"

    @classmethod
    def _from_table(
        cls, table: pd.DataFrame, name: str | None, task: Task | None = None
    ) -> "Stimuli":
        return cls(**{f"{key}s": column for key, column in table.items()}, name=name, task=task)

    def _notes(self) -> list[str]:
        return [self._summary()]

    def _body(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return self.table.to_html(max_rows=10, escape=True, justify="left")

    def _summary(self) -> str:
        parts = [repr(self._name)] if self._name else []
        parts.append(counted(len(self), "row"))
        parts += [
            counted(len(set(self._columns[noun])), noun)
            for noun in ("group", "item")
            if noun in self._columns
        ]
        parts += [f"with {noun}s" for noun in ("response", "context") if noun in self._columns]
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


def _joined_keys(sets: tuple[Stimuli, Stimuli], noun: str) -> list[Key] | None:
    """A set that has none gets its own units, under names that the other does not use."""
    given = [own._optional(noun) for own in sets]
    if not any(given):
        return None
    filled = (
        keys or [f"set {n}, unit {unit}" for unit in own.units]
        for n, (own, keys) in enumerate(zip(sets, given, strict=True))
    )
    keys = [key for own in filled for key in own]
    return keys if len(set(map(type, keys))) == 1 else list(map(str, keys))
