"""Items of the images task: each is a path, relative to the label file."""

import re
from pathlib import Path

from flead_common.errors import UserError
from flead_common.items.annotations import Picture
from flead_common.items.image_files import SUFFIXES, picture_at, require_pillow
from flead_common.tables.ambiguity import Offer, Question, ambiguous, offer_each
from flead_common.tables.cells import clean_text
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ItemLayout, first_named, item_columns
from flead_common.tables.phrases import quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.table import ReadContext, Table


def _find(table: Table, free: list[int], context: ReadContext) -> list[int]:
    fit = [at for at in free if any(value.lower().endswith(SUFFIXES) for value in table.values(at))]
    named = first_named(table, fit or free, names.IMAGE)
    if named is not None or not table.header:
        return [] if named is None else [named]
    offers = offer_each(table, fit, "names them", "--text-column")
    if fit and table.header[fit[0]].lower().endswith(SUFFIXES):
        offers = [Offer("the first row is an item", ("--no-header", f"--text-column={fit[0] + 1}"))]
    raise ambiguous(table, Question("no column is called 'image'. --text-column names that of the images.", offers))


def _picture(folder: Path, cell: str) -> Picture:
    if re.match(r"(?i)https?://", cell := cell.strip()):
        raise UserError(f"{quoted(cell, 100)} is a web address. Download the image, and give the path of its file.")
    # macOS may store a name in another Unicode form than the sheet has it, and Windows writes backslashes.
    spellings = dict.fromkeys([unguard(cell), clean_text(cell), clean_text(cell).replace("\\", "/")])
    paths = [folder / spelling.replace("\x00", "") for spelling in spellings]
    try:
        path = next((path for path in paths if path.exists()), None)
    except OSError:
        path = None
    if path is None:
        raise UserError(f"there is no image {quoted(cell, 100)}. Correct the path, which starts from {folder}.")
    return picture_at(path)


def folder_table(folders: list[Path], context: ReadContext) -> Table:
    """A table with the path of each image in the `folders`, at any depth."""
    context.report.format, context.report.unit = "a folder of images", "image"
    paths = [path for folder in folders for path in sorted(folder.resolve().rglob("[!.]*"))]
    return Table(["image"], lambda: enumerate(([str(at)] for at in paths if at.suffix.lower() in SUFFIXES), 1))


def layout(table: Table, context: ReadContext) -> ItemLayout:
    """Find the column of the images' paths in a `table`."""
    require_pillow()
    columns = item_columns(table, context, _find)
    if len(columns.texts) > 1:
        raise UserError("an item is one image. Give --text-column once.")
    if any(table.header[column].lower().endswith(SUFFIXES) for column in columns.texts):
        raise UserError("its first row names an image, and not the columns. Add a header, or pass --no-header.")
    folder = context.folder.resolve()
    return ItemLayout(table, columns, lambda cells: _picture(folder, cells[columns.texts[0]]))
