"""Parquet files and Hugging Face datasets, which are both Arrow tables."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from intent_interp.core import InputError
from intent_interp.stimuli import limits
from intent_interp.stimuli.columns import list_values
from intent_interp.stimuli.tables import Sheet, filled, make_sheet

_BATCH_ROWS = 256


def read_parquet(path: Path) -> Sheet:
    limits.check_file(path)
    try:
        with pq.ParquetFile(path) as file:
            parts = map(file.metadata.row_group, range(file.num_row_groups))
            limits.check_rows(file.metadata.num_rows, str(path))
            limits.check_unpacked(sum(part.total_byte_size for part in parts), str(path))
            return _sheet(file.schema_arrow.names, file.iter_batches(_BATCH_ROWS), str(path))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error} Write it again.") from error


def is_dataset(source: object) -> bool:
    # `datasets` is not a dependency. Whoever holds one of its objects has imported it.
    module = sys.modules.get("datasets")
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return isinstance(source, tuple(getattr(module, k) for k in kinds if hasattr(module, k)))


def read_dataset(dataset: Any) -> Sheet:
    """A `datasets.Dataset`, with the names of its classes in place of their numbers."""
    datasets = sys.modules["datasets"]
    if isinstance(dataset, dict):
        raise InputError(
            f"This {type(dataset).__name__} has the splits {list_values(dataset)}. Pick one, as "
            f"in dataset[{next(iter(dataset), 'train')!r}]."
        )
    if isinstance(dataset, datasets.IterableDataset):
        raise InputError("A streamed dataset has no known size. Pass list(dataset.take(1000)).")
    limits.check_rows(len(dataset), "the dataset")
    batches = dataset.with_format("arrow").iter(_BATCH_ROWS)
    sheet = _sheet(dataset.column_names, batches, "the dataset")
    for position, name in enumerate(dataset.column_names):
        if isinstance(feature := dataset.features[name], datasets.ClassLabel):
            names = dict(enumerate(feature.names))  # -1, for an unlabelled row, is not among them
            for row in sheet.rows:
                row[position] = names.get(row[position])
    return sheet


def _sheet(header: list[str], batches: Iterable[Any], source: str) -> Sheet:
    rows: list[Any] = []
    size = 0
    for batch in batches:
        # Parquet's own figure counts a repeated text only once.
        size += batch.nbytes
        limits.check_unpacked(size, source)
        rows += zip(*(column.to_pylist() for column in batch.columns), strict=True)
    placed = ((f"row {number} of {source}", list(row)) for number, row in enumerate(rows))
    return make_sheet(header, source, filled(placed))
