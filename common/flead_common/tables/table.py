"""The one form that every file takes on its way to labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from flead_common.tables.account import Account
from flead_common.tables.options import ReadOptions
from flead_common.tables.vocabulary import Vocabulary

Row = tuple[int, list[str]]
"""The number that a person would look for, and the cells."""
Rows = Callable[[], Iterator[Row]]
"""Each call starts again at the top."""

SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Request:
    """What each step of one reading needs to know."""

    name: str
    options: ReadOptions
    vocabulary: Vocabulary
    needs_labels: bool = True
    account: Account = field(default_factory=Account)
    folder: Path = Path()
    """Where the file's relative paths start."""


@dataclass(frozen=True)
class ExportColumns:
    """The columns whose purpose an annotation tool's format fixes. One of the `questions` is the label."""

    fields: list[int]
    questions: list[int]
    main_question: int | None
    id: int | None
    annotator: int
    gold: int | None
    skip_reason: int


@dataclass
class Table:
    """No row is empty, and none is shorter than the header."""

    header: list[str]
    rows: Rows
    export: ExportColumns | None = None

    @cached_property
    def sample(self) -> list[list[str]]:
        return [cells for _, cells in islice(self.rows(), SAMPLE_ROWS)]

    @property
    def fields(self) -> list[int]:
        """The columns that may hold an item."""
        return self.export.fields if self.export else list(range(len(self.header)))

    def values(self, column: int) -> list[str]:
        """The sample's cells of one column that are not blank."""
        return [cell for cells in self.sample if (cell := cells[column].strip())]

    def is_empty(self, column: int) -> bool:
        return not self.values(column) and not any(cells[column].strip() for _, cells in self.rows())

    def name(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def names(self, columns: list[int] | range) -> list[str]:
        return [self.name(column) for column in columns]
