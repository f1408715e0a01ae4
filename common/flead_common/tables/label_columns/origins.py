"""How a row's cells give one annotator's label."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from flead_common.errors import UserError
from flead_common.tables.columns import ItemColumns
from flead_common.tables.label_columns import one_hot
from flead_common.tables.phrases import listed
from flead_common.tables.table import Request, Table

_MOST_CLASSES = 30
_IF_ANNOTATORS = "If each is an annotator, name each with --label-column."


@dataclass(frozen=True)
class LabelOrigin:
    """Where one label of a row comes from."""

    name: str
    columns: list[int]
    cell: Callable[[list[str]], str]
    asked: Callable[[list[str]], Hashable] | None = None
    """Which label a row says yes or no to, where each row is about one."""


def of_columns(table: Table, columns: list[int]) -> list[LabelOrigin]:
    given = table.names(columns)
    return [
        LabelOrigin(name if given.count(name) == 1 else f"{name} (column {column + 1})", [column], itemgetter(column))
        for name, column in zip(given, columns, strict=True)
    ]


def of_group(table: Table, prefix: str, group: one_hot.OneHot, request: Request) -> LabelOrigin:
    vocabulary = request.vocabulary
    if vocabulary.are_sets and vocabulary.is_fixed:
        present = set(map(vocabulary.meaning, group.values()))
        if missing := [label for label in vocabulary.labels if label not in present]:
            request.account.warn(f"There is no column for {listed(missing)}, which therefore counts as never chosen.")
    # Prodigy asks about one label in each record.
    asked = (lambda cells: tuple(bool(cells[at]) for at in group)) if request.account.export == "Prodigy" else None
    cell = partial(one_hot.chosen, group, vocabulary.are_sets)
    return LabelOrigin(prefix or " / ".join(table.names(list(group))), list(group), cell, asked)


def only_group(table: Table, groups: dict[str, one_hot.OneHot], request: Request) -> list[LabelOrigin]:
    if len(groups) > 1:
        raise UserError(f"it has several groups of one-hot columns: {listed(groups)}. Choose one with --label-column.")
    for group in groups.values() if not request.vocabulary.is_fixed else ():
        request.account.warn(
            f"{listed(table.names(sorted(group)))} are read as one column for each label. "
            + ("--label-column, once for each, names others." if request.options.are_sets else _IF_ANNOTATORS)
        )
    return [of_group(table, prefix, group, request) for prefix, group in groups.items()]


def holds_labels(table: Table, column: int, request: Request) -> bool:
    values = table.values(column)
    if not request.vocabulary.is_fixed:
        kinds = {part for value in set(values) for part in request.vocabulary.parts(value)}
        return 0 < len(kinds) <= _MOST_CLASSES and max(map(len, kinds)) <= 60
    known = {value for value in set(values) if request.vocabulary.knows(value)}
    return bool(known) and sum(value in known for value in values) >= 0.6 * len(values)


def rows_by_item(table: Table, item: ItemColumns, column: int) -> list[list[str]]:
    """The column's cells in the sample, for each item and annotator."""
    about = [at for at in (*item.texts, item.annotator) if at is not None]
    rows: dict[tuple[str, ...], list[str]] = {}
    for cells in table.sample:
        rows.setdefault(tuple(cells[at] for at in about), []).append(cells[column].strip())
    return list(rows.values())
