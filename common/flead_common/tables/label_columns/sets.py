"""What is different under multi_label: a row may say yes or no to one label, and an answer may be empty."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

from flead_common.errors import UserError
from flead_common.tables import names
from flead_common.tables.columns import ItemColumns, flagged, with_name
from flead_common.tables.formats.records import EMPTY_LIST
from flead_common.tables.label_columns import one_hot
from flead_common.tables.label_columns.origins import LabelOrigin, holds_labels, rows_by_item
from flead_common.tables.phrases import flag, quoted
from flead_common.tables.table import Request, Table
from flead_common.tables.vocabulary import is_number


def asked_in_turn(table: Table, item: ItemColumns, free: list[int], request: Request) -> list[LabelOrigin]:
    """A row for each text and label, with a 1 or a 0 beside it: text,emotion,present."""
    if table.export:
        return []
    ticks = [column for column in free if table.values(column) and one_hot.is_ticks(table, column)]
    named = with_name(table, free, lambda key: names.is_label_name(key) or key in names.SECOND_TEXT or key == "type")
    for asked in free if request.vocabulary.is_fixed else named:
        if asked in ticks or not holds_labels(table, asked, request):
            continue
        flags = [flagged(table, "--label-column", name) for name in request.options.label_columns]
        answers = with_name(table, ticks, lambda key: names.is_label_name(key) or key in names.TICK)
        rows = rows_by_item(table, item, asked)
        is_crossed = len(rows) > 2 and sum(
            len(set(own)) == len(set(table.values(asked))) > 1 for own in rows
        ) > 0.9 * len(rows)
        answers = [at for at in flags if at != asked] or answers or (ticks if is_crossed else [])
        if answers and set(answers) <= set(ticks) and any(len(own) > 1 for own in rows):
            return [
                LabelOrigin(table.name(at), [asked, at], partial(_if_ticked, asked, at), itemgetter(asked))
                for at in answers
            ]
        if is_crossed and any(is_number(value) for at in free if at != asked for value in table.values(at)[:1]):
            raise UserError(
                f"each text has a row for every value of {quoted(table.name(asked))}, but no column says with 1 or 0 "
                "whether it fits. Add one called 'value', or keep only the rows of the labels that fit."
            )
    return []


def _if_ticked(asked: int, answer: int, cells: list[str]) -> str:
    return one_hot.chosen({answer: cells[asked]}, True, cells)


def with_empty_sets(table: Table, source: LabelOrigin, request: Request) -> LabelOrigin:
    """JSON's [] says that no label fits, and so does an annotation that a tool saved with nothing ticked."""
    account = request.account
    is_doccano = "Comments" in table.header or account.export == "doccano" or account.format.endswith("zip")
    who = table.export.annotator if table.export and account.export in ("Label Studio", "MTurk") else None

    def cell(cells: list[str]) -> str:
        given = source.cell(cells)
        if given is EMPTY_LIST and is_doccano and not request.vocabulary.has("[]"):
            account.warn(
                "doccano writes [] also for an item that nobody has looked at, so those are read as not yet labelled. "
                f"If they all mean that no label fits, pass {flag('--alias', '[]', 'none')}."
            )
            return ""
        return "[]" if given is EMPTY_LIST or (not given and who is not None and cells[who]) else given

    return replace(source, cell=cell)
