"""`ReadOptions`: the reader's flags."""

from dataclasses import dataclass

from flead_common.study.tasks import DEFAULT_TASK, MULTI_LABEL, TASKS


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the user says about a file. Each field is a flag of docs/label-files.md, and most files need none.

    A column is given by its name, or by its position counted from 1.
    """

    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    annotator_column: str | None = None
    id_column: str | None = None
    gold_column: str | None = None
    annotator: str | None = None
    no_annotator_column: bool = False
    no_header: bool = False
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    aliases: tuple[tuple[str, str], ...] = ()
    discard: tuple[str, ...] = ()
    where: tuple[tuple[str, str], ...] = ()
    """Only the rows that have these values in these columns, as (column, value)."""
    keep_last: bool = False
    """Where an item repeats, the last label counts, whatever other columns say."""
    show: tuple[str, ...] = ()
    """In a file of texts to hand out, the columns that annotators see beside each item. They see no others."""
    task: str = DEFAULT_TASK
    vector_size: int | None = None
    """How many numbers the model takes, where the task is `features` and a model is known."""

    @property
    def are_sets(self) -> bool:
        """Whether an answer is a set of labels."""
        return self.task == MULTI_LABEL

    @property
    def are_texts(self) -> bool:
        """Whether an item is simply a text, or a pair."""
        return TASKS[self.task].layout == TASKS[DEFAULT_TASK].layout

    @property
    def named_columns(self) -> tuple[str, ...]:
        """Every column that a flag gives a role."""
        single = (self.annotator_column, self.id_column, self.gold_column)
        return (*self.text_columns, *self.label_columns, *filter(None, single))
