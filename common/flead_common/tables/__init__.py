"""Reads label files and files of texts, for every command. docs/label-files.md states the rules.

`read_labels` gives one annotator's labels, `read_pooled` everyone's, and `read_items` and `read_texts` the items alone.
All four take a source through the same steps:

1. `sources` and `formats` turn each file, tab or DataFrame into a `Table` of text cells.
2. `exports` recognises an annotation tool's export, and reshapes it to one row for each answer.
3. `mapping` decides what each column is for, from flags and known names. `inputs` finds each task's items.
4. `annotations` turns the rows into (item, annotator, label), with `vocabulary` to say which label a cell means.
5. `ambiguity` stops the reading if the columns can be read in several ways, and offers the flags that decide.

`label_sets` holds all that multi_label does differently, and each reading takes its `LabelType` from there. `sheets`
and `item_cells` write files that read back with no flags.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flead_common.tables.annotations.items import Items, read_items, read_texts
    from flead_common.tables.annotations.one_annotator import Reading, read_labels
    from flead_common.tables.annotations.pooled import Annotation, Pooled, read_pooled
    from flead_common.tables.item_cells import Item, write_annotator_sheet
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

# Each is imported on first use, since most commands need only a small module of this package, and not the reader.
_MODULES = {
    "annotations.items": ("Items", "read_items", "read_texts"),
    "annotations.one_annotator": ("Reading", "read_labels"),
    "annotations.pooled": ("Annotation", "Pooled", "read_pooled"),
    "item_cells": ("Item", "write_annotator_sheet"),
    "options": ("ReadOptions",),
    "report": ("ReadReport",),
    "sources": ("Source",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
