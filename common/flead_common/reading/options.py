"""What a person can say about a file when the reader cannot tell by itself."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """A column is given by its name, or by its position counted from 1."""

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
    task: str = "text_classification"
    vector_size: int | None = None
    """How many numbers the model takes, where the task is `features` and a model is known."""

    @property
    def named_columns(self) -> tuple[str, ...]:
        single = (self.annotator_column, self.id_column, self.gold_column)
        return (*self.text_columns, *self.label_columns, *filter(None, single))
