"""Under multi_label, a file may have a row for each text and label. Such rows become one, with the whole answer."""

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from flead_common.items.annotations import item_key
from flead_common.tables.inputs.layout import ItemLayout
from flead_common.tables.label_columns.origins import LabelOrigin
from flead_common.tables.phrases import counted
from flead_common.tables.table import Request, Row, Table


def _one_label_a_row(table: Table, sources: Sequence[LabelOrigin], request: Request) -> bool:
    """Where a cell can hold a whole answer, as any that joins labels shows, a later row corrects an earlier one."""
    if request.options.keep_last or request.account.export not in (None, "doccano"):
        return False
    given = {source.cell(cells).strip() for _, cells in table.rows() for source in sources}
    return all(request.vocabulary.parts(cell) == [cell] for cell in given - {""})


def _has_item_ids(layout: ItemLayout) -> bool:
    """An id may as well number the rows."""
    ids = [] if layout.columns.id is None else layout.table.values(layout.columns.id)
    return len(set(ids)) < len(ids)


def folded(layout: ItemLayout, sources: list[LabelOrigin], request: Request) -> tuple[ItemLayout, list[LabelOrigin]]:
    table, columns, vocabulary = layout.table, layout.columns, request.vocabulary
    if not sources[0].asked and not _one_label_a_row(table, sources, request):
        return layout, sources
    keyed = [*columns.texts, columns.annotator, columns.id if _has_item_ids(layout) else None]
    keyed += [table.export.skip_reason] if table.export else []

    def key(cells: list[str]) -> bytes:
        return item_key(tuple(cells[at] for at in keyed if at is not None))

    answers: dict[tuple[bytes, str], dict[Hashable, str]] = {}
    further = 0
    for _, cells in table.rows():
        item, is_further = key(cells), False
        for source in sources:
            if cell := source.cell(cells).strip():
                earlier = answers.setdefault((item, source.name), {})
                is_further |= bool(earlier)
                # "None of these" and "unsure" are whole answers, which no label adds to.
                if not source.asked and any(map(vocabulary.is_no_label, [cell, *earlier.values()])):
                    earlier.clear()
                earlier[source.asked(cells) if source.asked else cell] = cell
        further += is_further
    if not further:
        return layout, sources
    width = len(table.header)

    def rows() -> Iterator[Row]:
        seen = set()
        for number, cells in table.rows():
            if (item := key(cells)) not in seen:
                seen.add(item)
                given = (list(answers.get((item, source.name), {}).values()) for source in sources)
                yield number, [*cells[:width], *(json.dumps(each) if each[1:] else "".join(each) for each in given)]

    whole = Table([*table.header, *(source.name for source in sources)], rows, table.export)
    request.account.rows += sum(1 for _ in table.rows()) - sum(1 for _ in rows())
    request.account.warn(
        f"An item's labels stand in several rows, so {counted(further, request.account.unit)} add to an earlier one. A "
        "label with no row counts as not chosen."
        + " If later rows correct earlier ones, pass --keep-last."
        * (not sources[0].asked)
    )
    joined = [replace(source, cell=itemgetter(width + at), asked=None) for at, source in enumerate(sources)]
    return replace(layout, table=whole), joined
