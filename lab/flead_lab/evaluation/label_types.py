"""Everything in the lab that differs between one label an item and `task: multi_label`.

With K labels, a single-label item is one question with K choices. A multi-label item is K questions, each with the
choices no and yes. The rest of the lab works on the last axis, which is always the choices:

    array                    single label    multi-label
    probabilities, counts    (items, K)      (items, K, 2)
    true or predicted        (items,)        (items, K)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from flead_common.errors import UserError
from flead_common.scoring.sums import ratio
from flead_common.study.label_types import NONE, SEPARATOR, indicators, label_set
from flead_common.study.labels import label_key
from flead_common.study.tasks import MULTI_LABEL, TASKS
from flead_common.tables import Pooled

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Array = TypeVar("Array", Ints, Floats)
NO_GOLD = -1
"""In place of the gold label of an item that has none."""
SINGLE_LABEL_TASKS = TASKS.keys() - {MULTI_LABEL}


class LabelType:
    """One label an item. An *answer* is what one annotator says of one item: here, that label."""

    is_multi_label: ClassVar = False
    """For the report to state. Nothing branches on it."""
    extra_metrics: ClassVar[tuple[str, ...]] = ()
    """The metrics that only this type has. With one label an item, micro-F1 would repeat the accuracy."""

    def answers(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """The possible answers, which a vote is an index into."""
        return labels

    def questions(self, labels: Sequence[str]) -> Sequence[str]:
        """Those of `labels` that are each a yes-or-no question of their own."""
        return ()

    def encode(self, answers: Sequence[str], labels: Sequence[str]) -> Ints:
        """`answers` as an array of true or predicted labels."""
        return np.array(list(map(labels.index, answers)), np.int64)

    def multi_hot(self, encoded: Ints, width: int) -> Floats:
        """From true or predicted labels, a row for each item with 1 in the column of each label that it has."""
        return np.asarray(encoded[:, None] == np.arange(width), np.float64)

    def decode(self, multi_hot: Floats, labels: Sequence[str]) -> str:
        """The answer that one row of `multi_hot` stands for."""
        return labels[int(multi_hot.argmax())]

    def parse(self, cell: str) -> tuple[str, ...]:
        """The labels that a cell in a file of predictions names."""
        return (cell,)

    def by_choice(self, by_label: Floats, no: Floats, axis: int = -1) -> Floats:
        """Lay out a value for each label as one for each choice. `no` has the values of the choice no."""
        return by_label

    def by_label(self, by_choice: Array) -> Array:
        """The inverse of `by_choice`."""
        return by_choice

    def for_heads(self, targets: Floats, heads: int) -> Floats:
        """Each item's `targets`, for a model whose output is that many heads side by side."""
        return np.tile(targets, heads) / heads

    def predict(self, probabilities: Floats, preferences: Sequence[float] = ()) -> Ints:
        """The likeliest choices, once each label's probability is multiplied by its entry in `preferences`."""
        weights = self.by_choice(np.array(preferences), no=np.ones(len(preferences))) if preferences else 1
        return np.asarray((probabilities * weights).argmax(axis=-1))

    def overlap_distances(self, labels: Sequence[str]) -> Floats | None:
        """The distance between each two answers, with partial credit for overlap. None if answers cannot overlap."""
        return None


SINGLE_LABEL = LabelType()


@dataclass(frozen=True)
class MultiLabel(LabelType):
    """An answer is a set of labels. `LabelType` documents each method."""

    is_multi_label: ClassVar = True
    extra_metrics: ClassVar = ("micro_f1",)
    sets: tuple[str, ...]
    """The distinct sets in the corpus, such as 'racist;sexist'."""

    def answers(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return self.sets

    def questions(self, labels: Sequence[str]) -> Sequence[str]:
        return labels

    def encode(self, answers: Sequence[str], labels: Sequence[str]) -> Ints:
        return indicators(answers, labels).astype(np.int64)

    def multi_hot(self, encoded: Ints, width: int) -> Floats:
        return encoded.astype(np.float64)

    def decode(self, multi_hot: Floats, labels: Sequence[str]) -> str:
        return label_set(list(compress(labels, multi_hot)))

    def parse(self, cell: str) -> tuple[str, ...]:
        return tuple(part for part in map(str.strip, cell.split(SEPARATOR)) if label_key(part) not in ("", NONE))

    def by_choice(self, by_label: Floats, no: Floats, axis: int = -1) -> Floats:
        return np.stack([no, by_label], axis)

    def by_label(self, by_choice: Array) -> Array:
        return by_choice[..., 1]

    def for_heads(self, targets: Floats, heads: int) -> Floats:
        return np.tile(targets, heads)

    def overlap_distances(self, labels: Sequence[str]) -> Floats:
        """MASI (Passonneau 2006): 1 - Jaccard's index times 2/3 if one set holds the other, and else times 1/3."""
        marks = self.encode(self.sets, labels).astype(np.float64)
        both, sizes = marks @ marks.T, marks.sum(axis=1)
        is_nested = both == np.minimum.outer(sizes, sizes)
        distances = 1 - ratio(both, np.add.outer(sizes, sizes) - both, 0.0) * (1 + is_nested) / 3
        np.fill_diagonal(distances, 0)
        return np.asarray(distances)


def label_type_of(files: Sequence[Pooled], ordered: bool = False) -> LabelType:
    """The type of the labels in `files`. Raises `UserError` if they are to be `ordered`, and cannot be."""
    if not files[0].are_sets:
        return SINGLE_LABEL
    if ordered:
        raise UserError("--ordered: a step of a scale is one label, and multi_label gives several. Drop either.")
    given = {label for file in files for own in file.annotations.values() for _, label in own}
    return MultiLabel(tuple(sorted(given | {item.gold for file in files for item in file.items if item.gold})))
