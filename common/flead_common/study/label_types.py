"""A value of the task `multi_label`: any number of a study's labels, as one text such as "racist;sexist"."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from flead_common.errors import UserError
from flead_common.study.labels import label_key

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

NONE = "none"
"""The annotator looked, and no label fits. A blank is an item that is not labelled yet."""
SEPARATOR = ";"


def label_set(chosen: Iterable[str]) -> str:
    """The same text, in whatever order the labels come."""
    return SEPARATOR.join(sorted(set(chosen))) or NONE


def members(value: str) -> tuple[str, ...]:
    return () if value == NONE else tuple(value.split(SEPARATOR))


def indicators(values: Sequence[str], labels: Sequence[str]) -> "NDArray[np.float64]":
    """A row for each value, with 1 in the column of each label that it has."""
    # Reading a label file imports this module, and is quicker without numpy.
    import numpy as np

    columns, rows = {label: at for at, label in enumerate(labels)}, np.zeros((len(values), len(labels)))
    for row, value in zip(rows, values, strict=True):
        row[[columns[label] for label in members(value)]] = 1
    return rows


def require_combinable(labels: Sequence[str]) -> None:
    for label in labels:
        if SEPARATOR in label:
            raise UserError(f"labels: '{label}' has a '{SEPARATOR}', which parts the labels in a cell. Rename it.")
        if label_key(label) in (NONE, "none of these", "none of the above"):
            raise UserError(
                f"labels: leave '{label}' out. With multi_label, annotators can always answer that no label fits."
            )
