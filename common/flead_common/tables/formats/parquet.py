"""Parquet, as pandas and Hugging Face Datasets write it."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.formats.archive import DAMAGED
from flead_common.tables.formats.records import rows_table
from flead_common.tables.formats.rows import JsonRecord
from flead_common.tables.table import ReadContext, Table

# One stored text can stand for a whole batch of them, so batches are small enough to count as they come.
_BATCH_ROWS = 256


def parquet_table(data: bytes, context: ReadContext) -> Table:
    """The table in a Parquet file's bytes, read within the limits."""
    context.report.format = "Parquet"
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        limits.ROWS.check(file.metadata.num_rows)
        limits.CELLS.check(file.metadata.num_rows * file.metadata.num_columns)
        groups = range(file.metadata.num_row_groups)
        limits.UNPACKED_BYTES.check(sum(file.metadata.row_group(group).total_byte_size for group in groups))
        return rows_table(file.schema_arrow.names, _records(file, context), context)
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        raise UserError(DAMAGED) from None


def _records(file: pq.ParquetFile, context: ReadContext) -> Iterator[JsonRecord]:
    classes = _class_names(file.schema_arrow.metadata or {}, context)
    unpacked = 0
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        unpacked += batch.nbytes
        limits.UNPACKED_BYTES.check(unpacked)
        for record in batch.to_pylist():
            yield record | {name: _class_name(classes[name], record[name]) for name in classes if name in record}


def _class_name(names: list[str], value: object) -> object:
    if isinstance(value, list):
        return [_class_name(names, each) for each in value]
    if isinstance(value, int):
        return names[value] if 0 <= value < len(names) else None
    return value


def _class_names(metadata: dict[bytes, bytes], context: ReadContext) -> dict[str, list[str]]:
    """The names of the classes in each `ClassLabel` column of Hugging Face Datasets.

    Datasets stores a class as its number, or -1 for none. The numbers stay if the study does not use the names.
    """
    try:
        features: dict[str, Any] = json.loads(metadata[b"huggingface"])["info"]["features"]
        # A sentence's tags are a list of classes.
        kinds = {column: kind.get("feature", kind) for column, kind in features.items()}
        named = {column: list(map(str, kind["names"])) for column, kind in kinds.items() if "names" in kind}
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        return {}
    vocabulary = context.vocabulary
    return {
        column: names for column, names in named.items() if not vocabulary.is_fixed or any(map(vocabulary.knows, names))
    }
