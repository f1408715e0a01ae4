"""Reads items without their labels: those to predict, and those to hand out to annotators."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from flead_common.errors import UserError
from flead_common.items.annotations import Texts, item_key
from flead_common.study.labels import LabelRules
from flead_common.tables.ambiguity import ambiguous
from flead_common.tables.annotations.scan import (
    OTHER_ANNOTATOR,
    person_name,
    require_annotator,
)
from flead_common.tables.cells import clean_text
from flead_common.tables.item_cells import Item
from flead_common.tables.mapping.columns import (
    ItemLayout,
    first_named,
    flagged,
    layout_of,
    record_columns,
    require_text_or_pair,
)
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.report import ReadReport
from flead_common.tables.sheets import XLSX_CELL, fits_a_sheet
from flead_common.tables.sources import Source, reading
from flead_common.tables.table import ReadContext

_ASSIGNED = ("annotators", "assigned_to", "assignee", "assignees")
_NO_IMAGES = "this folder holds no images. Check it."
_NO_TEXTS = "it holds no texts. Check the file, or name the column with --text-column."


class Items(list[Item]):
    """The items, and the report of how they were read."""

    def __init__(self, items: Iterable[Item], report: ReadReport) -> None:
        super().__init__(items)
        self.report = report

    @property
    def warnings(self) -> Sequence[str]:
        return self.report.warnings


def item_id(cells: list[str], column: int | None) -> str | None:
    """The id in a row's `cells`, or None if the `column` is blank or missing."""
    return None if column is None else clean_text(cells[column]) or None


def read_items(source: Source, options: ReadOptions) -> Items:
    """Read the items to predict: one for each row that is not empty, in order, even where its text is blank.

    A sentence to tag gives an item for each word, and a folder of images one for each image.

    Args:
        source: A file, a folder, a list of either, a DataFrame or a list of records.
        options: The task, and what the user says about the file, such as which columns to read.
    """
    items: list[Item] = []
    report = stream_items(source, options, items.extend)
    return Items(items, report)


def stream_items(source: Source, options: ReadOptions, take: Callable[[Iterable[Item]], None]) -> ReadReport:
    """Like `read_items`, but keeps none: `take` is called with the items of each table, as they are read."""
    with reading(source, None, options, needs_labels=False) as parts:
        for table, context in parts:
            layout = layout_of(table, context)
            record_columns(layout.table, layout.columns, context)
            take(item for _, _, item in _row_items(layout, context))
    return parts.report


def _row_items(
    layout: ItemLayout, context: ReadContext, is_wanted: Callable[[list[str]], bool] | None = None
) -> Iterator[tuple[int, list[str], Item]]:
    """Each row's number, cells and item. Rows that are not `is_wanted` count as another annotator's."""
    table, columns, report = layout.table, layout.columns, context.report
    require_text_or_pair(layout)
    previous, seen = None, set[Texts]()
    for number, cells in table.rows():
        if number != previous:
            previous, seen = number, set()
            report.rows += 1
        if is_wanted and not is_wanted(cells):
            report.skip(OTHER_ANNOTATOR, number)
            continue
        texts: Texts = tuple(clean_text(cells[column]) for column in columns.texts)
        if layout.build:
            if not any(texts):
                continue
            texts = layout.item(cells, report.unit, number)
        # An export's record became one row for each of its annotations.
        if table.export:
            if texts in seen:
                continue
            seen.add(texts)
        yield number, cells, Item(item_id(cells, columns.id), texts)


def read_texts(source: Source, rules: LabelRules, options: ReadOptions) -> Items:
    """Read the items to hand out, each once. A source with none is an error.

    Args:
        source: A file, a folder, a list of either, a DataFrame or a list of records.
        rules: The study's labels, which tell a column of labels from one of texts.
        options: The task and the flags. Beside an item, annotators see only the columns that `show` names.
    """
    distinct: dict[bytes, Item] = {}
    with reading(source, rules, options, needs_labels=False) as parts:
        for table, context in parts:
            _gather(layout_of(table, context), context, distinct)
        if not distinct:
            raise UserError(_NO_IMAGES if parts.report.unit == "image" else _NO_TEXTS)
        if options.task == "preference" and any(len(item.texts) != 2 for item in distinct.values()):
            raise UserError("a preference is between two texts. Call their columns 'first' and 'second'.")
    parts.report.is_for_annotators = True
    return Items(distinct.values(), parts.report)


def _gather(layout: ItemLayout, context: ReadContext, distinct: dict[bytes, Item]) -> None:
    """Add one table's items to `distinct`, by `item_key`, and report the repeats and the columns that are hidden."""
    table, mapping, report = layout.table, layout.columns, context.report
    asked = [flagged(table, "--show", name, table.fields) for name in context.options.show]
    shown = {at: table.name(at) for at in asked if at not in mapping.texts}
    is_theirs, assigned = _assigned(layout, context)
    # Only an assignment's own rows are handed out, and repeats among the others do not matter.
    theirs = replace(table, rows=lambda: (row for row in table.rows() if is_theirs(row[1])))
    known = replace(mapping, parts=mapping.parts.union(shown, assigned))
    if question := context.label_type.repeats_question(theirs, known, context):
        raise ambiguous(table, question)
    other_ids, extended, too_long = 0, 0, dict[int, None]()
    for number, cells, item in _row_items(layout, context, is_theirs):
        item = replace(item, extras=tuple((name, cell) for at, name in shown.items() if (cell := cells[at].strip())))
        earlier = distinct.get(item_key(item.texts))
        if earlier and item.extras and earlier.extras != item.extras and not context.options.keep_last:
            item, extended = _with_extras_in_text(item, context), extended + 1
            earlier = distinct.get(item_key(item.texts))
        if not any(item.texts):
            report.skip("no text", number)
            continue
        if earlier:
            report.skip("repeats an earlier text", number)
            other_ids += item.id != earlier.id and mapping.annotator is None
        if not earlier or context.options.keep_last:
            distinct[item_key(item.texts)] = item
            if not fits_a_sheet(item.texts):
                too_long[number] = None
    if too_long:
        rows = ", ".join(map(str, list(too_long)[:20])) + ", ..." * (len(too_long) > 20)
        report.warn(
            f"{counted(len(too_long), 'text')} will not fit the {XLSX_CELL:,} characters of a spreadsheet's cell "
            f"({report.unit}{'s' * (len(too_long) > 1)} {rows}). The page of 'flead join' shows such a text, but "
            "sheets leave it out."
        )
    if extended:
        report.warn(
            f"A text comes again with other values of {listed(shown.values())}, {counted(extended, 'time')}. So that "
            "each can have a label of its own, the later row's values are added to its text, in brackets."
        )
    if other_ids:
        report.warn(f"Left out {counted(other_ids, report.unit)} with an earlier text under a different id.")
    record_columns(table, replace(known, annotator=None, gold=None), context)
    report.columns["shown beside it"] = list(shown.values())
    hidden = [at for at in table.fields if at not in (*mapping.texts, *mapping.parts, *shown, mapping.id)]
    report.ignored = list(dict.fromkeys(table.names(at for at in hidden if table.header[at] or table.values(at))))


def _with_extras_in_text(item: Item, context: ReadContext) -> Item:
    """The item with its shown cells added to its text, since items with one text can only have one label."""
    if not context.options.are_texts:
        raise UserError(
            f"--show: {quoted(item.texts[0])} comes twice, with different values of {quoted(item.extras[0][0])}, and "
            "can have only one label. Put the values into the texts, or pass --keep-last to hand out the later row."
        )
    extras = "; ".join(cell for _, cell in item.extras)
    return replace(item, texts=(*item.texts[:-1], f"{item.texts[-1]}\n({extras})"))


def _assigned(layout: ItemLayout, context: ReadContext) -> tuple[Callable[[list[str]], bool], list[int]]:
    """A test for the rows that are assigned to --annotator, as in 'ana; bob', and the column that assigns them."""
    wanted, table, column = context.options.annotator, layout.table, layout.columns.annotator
    if column is None:
        column = first_named(table, table.fields, _ASSIGNED)
    if wanted is None:
        return lambda _: True, [] if column is None else [column]
    if column is None or table.is_empty(column):
        raise UserError(
            f"--annotator: no column says which texts are for {quoted(wanted)}. Fill in one called 'annotator', name "
            "it with --annotator-column, or leave --annotator out to hand out every text."
        )

    def people(cells: list[str]) -> list[str]:
        return [person_name(name) for name in (cells[column], *re.split("[,;|]", cells[column]))]

    require_annotator(wanted, (name for _, cells in table.rows() for name in people(cells)))
    return lambda cells: person_name(wanted) in people(cells), [column]
