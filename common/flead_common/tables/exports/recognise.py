"""Tells which tool wrote some records, and lays them out as a table with one row for each answer."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.exports import crowds, tools
from flead_common.tables.exports.entry import Response, Tool
from flead_common.tables.formats.rows import JsonRecord, RowStore, cell_text, flat_table, flatten
from flead_common.tables.table import ExportColumns, ReadContext, Row, Table

_EXPORTS = (*tools.TOOLS, *crowds.TOOLS, tools.DOCCANO)
"""The first that fits counts, so the loosest signature is the last."""
_FIRST_RECORDS = 200
_FIXED = [("fixed", name) for name in ("id", "annotator", "gold", "")]


def _recognised(records: list[JsonRecord]) -> Tool | None:
    return next((export for export in _EXPORTS if any(map(export.recognises, records))), None)


def records_table(records: Iterator[tuple[int, JsonRecord]], context: ReadContext) -> Table:
    """The table of some numbered `records`: reshaped if a known tool wrote them, and otherwise a column a key."""
    first = list(islice(records, _FIRST_RECORDS))
    export = _recognised([record for _, record in first])
    return _export_table(export, chain(first, records), context) if export else flat_table(chain(first, records))


def streamed_table(records: Callable[[], Iterator[tuple[int, JsonRecord]]], context: ReadContext) -> Table:
    """The same for `records` that can be read again. Unless a tool wrote them, none is kept in memory."""
    if export := _recognised([record for _, record in islice(records(), _FIRST_RECORDS)]):
        return _export_table(export, records(), context)
    names = dict.fromkeys(name for _, record in records() for name, _ in flatten(record))

    def rows() -> Iterator[Row]:
        for number, record in records():
            (store := RowStore(names)).add(number, flatten(record))
            yield from store.rows()

    limits.COLUMNS.check(len(names))
    return Table([cell_text(name).strip() for name in names], rows)


def as_export(table: Table, context: ReadContext) -> Table:
    """The `table` reshaped, if its header is that of a tool's export, and otherwise as it is."""
    export = _recognised([dict.fromkeys(table.header, "")])
    if export is None:
        return table
    # No tool leaves a column without a name. A spreadsheet or pandas has added it.
    named = {name: column for column, name in enumerate(table.header) if name}
    records = ((number, {name: cells[at] for name, at in named.items()}) for number, cells in table.rows())
    return _export_table(export, records, context)


def _export_table(export: Tool, records: Iterable[tuple[int, JsonRecord]], context: ReadContext) -> Table:
    """A row for each answer: the id, annotator, gold label and reason to skip, then the fields and questions."""
    context.report.export = export.name
    store = RowStore(_FIXED)
    has_id = has_gold = False
    for number, record in export.in_order(records):
        try:
            entry = export.entry(record)
        except UserError as error:
            raise context.row_error(number, error) from None
        item_id, gold = cell_text(entry.id), cell_text(entry.gold)
        has_id, has_gold = has_id or bool(item_id), has_gold or bool(gold)
        fields = [(("field", name), cell) for name, cell in flatten(entry.fields)]
        for answer in entry.answers or [Response(None, {})]:
            fixed = zip(_FIXED, (item_id, cell_text(answer.annotator), gold, answer.skip_reason), strict=True)
            values = ((("question", name), cell) for name, cell in flatten(answer.values))
            store.add(number, chain(fixed, fields, values))
    main = store.columns.get(("question", export.main_question)) if export.main_question else None
    columns = ExportColumns(
        fields=[column for (kind, _), column in store.columns.items() if kind == "field"],
        questions=[column for (kind, _), column in store.columns.items() if kind == "question"],
        main_question=main,
        id=0 if has_id else None,
        annotator=1,
        gold=2 if has_gold else None,
        skip_reason=3,
    )
    return Table([cell_text(name) for _, name in store.columns], store.rows, columns)
