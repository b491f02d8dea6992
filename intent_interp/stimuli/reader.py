"""`load_stimuli`: one door to the built-in sets, files, tables and lists."""

import difflib
import os
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from intent_interp.core import InputError
from intent_interp.stimuli import roles
from intent_interp.stimuli.arrow import is_dataset, read_dataset, read_parquet
from intent_interp.stimuli.builtin import BUILT_IN_SETS
from intent_interp.stimuli.columns import list_values
from intent_interp.stimuli.records import read_json, read_jsonl, read_nested
from intent_interp.stimuli.shapes import to_stimuli
from intent_interp.stimuli.sheets import read_csv
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.tables import HeaderTest, Sheet, read_frame
from intent_interp.stimuli.workbooks import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm")
_FORMATS = ".csv, .tsv, .xlsx, .json, .jsonl or .parquet"


def load_stimuli(
    source: object,
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    group: str | int | None = None,
    item: str | int | None = None,
    sheet: str | None = None,
    paired: bool | None = None,
) -> Stimuli:
    """Load a built-in set, or your own labelled rows, pairs, two lists or conversations.

    The column names decide the shape: `text` and `label`; `positive` and `negative`; or a `prompt`
    with two responses, such as CAA's `question`, `answer_matching_behavior` and
    `answer_not_matching_behavior`. A pair gives two stimuli, labelled "positive" and "negative",
    that share an item. docs/own-data.md has every shape, and the size limits.

    Args:
        source: A built-in name, such as "recognize-evaluate" (docs/stimuli.md lists them all); the
            path of a CSV, TSV, Excel, JSON, JSONL or Parquet file; a DataFrame; a Hugging Face
            `Dataset`; or a list or dict shaped like the JSON. A `Stimuli` is returned as it is.
        text, label, group, item: The names of those columns, where the table's own differ.
        sheet: The name of the sheet to read, in a workbook that has several.
        paired: Whether the nth positive and the nth negative are a pair. By default they are in a
            table's two columns, and are not in `{"positive": [...], "negative": [...]}`, unless
            each two differ only in a last line that is a choice letter.

    Example:
        >>> len(load_stimuli("recognize-evaluate"))
        192
        >>> load_stimuli([{"positive": "I love it.", "negative": "I hate it."}]).labels
        ['positive', 'negative']
    """
    keywords = {"text": text, "label": label, "group": group, "item": item}
    chosen = {role: column for role, column in keywords.items() if column is not None}
    if isinstance(source, str) and source in BUILT_IN_SETS:
        source = BUILT_IN_SETS[source]()
    path = None
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)
    if sheet is not None and (path is None or path.suffix.lower() not in _WORKBOOKS):
        raise InputError("`sheet=` names a sheet of an Excel workbook. Leave it out.")
    if not (paired is None or isinstance(paired, bool)):
        raise InputError(f"`paired=` must be True, False or None, but is {paired!r}.")
    if isinstance(source, Stimuli):
        if chosen:
            raise InputError(
                f"`{next(iter(chosen))}=` names a column of a file or DataFrame. Leave it out, or "
                "load this set's `.table` to assign its columns anew."
            )
        if paired is not None:
            raise InputError("`paired=` cannot change a finished set. Leave it out.")
        return source
    is_header = partial(roles.is_header, chosen=chosen)
    if path is None:
        table = _read_object(source, is_header, paired)
    else:
        table = _read_file(path, sheet, is_header, paired)
    stimuli = to_stimuli(table, chosen, paired, name=path.stem if path else None)
    for note in dict.fromkeys(table.notes):
        warnings.warn(note, stacklevel=2)
    return stimuli


def _read_object(source: object, is_header: HeaderTest, paired: bool | None) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return read_frame(source)
    if is_dataset(source):
        return read_dataset(source)
    if isinstance(source, list | tuple | Mapping):
        return read_nested(source, f"the {type(source).__name__}", is_header, paired)
    raise InputError(
        f"Cannot load stimuli from this {type(source).__name__}. Pass a built-in name, a path, a "
        "DataFrame, a Dataset, a list or a dict, or build them with Stimuli(texts, labels)."
    )


def _read_file(path: Path, sheet: str | None, is_header: HeaderTest, paired: bool | None) -> Sheet:
    match path.suffix.lower():
        case ".csv" | ".tsv":
            return read_csv(path, is_header)
        case ".json":
            return read_json(path, is_header, paired)
        case ".jsonl" | ".ndjson":
            return read_jsonl(path, is_header, paired)
        case ".parquet":
            return read_parquet(path)
        case suffix if suffix in _WORKBOOKS:
            return read_workbook(path, sheet, is_header)
    if path.suffix:
        raise InputError(
            f"Cannot read {path}: it is not a {_FORMATS} file. Save it as one of those, or read "
            "it with pandas and pass the DataFrame."
        )
    close = difflib.get_close_matches(path.name.lower(), BUILT_IN_SETS, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    if not close and str(path).count("/") == 1:
        hint = "For a set on the Hugging Face Hub, pass what datasets.load_dataset returns. "
    raise InputError(
        f"{str(path)!r} is neither a built-in set nor a {_FORMATS} file. {hint}"
        f"The built-in sets are {list_values(BUILT_IN_SETS)}."
    )
