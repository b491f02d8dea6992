"""`load_stimuli`: one door to the built-in sets, files and DataFrames."""

import difflib
import os
from pathlib import Path

import pandas as pd

from intent_interp.errors import InputError
from intent_interp.stimuli.builtin import BUILT_IN_SETS
from intent_interp.stimuli.columns import list_values
from intent_interp.stimuli.shapes import to_stimuli
from intent_interp.stimuli.sheets import Sheet, read_csv, read_frame, read_jsonl
from intent_interp.stimuli.stimuli import Stimuli

_READERS = {".csv": read_csv, ".jsonl": read_jsonl}


def load_stimuli(
    source: object,
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    group: str | int | None = None,
    item: str | int | None = None,
) -> Stimuli:
    """Load a built-in set, a `.csv` or `.jsonl` file, or a DataFrame.

    A table holds either labelled rows (`text` or `prompt`, `label`, and optionally `response`) or
    paired responses (`prompt`, `positive_response`, `negative_response`), which give two stimuli a
    row, labelled "positive" and "negative". Either may have `group` and `item`.

    Args:
        source: A built-in name, such as "recognize-evaluate", "vent-solve" or "reply-language"
            (docs/stimuli.md lists them all), a path or a DataFrame. A `Stimuli` is returned as
            it is.
        text, label, group, item: The names of those columns, where the table's own differ.

    Example:
        >>> len(load_stimuli("recognize-evaluate"))
        192
    """
    keywords = {"text": text, "label": label, "group": group, "item": item}
    chosen = {role: column for role, column in keywords.items() if column is not None}
    if isinstance(source, str) and source in BUILT_IN_SETS:
        source = BUILT_IN_SETS[source]()
    if isinstance(source, Stimuli):
        if chosen:
            raise InputError(
                f"`{next(iter(chosen))}=` names a column of a file or DataFrame. Leave it out, or "
                "load this set's `.table` to assign its columns anew."
            )
        return source
    if isinstance(source, pd.DataFrame):
        return to_stimuli(read_frame(source), chosen, name=None)
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)
        return to_stimuli(_read_file(path), chosen, name=path.stem)
    raise InputError(
        f"Cannot load stimuli from this {type(source).__name__}. Pass a built-in name, a path or "
        "a DataFrame, or build them with Stimuli(texts, labels)."
    )


def _read_file(path: Path) -> Sheet:
    if reader := _READERS.get(path.suffix.lower()):
        return reader(path)
    if path.suffix:
        raise InputError(
            f"Cannot read {path}: only .csv and .jsonl files are supported. Save it as one of "
            "those, or read it with pandas and pass the DataFrame."
        )
    close = difflib.get_close_matches(path.name.lower(), BUILT_IN_SETS, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    raise InputError(
        f"{str(path)!r} is neither a built-in set nor a .csv or .jsonl file. {hint}"
        f"The built-in sets are {list_values(BUILT_IN_SETS)}."
    )
