"""The items of a file, with or without labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flead_common.annotations import Texts
from flead_common.image_files import SUFFIXES, picture_at, require_pillow
from flead_common.reading.cells import clean_text
from flead_common.reading.formats.detect import opened
from flead_common.reading.inputs.by_task import layout_of, request_for
from flead_common.reading.options import ReadOptions
from flead_common.reading.scan import check_text_count


@dataclass(frozen=True, slots=True)
class Item:
    id: str | None
    texts: Texts
    gold: str | None = None


class Items(list[Item]):
    """The items, and what a person should be told about how they were read."""

    warnings: Sequence[str] = ()


def item_id(cells: list[str], column: int | None) -> str | None:
    return None if column is None else clean_text(cells[column]) or None


def read_items(path: Path, options: ReadOptions) -> Items:
    """One item for each row that is not empty, in order, even where its text is blank. Labels are not looked at.

    A sentence to tag gives an item for each word, and a folder one for each image.
    """
    if options.task == "images" and path.is_dir():
        return _images_in(path)
    request = request_for(path, None, options, needs_labels=False)
    items = Items()
    with opened(path, request) as opened_table:
        layout = layout_of(opened_table, request)
        table, columns = layout.table, layout.columns
        if not layout.build:
            check_text_count(columns)
        previous, seen = None, set[Texts]()
        for number, cells in table.rows():
            texts: Texts = tuple(clean_text(cells[column]) for column in columns.texts)
            if layout.build:
                if not any(texts):
                    continue
                texts = layout.item(cells, request.account.unit, number)
            # An export's record became one row for each of its annotations.
            if table.export:
                seen = seen if number == previous else set()
                if texts in seen:
                    continue
                seen.add(texts)
            items.append(Item(item_id(cells, columns.id), texts))
            previous = number
    items.warnings = request.account.warnings
    return items


def _images_in(folder: Path) -> Items:
    require_pillow()
    paths = sorted(path for path in folder.resolve().rglob("[!.]*") if path.suffix.lower() in SUFFIXES)
    return Items(Item(None, picture_at(path)) for path in paths)
