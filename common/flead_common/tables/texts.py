"""Texts to hand out for labelling: each item once, with the columns that an annotator should see beside it."""

import re
from collections.abc import Callable
from dataclasses import replace

from flead_common.errors import UserError
from flead_common.items.annotations import item_key
from flead_common.study.labels import LabelRules
from flead_common.tables import names
from flead_common.tables.columns import first_named
from flead_common.tables.inputs.by_task import layout_of
from flead_common.tables.inputs.layout import ItemLayout
from flead_common.tables.items import Item, Items, images_in, row_items
from flead_common.tables.label_columns.finding import label_like
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.scan import person_name, require_annotator
from flead_common.tables.sources import Source, reading
from flead_common.tables.table import Request
from flead_common.tables.telling_apart import settled
from flead_common.tables.where import narrowed

_ASSIGNED = ("annotators", "assigned_to", "assignee", "assignees")
_NO_TEXT = "no text"
_REPEAT = "repeats an earlier text"


def read_texts(source: Source, rules: LabelRules, options: ReadOptions) -> Items:
    """Never empty. Columns that hold labels or name annotators are withheld, so that nobody is swayed by them."""
    distinct: dict[bytes, Item] = {}
    if (images := images_in(source, options)) is not None:
        for image in images:
            distinct.setdefault(item_key(image.texts), image)
        if not distinct:
            raise UserError(f"{images.account.source}: this folder holds no images. Check the folder.")
        return Items(distinct.values(), images.account)
    with reading(source, rules, options, needs_labels=False) as parts:
        for table, request in parts:
            _gather(settled(layout_of(narrowed(table, request), request), [], request), request, distinct)
        if not distinct:
            raise UserError("it holds no texts. Check the file, or name the column with --text-column.")
        if options.task == "preference" and any(len(item.texts) != 2 for item in distinct.values()):
            raise UserError("a preference is between two texts. Call their columns 'first' and 'second'.")
    return Items(distinct.values(), parts.account)


def _gather(layout: ItemLayout, request: Request, distinct: dict[bytes, Item]) -> None:
    table, account = layout.table, request.account
    unread = [at for at in table.fields if at not in layout.columns.used and not table.is_empty(at)]
    withheld = [at for at in unread if _is_withheld(layout, at, request)]
    shown = {at: table.name(at) for at in unread if at not in withheld}
    is_theirs = _assigned(layout, request)
    for number, cells, item in row_items(layout, request, is_theirs):
        if not any(item.texts):
            account.skip(_NO_TEXT, number)
        elif (key := item_key(item.texts)) in distinct:
            account.skip(_REPEAT, number)
        else:
            extras = tuple((name, cell) for at, name in shown.items() if (cell := cells[at].strip()))
            distinct[key] = replace(item, extras=extras) if extras else item
    roles = [at for at in (layout.columns.annotator, layout.columns.gold) if at is not None and not table.export]
    account.columns = {role: found for role, found in account.columns.items() if role not in ("annotator", "gold")}
    account.columns["shown beside it"] = list(shown.values())
    account.ignored = table.names(sorted([*withheld, *roles]))
    if account.ignored:
        account.warn(
            f"Annotators will not see {listed(account.ignored)}, since labels, predictions and annotators' names would "
            "sway them."
        )


def _assigned(layout: ItemLayout, request: Request) -> Callable[[list[str]], bool] | None:
    """With --annotator, only the rows that name that person. A cell may name several, as in 'ana; bob'."""
    wanted, table = request.options.annotator, layout.table
    if wanted is None:
        return None
    column = layout.columns.annotator
    if column is None:
        column = first_named(table, table.fields, _ASSIGNED)
    if column is None:
        raise UserError(
            f"--annotator: no column says which texts are for {quoted(wanted)}. Add one called 'annotator', name it "
            "with --annotator-column, or leave --annotator out to hand out every text."
        )

    def people(cells: list[str]) -> list[str]:
        return [person_name(name) for name in (cells[column], *re.split("[,;|]", cells[column]))]

    require_annotator([list({name: None for _, cells in table.rows() for name in people(cells)})], [request])
    if table.is_empty(column):
        raise UserError(f"--annotator: {quoted(table.name(column))} is empty. Fill it in, or leave --annotator out.")
    return lambda cells: person_name(wanted) in people(cells)


def _is_withheld(layout: ItemLayout, column: int, request: Request) -> bool:
    key = names.name_key(layout.table.header[column])
    return key in _ASSIGNED or names.is_annotator_name(key) or label_like(layout.table, column, request)
