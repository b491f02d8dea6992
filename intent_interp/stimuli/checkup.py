"""`Stimuli.check`: the faults of a set that can be seen without a model."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from intent_interp.core import Shown, counted, display
from intent_interp.stimuli import leaks
from intent_interp.stimuli.columns import Key, list_values
from intent_interp.stimuli.units import Columns, assign_units, repeats

_MOST_IMBALANCE = 1.5
_LEAST_UNITS = 6  # what steering needs, to select on some and report on others
_SIGNIFICANT = 0.01
_LEAST_LEAK = 0.05  # above chance; in a large set, less is significant and yet harmless
_MOST_LISTED = 6


@dataclass(frozen=True, repr=False, eq=False)
class Checkup(Shown):
    """What `Stimuli.check` found.

    Attributes:
        table: A row per `check`, with its `outcome` ("ok", "flagged" or "untested"), its `value`,
            a leak's `p_value`, and the `finding` in words. The values are the commonest label's
            count over the rarest's, the number of rows that repeat another, the fewest units that
            a label has, and each leak's held-out balanced accuracy.
        telling_words: For each label, the words that give it away, if there is a word leak.
    """

    table: pd.DataFrame
    telling_words: dict[Key, list[str]]

    @property
    def flagged(self) -> list[str]:
        """The names of the checks that found a fault."""
        return self._checks("flagged")

    @property
    def verdict(self) -> str:
        found = f"Flagged: {', '.join(self.flagged)}." if self.flagged else "Nothing flagged."
        untested = self._checks("untested")
        return f"{found} Too small to test for: {', '.join(untested)}." if untested else found

    def __repr__(self) -> str:
        rows = self.table[["check", "outcome", "finding"]].to_numpy()
        return "\n".join([self.verdict, *(f"  {a:<12} {b:<9}{c}" for a, b, c in rows)])

    def _title(self) -> str:
        return "Check of the stimuli"

    def _notes(self) -> list[str]:
        return [self.verdict]

    def _body(self) -> str:
        return display.text_table(self.table[["check", "outcome", "finding"]])

    def _checks(self, outcome: str) -> list[str]:
        return self.table["check"][self.table["outcome"] == outcome].tolist()


class _Row(NamedTuple):
    outcome: str
    value: float
    p_value: float
    finding: str


def check_columns(columns: Columns) -> Checkup:
    units = assign_units(columns)
    classes = list(dict.fromkeys(columns["label"]))
    design = leaks.Design(pd.factorize(pd.Series(columns["label"]))[0], units)
    rows = {
        "imbalance": _imbalance(columns),
        "repeats": _repeats(columns),
        "units": _units(columns, units),
    }
    words: dict[Key, list[str]] = {}
    if design.testable:
        rows["length leak"] = _length_leak(columns, design, classes)
        rows["word leak"], words = _word_leak(columns, design, classes)
    else:
        needs = (
            f"Needs {leaks.MIN_UNITS} units, and two labels in {leaks.MIN_UNITS_PER_LABEL} each."
        )
        rows["length leak"] = rows["word leak"] = _Row("untested", np.nan, np.nan, needs)
    table = pd.DataFrame([{"check": check, **row._asdict()} for check, row in rows.items()])
    return Checkup(table, words)


def _imbalance(columns: Columns) -> _Row:
    counts = Counter(columns["label"])
    ratio = max(counts.values()) / min(counts.values())
    finding = _listed([f"{label!r} has {counted(n, 'row')}" for label, n in counts.most_common()])
    if len(counts) == 1:
        finding += ", and there is no other label"
    return _Row(_outcome(ratio > _MOST_IMBALANCE or len(counts) == 1), ratio, np.nan, f"{finding}.")


def _repeats(columns: Columns) -> _Row:
    sets = repeats(columns)
    if not sets:
        return _Row("ok", 0, np.nan, "No stimulus occurs twice.")
    extra = sum(len(rows) - 1 for rows in sets)
    finding = f"{counted(extra, 'repeat')}, as in rows {list_values(sets[0])}."
    if conflicts := [rows for rows in sets if len({columns["label"][row] for row in rows}) > 1]:
        finding += (
            f" The labels conflict for {counted(len(conflicts), 'text')}, as in rows "
            f"{list_values(conflicts[0])}."
        )
    return _Row("flagged", extra, np.nan, finding)


def _units(columns: Columns, units: Int[np.ndarray, " stimulus"]) -> _Row:
    cells = dict.fromkeys(zip(columns["label"], units.tolist(), strict=True))
    label, fewest = Counter(label for label, _ in cells).most_common()[-1]
    sizes = np.bincount(units)
    finding = (
        f"{counted(len(sizes), 'unit')} to hold out, the largest with {sizes.max()} of "
        f"{counted(len(units), 'row')}. Label {label!r} is in {fewest}."
    )
    for noun in [noun for noun in ("group", "item") if noun in columns][:1]:
        if (declared := len(set(columns[noun]))) > len(sizes):
            finding += f" Pairs and repeats merged the {declared} {noun}s into these."
    lopsided = fewest < _LEAST_UNITS or 2 * sizes.max() > len(units)
    return _Row(_outcome(bool(lopsided)), fewest, np.nan, finding)


def _length_leak(columns: Columns, design: leaks.Design, classes: list[Key]) -> _Row:
    views, lengths = {}, dict[str, pd.Series]()
    for part, texts in _parts(columns).items():
        length = pd.Series([len(text) for text in texts])
        views[f"the {part}'s length"] = leaks.ranks(length.tolist())[design.rows]
        if "item" in columns:
            # One side always a little longer is lost among items of very different lengths.
            longer = np.sign(length - length.groupby(list(columns["item"])).transform("mean"))
            views[f"which {part} of an item is longer"] = np.asarray(longer)[design.rows, None] / 2
        lengths |= dict.fromkeys(views.keys() - lengths.keys(), length)
    leak = design.leak(views)
    means = lengths[leak.view].groupby(list(columns["label"]), sort=False).mean()
    listed = _listed([f"{mean:.0f} for {label!r}" for label, mean in means.items()])
    return _leak_row(leak, design, classes, f" Mean characters: {listed}.")


def _word_leak(
    columns: Columns, design: leaks.Design, classes: list[Key]
) -> tuple[_Row, dict[Key, list[str]]]:
    views = {
        f"the {part}'s words": leaks.word_presence([texts[row] for row in design.rows])
        for part, texts in _parts(columns).items()
    }
    leak = design.leak({view: presence for view, (presence, _) in views.items()})
    if not _is_leak(leak, design):
        return _leak_row(leak, design, classes, ""), {}
    telling = design.telling(*views[leak.view])
    words = {classes[label]: found for label, found in telling.items() if found}
    listed = "; ".join(f"{list_values(found)} for {label!r}" for label, found in words.items())
    detail = f" Telling words: {listed}." if words else " No single word stands out."
    return _leak_row(leak, design, classes, detail), words


def _parts(columns: Columns) -> dict[str, list[str]]:
    """Prompts and responses apart, or a long shared prompt would drown its responses."""
    contexts = columns.get("context", [()] * len(columns["text"]))
    prompts = [
        "\n".join([*(content for _, content in turns), text])
        for turns, text in zip(contexts, columns["text"], strict=True)
    ]
    if "response" in columns:
        return {"response": list(columns["response"]), "prompt": prompts}
    return {"text": prompts}


def _is_leak(leak: leaks.Leak, design: leaks.Design) -> bool:
    return leak.p_value <= _SIGNIFICANT and leak.accuracy >= 1 / len(design.classes) + _LEAST_LEAK


def _leak_row(leak: leaks.Leak, design: leaks.Design, classes: list[Key], detail: str) -> _Row:
    finding = (
        f"From {leak.view}, {display.percent(leak.accuracy)} of held-out labels are guessed "
        f"(chance {display.percent(1 / len(design.classes))}, {display.p_value(leak.p_value)})."
    )
    if len(design.classes) < len(classes):
        detail += f" Only the {len(design.classes)} commonest labels were tested."
    return _Row(_outcome(_is_leak(leak, design)), leak.accuracy, leak.p_value, finding + detail)


def _outcome(flagged: bool) -> str:
    return "flagged" if flagged else "ok"


def _listed(parts: list[str]) -> str:
    """The first few and the last, which is the rarest label where they go by count."""
    if len(parts) > _MOST_LISTED:
        parts = [*parts[: _MOST_LISTED - 1], "…", parts[-1]]
    return ", ".join(parts)
