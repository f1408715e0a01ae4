"""The sizes past which a file is refused. All are far above real use, and docs/label-files.md lists them."""

from typing import NamedTuple

from flead_common.errors import UserError

_SPLIT = "Remove what is not needed, or split the file."


class Limit(NamedTuple):
    """The `most` of some `unit` that a file may have, and what to do about a file that has more."""

    most: int
    unit: str
    remedy: str = _SPLIT

    def error(self, subject: str = "it") -> UserError:
        return UserError(f"{subject} is over the limit of {self.most:,} {self.unit}. {self.remedy}")

    def check(self, amount: int, subject: str = "it") -> None:
        if amount > self.most:
            raise self.error(subject)


FILE_BYTES = Limit(1_000_000_000, "bytes")
UNPACKED_BYTES = Limit(1_000_000_000, "bytes when unpacked")
PACKING_RATIO = Limit(200, "times its own size when unpacked, like a zip bomb", "Save the table as CSV.")
ARCHIVE_MEMBERS = Limit(10_000, "files in one archive")
ROWS = Limit(10_000_000, "rows or lines")
COLUMNS = Limit(16_384, "columns")
CELLS = Limit(100_000_000, "cells")
SHEET_CELLS = Limit(
    25_000_000, "cells from A1 to its last cell", "Delete stray cells far from the table, or save it as CSV."
)
CELL_LENGTH = Limit(1_000_000, "characters in a cell", "Shorten the cell, or close the quotation mark that it opens.")
NESTING = Limit(50, "levels of nesting", "Export the labels as a flat table.")
SENTENCE_WORDS = Limit(5_000, "words", "End each sentence with an empty row, or add a column called 'sentence_id'.")
SENTENCE_ROWS = Limit(1_000_000, "rows", SENTENCE_WORDS.remedy)
ITEM_VOTES = Limit(10_000, "votes for an item", "Scale the counts down.")
VOTES = Limit(20_000_000, "votes")
INFERRED_LABELS = Limit(1_000, "different labels", "Name the column that holds the labels with --label-column.")
