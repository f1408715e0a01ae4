"""From records, as JSON and Parquet hold them, to rows of text cells."""

import json
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from flead_common.tables import limits
from flead_common.tables.table import Row, Table

JsonRecord = Mapping[str, Any]
Key = TypeVar("Key", bound=Hashable)
_MISSING_IN_PANDAS = ("NAType", "NaTType")


class _EmptyList(str):
    __slots__ = ()


EMPTY_LIST = _EmptyList()
"""A blank cell like any other, except where it stands for a set of labels."""


def cell_text(value: object, depth: int = 0) -> str:
    """A list of one is its value. A conversation is its turns, one a line."""
    if isinstance(value, str):
        # JSON can hold half an emoji, which no tokeniser accepts.
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else "" if math.isnan(value) else repr(value)
    if isinstance(value, int):
        return str(value).lower()
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if hasattr(value, "tolist"):
        # A number or an array of NumPy.
        limits.NESTING.check(depth + 1)
        return cell_text(value.tolist(), depth + 1)
    if not isinstance(value, list | tuple | dict):
        return "" if type(value).__name__ in _MISSING_IN_PANDAS else str(value)
    limits.NESTING.check(depth + 1)
    if isinstance(value, dict):
        if isinstance(turn := value.get("content", value.get("text")), str):
            return cell_text(turn)
        return "{" + ", ".join(f"{cell_text(key)}: {cell_text(inner, depth + 1)}" for key, inner in value.items()) + "}"
    parts = [cell_text(inner, depth + 1) for inner in value]
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(inner, dict) for inner in value):
        return "\n".join(parts) if parts else EMPTY_LIST
    return json.dumps(parts, ensure_ascii=False)


def flatten(record: JsonRecord, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, str]]:
    """Each value as a cell, under a name such as meta.source."""
    for key, value in record.items():
        if type(value) is str and value.isascii():
            yield f"{prefix}{key}", value
        elif isinstance(value, dict):
            limits.NESTING.check(depth + 1)
            yield from flatten(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", cell_text(value)


class RowStore(Generic[Key]):
    """Rows whose columns become known as they come, since a record may leave any key out."""

    def __init__(self, first_columns: Iterable[Key] = ()) -> None:
        self.columns = {key: column for column, key in enumerate(first_columns)}
        self._numbers: list[int] = []
        self._rows: list[tuple[str, ...]] = []

    def add(self, number: int, cells: Iterable[tuple[Key, str]]) -> None:
        columns = self.columns
        row = [""] * len(columns)
        for key, cell in cells:
            if len(cell) > limits.CELL_LENGTH.most:
                raise limits.CELL_LENGTH.error(f"record {number}")
            if (column := columns.get(key)) is not None:
                row[column] = cell
            else:
                columns[key] = len(row)
                row.append(cell)
                limits.COLUMNS.check(len(row))
        if any(row):
            self._numbers.append(number)
            self._rows.append(tuple(row))
        if not number % 1024:
            limits.ROWS.check(number)
            limits.CELLS.check(len(self._rows) * len(columns))

    def rows(self) -> Iterator[Row]:
        width = len(self.columns)
        for number, row in zip(self._numbers, self._rows, strict=True):
            yield number, [*row] if len(row) == width else [*row, *[""] * (width - len(row))]


def flat_table(records: Iterable[tuple[int, JsonRecord]]) -> Table:
    store = RowStore[str]()
    for number, record in records:
        store.add(number, flatten(record))
    return Table([cell_text(name).strip() for name in store.columns], store.rows)
