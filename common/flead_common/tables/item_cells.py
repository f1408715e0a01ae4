"""Items as the cells of a table, in the form that the reader finds again with no flags."""

import os
from collections.abc import Sequence
from pathlib import Path

from flead_common.items.annotations import Choice, Picture, Span, Texts, Word, shown
from flead_common.tables.sheets import text_header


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


def item_table(items: Sequence[Texts], task: str, folder: Path) -> tuple[list[str], list[Texts]]:
    """The header, and a row for each item, of a file that is to lie in `folder`."""
    # Brackets of a text's own could be taken for the marks.
    marked = (shown(item)[0] for item in items if isinstance(item, Span))
    has_offsets = any(text.count("[[") + text.count("]]") > 2 or "[[[" in text or "]]]" in text for text in marked)
    headers = {
        "span_classification": ["text", "span", "start", "end"] if has_offsets else ["text"],
        "token_tagging": ["sentence", "position", "word"],
        "features": ["vector"],
        "images": ["image"],
    }
    header = headers.get(task) or text_header(max(map(len, items), default=1))
    if items and isinstance(items[0], Choice):
        header = list(Choice._fields)
    folder = folder.resolve()
    return header, [(*_cells(item, folder, has_offsets=has_offsets), "")[: len(header)] for item in items]
