"""`Table`, which every format is parsed into, and `ReadContext`, which goes with it through the reader's steps."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from flead_common.errors import UserError
from flead_common.study.labels import label_key
from flead_common.tables.cells import is_prose
from flead_common.tables.mapping.names import name_key
from flead_common.tables.options import ReadOptions
from flead_common.tables.report import ReadReport
from flead_common.tables.vocabulary import Vocabulary

if TYPE_CHECKING:
    from flead_common.tables.label_sets import LabelType

Row = tuple[int, list[str]]
"""The number that a person would look for, and the cells."""
Rows = Callable[[], Iterator[Row]]
"""Each call starts again at the top."""

SAMPLE_ROWS = 1000
TICKED = frozenset(("1", "true", "yes", "y", "accept", "x", "✓", "✔", "☑", "✅"))
UNTICKED = frozenset(("", "0", "false", "no", "n", "reject", "-", "☐"))


@dataclass(frozen=True)
class ReadContext:
    """What is known about a table apart from its cells: its file's name, the flags, the labels and its report."""

    name: str
    options: ReadOptions
    label_type: "LabelType"
    vocabulary: Vocabulary
    needs_labels: bool
    report: ReadReport
    folder: Path = Path()
    """Where the file's relative paths start."""

    def row_error(self, number: int, problem: object) -> UserError:
        """An error about one row, which it calls a row, a line or a record, as the file's format does."""
        return UserError(f"{self.report.unit} {number}: {problem}")


@dataclass(frozen=True)
class ExportColumns:
    """The columns of a reshaped export: `fields` are what annotators saw, and `questions` what they answered."""

    fields: list[int]
    questions: list[int]
    main_question: int | None
    id: int | None
    annotator: int
    gold: int | None
    skip_reason: int


@dataclass
class Table:
    """A header and rows of text cells. No row is empty or shorter than the header. Columns are known by position."""

    header: list[str]
    rows: Rows
    export: ExportColumns | None = None

    @cached_property
    def sample(self) -> list[list[str]]:
        """The first rows, on which most judgements about a column rest."""
        return [cells for _, cells in islice(self.rows(), SAMPLE_ROWS)]

    @cached_property
    def keys(self) -> list[str]:
        """The header, in the form in which names are compared."""
        return [name_key(name) for name in self.header]

    @property
    def columns(self) -> list[int]:
        """All but those in which an export's adapter keeps the id, the annotator and the like."""
        return [*self.export.fields, *self.export.questions] if self.export else self.fields

    @property
    def fields(self) -> list[int]:
        """The columns that may hold an item."""
        return self.export.fields if self.export else list(range(len(self.header)))

    def values(self, column: int) -> list[str]:
        """The sample's cells of one column that are not blank."""
        return [cell for cells in self.sample if (cell := cells[column].strip())]

    def is_empty(self, column: int) -> bool:
        """Whether the column is blank in every row, and not only in the sample."""
        return not self.values(column) and not any(cells[column].strip() for _, cells in self.rows())

    def is_prose(self, column: int) -> bool:
        """Whether most of the column's cells have three words or more."""
        return is_prose(self.values(column))

    def has_words(self, column: int) -> bool:
        """Whether most of the column's cells have a letter."""
        values = self.values(column)
        return 2 * sum(any(map(str.isalpha, value)) for value in values) > len(values)

    def is_ticks(self, column: int) -> bool:
        """Whether the column holds only ticks, such as 1, x, 0 or no. One other value counts as a typo."""
        keys = {label_key(value[:20]) for value in set(self.values(column))}
        strays = len(keys - TICKED - UNTICKED)
        return strays == 0 or (strays == 1 and len(keys) > 2)

    def ticks_once(self, columns: Sequence[int]) -> bool:
        """Whether the columns are one-hot: no row has several ticks, and nearly every row has one."""
        if not all(map(self.is_ticks, columns)):
            return False
        counts = [sum(label_key(cells[at]) in TICKED for at in columns) for cells in self.sample]
        is_filled = all(len(self.values(at)) == len(counts) for at in columns)
        return max(counts, default=0) == 1 and (sum(counts) >= 0.95 * len(counts) or not is_filled)

    def name(self, column: int) -> str:
        """What messages and flags call the column. A blank or repeated name gets its position."""
        name = self.header[column]
        if name and self._uses[name] > 1 and not self.export:
            return f"{name} (column {column + 1})"
        return name or f"column {column + 1}"

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(self.header)

    def names(self, columns: Iterable[int]) -> list[str]:
        return [self.name(column) for column in columns]
