"""Makes a `Table` of a grid of cells, by finding its header, or of records, whose keys name the columns."""

import json
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Generic, TypeVar

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.mapping.names import name_key, named_roles
from flead_common.tables.phrases import quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.table import ReadContext, Row, Rows, Table

_TOP_ROWS = 60
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|итого):?( [-−\d.,]+)+", re.IGNORECASE)


def top_rows(rows: Iterator[Row]) -> list[Row]:
    """The first rows that are not blank, among which the header is sought."""
    return list(islice((row for row in rows if "".join(row[1]).strip()), _TOP_ROWS))


def header_score(cells: list[str], context: ReadContext) -> int:
    """How much a row looks like a header: 1 for each role that it names, and 2 for each name that a flag gave."""
    names = [cell for cell in cells[:500] if len(cell) < 40 and not context.vocabulary.knows(cell)]
    flagged = {name_key(name) for name in context.options.named_columns if not name.isdigit()} - {""}
    return len(named_roles(names, context.options.task)) + (
        2 * len(flagged.intersection(map(name_key, cells))) if flagged else 0
    )


def find_header(top: list[Row], context: ReadContext) -> tuple[int, int]:
    """The header's place in `top`, and its score. With no known names, it is the first row of the usual width."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    widths = Counter(count for count in filled if count > 1) or Counter(filled)
    usual = max(widths, key=lambda count: (widths[count], count))
    first_full = next(at for at, count in enumerate(filled) if count >= usual)
    scores = [header_score(cells, context) for _, cells in top]
    best = max(range(len(top)), key=lambda at: (scores[at], at == first_full, -at))
    # One known word may as well be a title, or an item, as a header.
    if scores[best] >= 2 or (scores[best] == 1 and _starts_a_table(top, filled, best, first_full)):
        return best, scores[best]
    # A header may leave one column unnamed, as pandas does its index.
    is_above = (
        first_full and filled[first_full - 1] == usual - 1 > 1 and top[first_full - 1][0] + 1 == top[first_full][0]
    )
    at = first_full - 1 if is_above and not scores[first_full] else first_full
    return at, scores[at]


def _starts_a_table(top: list[Row], filled: list[int], at: int, first_full: int) -> bool:
    if at <= first_full:
        return filled[at] > 1 or at in (0, first_full)
    return top[at][0] - top[at - 1][0] > 1 and filled[at] >= filled[first_full]


def grid_table(rows: Rows, context: ReadContext) -> Table:
    """The table in `rows`, without the titles above its header, blank rows, or a last row of totals."""
    top = top_rows(rows())
    if not top:
        raise UserError("it has no header and no rows. Its first row should name the columns, such as text and label.")
    for number, cells in top:
        limits.COLUMNS.check(len(cells), f"row {number}")
        limits.CELL_LENGTH.check(max(map(len, cells)), f"row {number}")
    if context.options.no_header:
        header, last_skipped = [""] * max(len(cells) for _, cells in top), 0
    else:
        last_skipped, names = top[find_header(top, context)[0]]
        header = [unguard(" ".join(name.split())) for name in names]
        context.report.header_row = last_skipped
    return Table(header, lambda: _without_total(_body(rows(), last_skipped, header), context))


def _body(rows: Iterator[Row], last_skipped: int, header: list[str]) -> Iterator[Row]:
    width = len(header)
    for row in rows:
        number, cells = row
        joined = "".join(cells)
        if number <= last_skipped or not joined or joined.isspace():
            continue
        if len(joined) > limits.CELL_LENGTH.most:
            limits.CELL_LENGTH.check(max(map(len, cells)), f"row {number}")
        if len(cells) < width:
            cells.extend([""] * (width - len(cells)))
        elif len(cells) > width and "".join(cells[width:]).strip():
            raise UserError(
                f"row {number} has {len(cells)} cells, but the header has {width}: {quoted(' | '.join(cells), 80)}. "
                "Put quotation marks around a text that holds the separator, name every column, or pass --separator."
            )
        yield row


def _without_total(rows: Iterator[Row], context: ReadContext) -> Iterator[Row]:
    last = next(rows, None)
    if last is None:
        return
    for row in rows:
        yield last
        last = row
    if _TOTAL.fullmatch(" ".join(" ".join(last[1]).split())):
        context.report.warn(f"Row {last[0]} is left out as a row of totals. If it is an item, move it higher up.")
    else:
        yield last


JsonRecord = Mapping[str, Any]
Key = TypeVar("Key", bound=Hashable)
_MISSING_IN_PANDAS = ("NAType", "NaTType")


class _EmptyList(str):
    __slots__ = ()


EMPTY_LIST = _EmptyList()
"""A blank cell like any other, except where it stands for a set of labels."""


def cell_text(value: object, depth: int = 0) -> str:
    """Any value of JSON, NumPy or pandas as a cell. A list of one is its value; a chat is its turns, one a line."""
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
    """Each value of a nested `record` as a cell, under a name such as meta.source."""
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
    """A table with a column for each key that any of the numbered `records` has."""
    store = RowStore[str]()
    for number, record in records:
        store.add(number, flatten(record))
    return Table([cell_text(name).strip() for name in store.columns], store.rows)
