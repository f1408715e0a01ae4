"""--where: only the rows that have a given value in a column, such as those of one question."""

from dataclasses import replace

from flead_common.errors import UserError, did_you_mean
from flead_common.study.labels import label_key
from flead_common.tables.columns import flagged
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.table import Request, Table

_VALUES_OFFERED = 100


def narrowed(table: Table, request: Request) -> Table:
    """Two values for one column keep the rows of both."""
    wanted: dict[int, list[str]] = {}
    for name, value in request.options.where:
        wanted.setdefault(flagged(table, "--where", name, table.fields), []).append(value)
    for column, values in wanted.items():
        table = _keeping(table, column, values, request)
        request.account.columns.setdefault("where", []).append(table.name(column))
    return table


def _keeping(table: Table, column: int, values: list[str], request: Request) -> Table:
    keys, name = set(map(label_key, values)), quoted(table.name(column))
    reason = f"{name} is not {' or '.join(map(quoted, values))}"
    unseen, others = set(keys), dict[str, None]()
    for number, cells in table.rows():
        key = label_key(cells[column])
        unseen.discard(key)
        if key not in keys:
            request.account.skip(reason, number)
            request.account.rows += 1
            if len(others) < _VALUES_OFFERED:
                others[cells[column].strip()] = None
    for value in (value for value in values if label_key(value) in unseen and others):
        raise UserError(
            f"--where: no row has {quoted(value)} in {name}.{did_you_mean(value, others)} It holds {listed(others)}."
        )
    return replace(table, rows=lambda: (row for row in table.rows() if label_key(row[1][column]) in keys))
