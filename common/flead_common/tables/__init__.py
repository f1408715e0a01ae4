"""One reader for every command, in five steps. docs/label-files.md states the rules.

1. `formats`: bytes become rows.
2. `exports`: an adapter for each tool's export, chosen by its signature.
3. `mapping`: a `ColumnMapping`, from flags or known names, with `inputs` for where each task's items stand.
4. `annotations`: long or wide rows become (item, annotator, label).
5. `ambiguous`: anything ambiguous stops the reading, and offers the flags that settle it.
"""

from flead_common.tables.annotations.items import Item, Items, read_items, read_texts
from flead_common.tables.annotations.one_annotator import Reading, read_labels
from flead_common.tables.annotations.pooled import Annotation, Pooled, read_pooled
from flead_common.tables.item_cells import write_annotator_sheet
from flead_common.tables.options import ReadOptions
from flead_common.tables.report import ReadReport
from flead_common.tables.sources import Source

__all__ = [
    "Annotation",
    "Item",
    "Items",
    "Pooled",
    "ReadOptions",
    "ReadReport",
    "Reading",
    "Source",
    "read_items",
    "read_labels",
    "read_pooled",
    "read_texts",
    "write_annotator_sheet",
]
