"""Rows of a CSV whose text holds the separator without quotation marks, so that its label stands too far right.

Where the last columns are mostly empty, such a row has no more cells than the header, and would otherwise be read.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from flead_common.study.labels import label_key
from flead_common.tables.names import name_key
from flead_common.tables.table import Request, Table

_MOST_SEPARATORS = 5
_LABEL_LIKE = re.compile("label|gold|pred|second|alternative")


class ShiftedRows:
    def __init__(self, table: Table, label_columns: Sequence[int], request: Request) -> None:
        self._table, self._vocabulary = table, request.vocabulary
        self._columns = label_columns
        self.first, self._last = min(label_columns), max(label_columns)

    @cached_property
    def _seen(self) -> Counter[str]:
        return Counter(label_key(cell) for column in self._columns for cell in self._table.values(column))

    @cached_property
    def _spare(self) -> list[int]:
        """The columns to the right of the labels that do not hold labels as a rule."""
        right = list(range(self._last + 1, len(self._table.header))[:_MOST_SEPARATORS])
        right = [at for at in right if not _LABEL_LIKE.search(name_key(self._table.header[at]))]
        held = {column: sum(map(self._is_label, self._table.values(column))) for column in right}
        return [column for column in right if held[column] <= max(1, len(self._table.sample) // 2)]

    def _is_label(self, cell: str) -> bool:
        return self._vocabulary.knows(cell) if self._vocabulary.is_fixed else label_key(cell) in self._seen

    def holds(self, cells: list[str]) -> bool:
        cell = cells[self.first]
        if not any(map(str.isalpha, cell)) or not any(map(str.strip, cells[self._last + 1 :])):
            return False
        if self._vocabulary.knows(cell) or (not self._vocabulary.is_fixed and self._seen[label_key(cell)] > 1):
            return False
        return any(self._is_label(cells[at]) and label_key(cells[at]) != label_key(cell) for at in self._spare)
