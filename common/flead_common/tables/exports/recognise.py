"""Tells which tool wrote some records, and lays them out as a table with one row for each answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from flead_common.errors import UserError
from flead_common.tables.exports import crowds, tools
from flead_common.tables.exports.entry import Numbered, Response, Tool
from flead_common.tables.formats.rows import JsonRecord, NamedCells, cell_text, flat_table, flatten
from flead_common.tables.table import ExportColumns, ReadContext, Table

_TOOLS = (*tools.TOOLS, *crowds.TOOLS, tools.DOCCANO)
"""The first that fits counts, so the loosest signature is the last."""
_FIRST_RECORDS = 200
_ROLES = ("id", "annotator", "gold", "")
"""The first columns of a reshaped export. The last of them holds the reason to skip a row."""


def _recognised(records: list[JsonRecord]) -> Tool | None:
    return next((tool for tool in _TOOLS if any(map(tool.recognises, records))), None)


def records_table(
    records: Iterator[Numbered], context: ReadContext, again: Callable[[], Iterator[Numbered]] | None = None
) -> Table:
    """The table of some numbered records: reshaped if a known tool wrote them, and otherwise a column a key.

    Args:
        records: Each record after its number.
        context: The reading's flags and report.
        again: Reads the records anew. With it, none is kept in memory, unless a tool wrote them.
    """

    def flattened(records: Iterable[Numbered]) -> NamedCells:
        return ((number, flatten(record)) for number, record in records)

    first = list(islice(records, _FIRST_RECORDS))
    if tool := _recognised([record for _, record in first]):
        return _reshaped(tool, chain(first, records), context)
    return flat_table(flattened(chain(first, records)), (lambda: flattened(again())) if again else None)


def as_export(table: Table, context: ReadContext) -> Table:
    """The `table` reshaped, if its header is that of a tool's export, and otherwise as it is."""
    tool = _recognised([dict.fromkeys(table.header, "")])
    # No tool leaves a column without a name. A spreadsheet or pandas has added it.
    named = {name: column for column, name in enumerate(table.header) if name}
    records = ((number, {name: cells[at] for name, at in named.items()}) for number, cells in table.rows())
    return _reshaped(tool, records, context) if tool else table


def _answers(tool: Tool, records: Iterable[Numbered], context: ReadContext) -> NamedCells:
    """For each answer, the cells of `_ROLES`, and then those of field.NAME and question.NAME."""
    # A blank record is no row, but makes the columns even for an export that has no others.
    yield 0, [(role, "") for role in _ROLES]
    for number, record in tool.in_order(records):
        try:
            entry = tool.entry(record)
        except UserError as error:
            raise context.row_error(number, error) from None
        identity, gold, fields = cell_text(entry.id), cell_text(entry.gold), list(flatten(entry.fields, "field."))
        for answer in entry.answers or [Response(None, {})]:
            roles = zip(_ROLES, (identity, cell_text(answer.annotator), gold, answer.skip_reason), strict=True)
            yield number, chain(roles, fields, flatten(answer.values, "question."))


def _reshaped(tool: Tool, records: Iterable[Numbered], context: ReadContext) -> Table:
    context.report.export = tool.name
    table = flat_table(_answers(tool, records, context))
    header, (identity, annotator, gold, skip_reason) = table.header, range(len(_ROLES))
    columns = ExportColumns(
        fields=[at for at, name in enumerate(header) if name.startswith("field.")],
        questions=[at for at, name in enumerate(header) if name.startswith("question.")],
        main_question=header.index(main)
        if tool.main_question and (main := f"question.{tool.main_question}") in header
        else None,
        id=None if table.is_empty(identity) else identity,
        annotator=annotator,
        gold=None if table.is_empty(gold) else gold,
        skip_reason=skip_reason,
    )
    return replace(table, header=[name.split(".", 1)[-1] for name in header], export=columns)
