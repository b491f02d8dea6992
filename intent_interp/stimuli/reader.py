"""`load_stimuli`: one door to the built-in sets, files, tables and lists."""

import difflib
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from intent_interp.core import InputError
from intent_interp.stimuli.arrow import is_dataset, read_dataset, read_parquet
from intent_interp.stimuli.builtin import BUILT_IN_SETS
from intent_interp.stimuli.columns import list_values
from intent_interp.stimuli.records import labelled, read_nested, read_records
from intent_interp.stimuli.roles import Request
from intent_interp.stimuli.shapes import to_stimuli
from intent_interp.stimuli.sheets import WORKBOOKS, read_sheet
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.tables import Sheet, read_frame

_SHEETS = (".csv", ".tsv", ".txt", *WORKBOOKS)
_RECORDS = (".json", ".jsonl", ".ndjson")
_FORMATS = ".csv, .tsv, .txt, .xlsx, .json, .jsonl or .parquet"


def load_stimuli(
    source: object,
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    positive: str | int | None = None,
    negative: str | int | None = None,
    group: str | int | None = None,
    item: str | int | None = None,
    sheet: str | None = None,
    paired: bool | None = None,
    encoding: str | None = None,
) -> Stimuli:
    """Load a built-in set, or your own labelled rows, pairs, lists or conversations.

    The column names decide the shape: `text` and `label`; `positive` and `negative`; or a `prompt`
    with two responses, such as CAA's `question`, `answer_matching_behavior` and
    `answer_not_matching_behavior`. A pair gives two stimuli, labelled "positive" and "negative",
    that share an item. docs/own-data.md has every shape, and the size limits.

    Args:
        source: A built-in name, such as "recognize-evaluate" (docs/stimuli.md lists them all); the
            path of a CSV, text, Excel, JSON, JSONL or Parquet file; a dict with a path for each
            label; a DataFrame; a Hugging Face `Dataset`; or a list or dict shaped like the JSON.
        text, label, positive, negative, group, item: Those columns' names, where yours differ.
        sheet: The sheet to read, in a workbook that has stimuli on several.
        paired: Whether the nth entries of each label are a pair. By default they are in a table's
            two columns, and are not in lists or files by label, unless each two differ only in a
            last line that is a choice letter.
        encoding: Of a text file that is not UTF-8, UTF-16 or Windows-1252, such as "cp1251".

    Example:
        >>> len(load_stimuli("recognize-evaluate"))
        192
        >>> load_stimuli([{"positive": "I love it.", "negative": "I hate it."}]).labels
        ['positive', 'negative']
    """
    sides = {"positive": positive, "negative": negative}
    columns = {"text": text, "label": label, **sides, "group": group, "item": item}
    request = Request.of(columns, paired, sheet, encoding)
    if isinstance(source, str) and source in BUILT_IN_SETS:
        source = BUILT_IN_SETS[source]()
    is_path = isinstance(source, str | os.PathLike)
    if sheet is not None and not (_has_suffix(source, WORKBOOKS) or _are_paths(source)):
        raise InputError("`sheet=` names a sheet of an Excel workbook. Leave it out.")
    if isinstance(source, Stimuli):
        if given := [*request.columns, *["paired"] * (paired is not None)]:
            raise InputError(
                f"`{given[0]}=` is for a file or DataFrame. Leave it out, or load this set's "
                "`.table` to assign its columns anew."
            )
        return source
    table = _read_file(source, request) if is_path else _read_object(source, request)
    stimuli = to_stimuli(table, request, name=Path(str(source)).stem if is_path else None)
    if all(map(os.path.isfile, stimuli.texts)):
        raise InputError(
            f"These texts are paths. Give a dict with one {_FORMATS} file for each label."
        )
    for note in dict.fromkeys(table.notes):
        warnings.warn(note, stacklevel=2)
    return stimuli


def _has_suffix(path: object, suffixes: tuple[str, ...]) -> bool:
    return isinstance(path, str | os.PathLike) and str(path).lower().endswith(suffixes)


def _are_paths(source: object) -> bool:
    values = list(source.values()) if isinstance(source, Mapping) else []
    return len(values) > 1 and all(
        _has_suffix(v, (*_SHEETS, *_RECORDS, ".parquet")) for v in values
    )


def _read_object(source: Any, request: Request) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return read_frame(source)
    if is_dataset(source):
        return read_dataset(source)
    if _are_paths(source):
        unlabelled = replace(request, needs_labels=False)
        sheets = {label: _read_file(path, unlabelled) for label, path in source.items()}
        return labelled(sheets, "these files", request)
    if isinstance(source, list | tuple | Mapping):
        return read_nested(source, f"the {type(source).__name__}", request)
    raise InputError(
        f"Cannot load stimuli from this {type(source).__name__}. Pass a built-in name, a path, a "
        "DataFrame, a Dataset, a list or a dict, or build them with Stimuli(texts, labels)."
    )


def _read_file(given: Any, request: Request) -> Sheet:
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises on an unknown user)
    suffix = path.suffix.lower()
    if suffix in _RECORDS or (suffix == ".txt" and not request.needs_labels):
        return read_records(path, request)
    if suffix in _SHEETS:
        return read_sheet(path, request.is_header, request.sheet, request.encoding)
    if suffix == ".parquet":
        return read_parquet(path)
    if suffix:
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
