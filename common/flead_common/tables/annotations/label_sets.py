"""What step 4 does first under multi_label, where an answer may be empty, or be spread over a row for each label."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import replace
from operator import itemgetter

from flead_common.errors import UserError
from flead_common.items.annotations import item_key
from flead_common.tables.formats.rows import EMPTY_LIST
from flead_common.tables.mapping.columns import ItemLayout, LabelSource
from flead_common.tables.phrases import counted, flag
from flead_common.tables.table import ReadContext, Row, Table


def with_label_sets(layout: ItemLayout, context: ReadContext) -> ItemLayout:
    """The layout in which each label cell holds all that one annotator said of the item."""
    if layout.columns.votes:
        raise UserError("it counts each label's votes, which hides who chose which together. Give each answer a row.")
    table, sources = layout.table, tuple(_with_empty_sets(layout.table, own, context) for own in layout.columns.labels)
    layout = replace(layout, columns=replace(layout.columns, labels=sources))
    if sources and sources[0].asked:
        return _folded(layout, context)
    if context.options.keep_last or context.report.export not in (None, "doccano"):
        return layout
    # Where a cell can hold a whole answer, as any that joins labels shows, a later row corrects an earlier one.
    given = {source.cell(cells).strip() for _, cells in table.rows() for source in sources} - {""}
    return _folded(layout, context) if all(context.vocabulary.parts(cell) == [cell] for cell in given) else layout


def _with_empty_sets(table: Table, source: LabelSource, context: ReadContext) -> LabelSource:
    """JSON's [] says that no label fits, and so does an annotation that a tool saved with nothing ticked."""
    report = context.report
    is_doccano = "Comments" in table.header or report.export == "doccano" or report.format.endswith("zip")
    who = table.export.annotator if table.export and report.export in ("Label Studio", "MTurk") else None

    def cell(cells: list[str]) -> str:
        given = source.cell(cells)
        if given is EMPTY_LIST and is_doccano and not context.vocabulary.has("[]"):
            report.warn(
                "doccano writes [] also for an item that nobody has looked at, so those are read as not yet labelled. "
                f"If they all mean that no label fits, pass {flag('--alias', '[]', 'none')}."
            )
            return ""
        return "[]" if given is EMPTY_LIST or (not given and who is not None and cells[who]) else given

    return replace(source, cell=cell)


def _folded(layout: ItemLayout, context: ReadContext) -> ItemLayout:
    """The rows of one item and annotator become one, with a new column for each whole answer."""
    table, mapping, sources = layout.table, layout.columns, layout.columns.labels
    # An id may as well number the rows.
    ids = [] if mapping.id is None else table.values(mapping.id)
    keyed = [*mapping.texts, mapping.annotator, mapping.id if len(set(ids)) < len(ids) else None]
    keyed += [table.export.skip_reason] if table.export else []
    merged: dict[bytes, tuple[Row, list[dict[Hashable, str]]]] = {}
    count = 0
    for number, cells in table.rows():
        count += 1
        key = item_key(tuple(cells[at] for at in keyed if at is not None))
        _, answers = merged.setdefault(key, ((number, cells[: len(table.header)]), [{} for _ in sources]))
        for source, earlier in zip(sources, answers, strict=True):
            if cell := source.cell(cells).strip():
                # "None of these" and "unsure" are whole answers, which no label adds to.
                if not source.asked and any(map(context.vocabulary.is_no_label, [cell, *earlier.values()])):
                    earlier.clear()
                earlier[source.asked(cells) if source.asked else cell] = cell
    if not sources or not (further := count - len(merged)):
        return layout

    def rows() -> Iterator[Row]:
        for (number, cells), answers in merged.values():
            given = (list(answer.values()) for answer in answers)
            yield number, [*cells, *(json.dumps(each) if each[1:] else "".join(each) for each in given)]

    context.report.rows += further
    context.report.warn(
        f"An item's labels stand in several rows, so {counted(further, context.report.unit)} add to an earlier one. A "
        "label with no row counts as not chosen."
        + " If later rows correct earlier ones, pass --keep-last."
        * (not sources[0].asked)
    )
    whole = (replace(own, cell=itemgetter(len(table.header) + at), asked=None) for at, own in enumerate(sources))
    folded = Table([*table.header, *(source.name for source in sources)], rows, table.export)
    return replace(layout, table=folded, columns=replace(mapping, labels=tuple(whole)))
