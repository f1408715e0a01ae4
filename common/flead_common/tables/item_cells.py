"""`Item`, and how items are written to a table or an annotator's sheet so that they read back with no flags.

The server imports this module and reads no files, so the parts of the reader are imported only where they are used.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Picture, Span, Texts, Word, item_key, shown
from flead_common.study.labels import LabelRules
from flead_common.tables.phrases import counted
from flead_common.tables.sheets import XLSX_CELL, fits_a_cell, fits_a_sheet, text_header, write_label_sheet


@dataclass(frozen=True, slots=True)
class Item:
    """One thing to label, with the id and the gold label that its file gives it, if any."""

    id: str | None
    texts: Texts
    gold: str | None = None
    extras: tuple[tuple[str, str], ...] = ()
    """What an annotator sees beside the item, such as a content warning: each cell with its column's name."""


def _relative(path: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        # On Windows, no relative path leads to another drive.
        return path


def _cells(item: Texts, folder: Path, *, has_offsets: bool) -> Texts:
    if isinstance(item, Span) and has_offsets:
        return "".join(item), item.words, str(len(item.before)), str(len(item.before + item.words))
    if isinstance(item, Word):
        return *item, item.as_span.words
    return (_relative(item.path, folder),) if isinstance(item, Picture) else shown(item)


def item_header(items: Sequence[Texts], task: str) -> list[str]:
    """The columns that `items` of the `task` need."""
    # Brackets of a text's own could be taken for the marks.
    marked = (shown(item)[0] for item in items if isinstance(item, Span))
    has_offsets = any(text.count("[[") + text.count("]]") > 2 or "[[[" in text or "]]]" in text for text in marked)
    headers = {
        "span_classification": ["text", "span", "start", "end"] if has_offsets else ["text"],
        "token_tagging": ["sentence", "position", "word"],
        "features": ["vector"],
        "images": ["image"],
    }
    if items and isinstance(items[0], Choice):
        return list(Choice._fields)
    return headers.get(task) or text_header(max(map(len, items), default=1))


def item_rows(items: Sequence[Texts], header: Sequence[str], folder: Path) -> Iterator[Texts]:
    """The cells of `items` under `header`. Paths of images are relative to `folder`, where the file will be saved."""
    folder = folder.resolve()
    return ((*_cells(item, folder, has_offsets="start" in header), "")[: len(header)] for item in items)


def item_table(items: Sequence[Texts], task: str, folder: Path) -> tuple[list[str], list[Texts]]:
    """The `item_header` of all `items`, and their `item_rows`."""
    return (header := item_header(items, task)), list(item_rows(items, header, folder))


def write_annotator_sheet(
    path: Path,
    items: Sequence[Item],
    rules: LabelRules,
    task: str,
    *,
    labels: Mapping[bytes, str] | None = None,
    guidelines: str = "",
) -> list[Item]:
    """Write the xlsx that an annotator fills in: a row for each item, with a drop-down of labels.

    Args:
        path: The file to write.
        items: The items to label.
        rules: The study's labels and discard marks, which the drop-down offers.
        task: The task's name, which decides the columns.
        labels: Labels that were already given, by the `item_key` of their items.
        guidelines: Markdown, for a tab of its own.

    Returns:
        The items that are left out, since they are too long for a cell. The sheet says how many they are.
    """
    from flead_common.tables.label_sets import label_type
    from flead_common.tables.mapping.names import has_a_role, name_key

    if too_long := [item for item in items if not fits_a_sheet(item.texts)]:
        if not (items := [item for item in items if fits_a_sheet(item.texts)]):
            raise UserError(f"No text fits the {XLSX_CELL:,} characters of a cell. Label them with 'flead join'.")
        guidelines = f"This sheet leaves out {counted(len(too_long), 'item')}, too long for a cell.\n{guidelines}"
    has_ids = any(item.id for item in items)
    inputs = [item.texts for item in items]
    own = item_header(inputs, task)
    cells = item_rows(inputs, own, path.parent)
    extras = list(dict.fromkeys(name for item in items for name, _ in item.extras))

    def as_row(item: Item, row: Texts) -> list[str]:
        beside = {name: cell if fits_a_cell(cell) else f"{cell[: XLSX_CELL // 3]}…" for name, cell in item.extras}
        label = labels.get(item_key(item.texts), "") if labels else ""
        return [*[item.id or ""] * has_ids, *row, *(beside.get(name, "") for name in extras), label]

    rows = map(as_row, items, cells)
    # Under a name such as 'label', a column that is only shown would be read back as one.
    shown_names = [f"{name} (as given)" if has_a_role(name_key(name), task) else name for name in extras]
    header = ["id"] * has_ids + own + shown_names
    write_label_sheet(
        path, header, rows, offered(rules, task), guidelines=guidelines, several=label_type(task).typing_hint
    )
    return too_long


def offered(rules: LabelRules, task: str) -> list[str]:
    """The choices in a sheet's drop-down: the labels, 'none' under multi_label, and the discard marks."""
    from flead_common.tables.label_sets import label_type

    return [*rules.labels, *label_type(task).further_answers, *rules.discard]
