"""The items of a file, with or without labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from flead_common.items.annotations import Texts
from flead_common.items.image_files import SUFFIXES, picture_at, require_pillow
from flead_common.tables.account import Account
from flead_common.tables.cells import clean_text
from flead_common.tables.inputs.by_task import layout_of
from flead_common.tables.inputs.layout import ItemLayout
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import counted
from flead_common.tables.scan import OTHER_ANNOTATOR, check_text_count
from flead_common.tables.sources import Source, paths_of, reading
from flead_common.tables.table import Request
from flead_common.tables.where import narrowed


@dataclass(frozen=True, slots=True)
class Item:
    id: str | None
    texts: Texts
    gold: str | None = None
    extras: tuple[tuple[str, str], ...] = ()
    """What an annotator sees beside the item, such as a content warning: each cell with its column's name."""


class Items(list[Item]):
    """The items, and the account of how they were read."""

    def __init__(self, items: Iterable[Item], account: Account) -> None:
        super().__init__(items)
        self.account = account

    @property
    def warnings(self) -> Sequence[str]:
        return self.account.warnings

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'item')} from {self.account.source}>"


def item_id(cells: list[str], column: int | None) -> str | None:
    return None if column is None else clean_text(cells[column]) or None


def read_items(source: Source, options: ReadOptions) -> Items:
    """One item for each row that is not empty, in order, even where its text is blank. Labels are not looked at.

    A sentence to tag gives an item for each word, and a folder one for each image.
    """
    if (images := images_in(source, options)) is not None:
        return images
    items: list[Item] = []
    with reading(source, None, options, needs_labels=False) as parts:
        for table, request in parts:
            items += (item for _, _, item in row_items(layout_of(narrowed(table, request), request), request))
    return Items(items, parts.account)


def row_items(
    layout: ItemLayout, request: Request, is_wanted: Callable[[list[str]], bool] | None = None
) -> Iterator[tuple[int, list[str], Item]]:
    table, columns, account = layout.table, layout.columns, request.account
    if not layout.build:
        check_text_count(columns)
    account.ignored = table.names([at for at in table.fields if at not in columns.used])
    previous, seen = None, set[Texts]()
    for number, cells in table.rows():
        if number != previous:
            previous, seen = number, set()
            account.rows += 1
        if is_wanted and not is_wanted(cells):
            account.skip(OTHER_ANNOTATOR, number)
            continue
        texts: Texts = tuple(clean_text(cells[column]) for column in columns.texts)
        if layout.build:
            if not any(texts):
                continue
            texts = layout.item(cells, account.unit, number)
        # An export's record became one row for each of its annotations.
        if table.export:
            if texts in seen:
                continue
            seen.add(texts)
        yield number, cells, Item(item_id(cells, columns.id), texts)


def images_in(source: Source, options: ReadOptions) -> Items | None:
    """None unless the source is a folder of images."""
    folders = paths_of(source, strings_are_paths=False)
    if options.task != "images" or not folders or not all(folder.is_dir() for folder in folders):
        return None
    require_pillow()
    paths = [path for folder in folders for path in sorted(folder.resolve().rglob("[!.]*"))]
    items = [Item(None, picture_at(path)) for path in paths if path.suffix.lower() in SUFFIXES]
    return Items(items, Account(", ".join(map(str, folders)), "a folder of images", unit="image", rows=len(items)))
