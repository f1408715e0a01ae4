"""One reader for every command.

A source becomes tables (`formats`, with `exports` for the annotation tools), `columns` finds what each column is for,
and `scan` turns the rows into labels. docs/label-files.md states the rules.
"""

from flead_common.tables.account import Account
from flead_common.tables.annotator_sheet import write_annotator_sheet
from flead_common.tables.gathering import Annotation
from flead_common.tables.items import Item, Items, read_items
from flead_common.tables.one_annotator import Reading, read_labels
from flead_common.tables.options import ReadOptions
from flead_common.tables.pooled import Pooled, read_pooled
from flead_common.tables.sources import Source
from flead_common.tables.texts import read_texts

__all__ = [
    "Account",
    "Annotation",
    "Item",
    "Items",
    "Pooled",
    "ReadOptions",
    "Reading",
    "Source",
    "read_items",
    "read_labels",
    "read_pooled",
    "read_texts",
    "write_annotator_sheet",
]
