"""Makes a `Table` of a grid of cells, by finding its header, or of records, whose keys name the columns."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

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


def find_header(top: list[Row], context: ReadContext) -> tuple[int, int]:
    """The header's place in `top`, and its score: 1 for each role that it names, and 2 for each name in a flag.

    With no known names, the header is the first row of the usual width.
    """
    flagged = {name_key(name) for name in context.options.named_columns if not name.isdigit()} - {""}

    def score(cells: list[str]) -> int:
        names = [cell for cell in cells[:500] if len(cell) < 40 and not context.vocabulary.knows(cell)]
        in_flags = flagged.intersection(map(name_key, cells)) if flagged else ()
        return len(named_roles(names, context.options.task)) + 2 * len(in_flags)

    def follows_a_gap(at: int) -> bool:
        return top[at][0] - top[at - 1][0] > 1

    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    widths = Counter(count for count in filled if count > 1) or Counter(filled)
    usual = max(widths, key=lambda count: (widths[count], count))
    full = next(at for at, count in enumerate(filled) if count >= usual)
    scores = [score(cells) for _, cells in top]
    best = max(range(len(top)), key=lambda at: (scores[at], at == full, -at))
    # One known word may as well be a title, or an item, as a header.
    if best <= full:
        starts_a_table = filled[best] > 1 or best in (0, full)
    else:
        starts_a_table = follows_a_gap(best) and filled[best] >= filled[full]
    if scores[best] + starts_a_table >= 2:
        return best, scores[best]
    # A header may leave one column unnamed, as pandas does its index.
    is_above = full and filled[full - 1] == usual - 1 > 1 and not follows_a_gap(full) and not scores[full]
    at = full - 1 if is_above else full
    return at, scores[at]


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
    return Table(header, lambda: _body(rows(), last_skipped, len(header), context))


def _body(rows: Iterator[Row], last_skipped: int, width: int, context: ReadContext) -> Iterator[Row]:
    """The rows below the header, each at least as wide. Each is held back until it is known not to be the last."""
    held = None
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
        if held:
            yield held
        held = row
    if held and _TOTAL.fullmatch(" ".join(" ".join(held[1]).split())):
        context.report.warn(f"Row {held[0]} is left out as a row of totals. If it is an item, move it higher up.")
    elif held:
        yield held


JsonRecord = Mapping[str, Any]
NamedCells = Iterable[tuple[int, Iterable[tuple[str, str]]]]
"""For each record, its number and its cells, each after its column's name."""


class _EmptyList(str):
    __slots__ = ()


EMPTY_LIST = _EmptyList()
"""A blank cell like any other, except where it stands for a set of labels."""


def cell_text(value: object, depth: int = 1) -> str:
    """Any value of JSON, NumPy or pandas as a cell. A list of one is its value; a chat is its turns, one a line."""
    if isinstance(value, str):
        # JSON can hold half an emoji, which no tokeniser accepts.
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else "" if math.isnan(value) else repr(value)
    if isinstance(value, int):
        return str(value).lower()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    limits.NESTING.check(depth)
    if hasattr(value, "tolist"):
        # A number or an array of NumPy.
        return cell_text(value.tolist(), depth + 1)
    if not isinstance(value, list | tuple | dict):
        return str(value)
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


def _record_rows(records: NamedCells, columns: dict[str, int]) -> Iterator[Row]:
    """The records that are not blank, as rows. A name that is not yet among the `columns` is added to them."""
    for count, (number, cells) in enumerate(records, 1):
        row = [""] * len(columns)
        for name, cell in cells:
            if len(cell) > limits.CELL_LENGTH.most:
                raise limits.CELL_LENGTH.error(f"record {number}")
            if (column := columns.get(name)) is not None:
                row[column] = cell
            else:
                columns[name] = len(row)
                row.append(cell)
                limits.COLUMNS.check(len(row))
        if any(row):
            yield number, row
        if not count % 1024:
            limits.ROWS.check(count)
            limits.CELLS.check(count * len(columns))


def flat_table(records: NamedCells, again: Callable[[], NamedCells] | None = None) -> Table:
    """A table with a column for each name that any of the `records` has. If `again` reads them anew, none is kept."""
    columns: dict[str, int] = {}
    kept: list[tuple[Any, ...]] = [(number, *row) for number, row in _record_rows(records, columns) if not again]

    def rows() -> Iterator[Row]:
        for number, *row in kept:
            yield number, row if len(row) == len(columns) else row + [""] * (len(columns) - len(row))

    header = [cell_text(name).strip() for name in columns]
    return Table(header, (lambda: _record_rows(again(), columns)) if again else rows)
