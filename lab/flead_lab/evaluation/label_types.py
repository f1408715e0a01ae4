"""Everything in the lab that differs between one label an item and `task: multi_label`.

With K labels, a single-label item is one question with K choices. A multi-label item is K questions, each with the
choices no and yes. The rest of the lab works on the last axis, which is always the choices:

    array                    single label    multi-label
    probabilities, counts    (items, K)      (items, K, 2)
    true or predicted        (items,)        (items, K)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from flead_common.errors import UserError
from flead_common.scoring.alpha import alpha_from_disagreement, krippendorff_alpha
from flead_common.scoring.sums import ratio
from flead_common.study.label_sets import NONE, SEPARATOR, indicators, label_set
from flead_common.study.labels import label_key
from flead_common.tables import Pooled

if TYPE_CHECKING:
    from flead_lab.evaluation.results import Array, Corpus, Floats, Ints

NO_GOLD = -1
"""In place of the gold label of an item that has none."""
_ROUNDING = 0.005


class LabelType:
    """One label an item. An *answer* is what one annotator says of one item: here, that label."""

    is_multi_label: ClassVar = False

    def answers(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """The possible answers, which a vote is an index into."""
        return labels

    def encode(self, answers: Sequence[str], labels: Sequence[str]) -> Ints:
        """`answers` as an array of true or predicted labels."""
        return np.array(list(map(labels.index, answers)), np.int64)

    def multi_hot(self, encoded: Ints, width: int) -> Floats:
        """From true or predicted labels, a row for each item with 1 in the column of each label that it has."""
        return np.asarray(encoded[:, None] == np.arange(width), np.float64)

    def decode(self, multi_hot: Floats, labels: Sequence[str]) -> str:
        """The answer that one row of `multi_hot` stands for."""
        return self.join(list(compress(labels, multi_hot)))

    def binary_questions(self, corpus: Corpus) -> list[Corpus]:
        """A single-label corpus for each yes-or-no question that `corpus` consists of."""
        return []

    def by_choice(self, by_label: Floats, no: Floats, axis: int = -1) -> Floats:
        """Lay out a value for each label as one for each choice. `no` has the values of the choice no."""
        return by_label

    def by_label(self, by_choice: Array) -> Array:
        """The inverse of `by_choice`."""
        return by_choice

    def frequencies(self, counts: Floats) -> Floats:
        """How common each label is, from the total votes for each choice."""
        return counts

    def for_heads(self, targets: Floats, heads: int) -> Floats:
        """Each item's `targets`, for a model whose output is that many heads side by side."""
        return np.tile(targets, heads) / heads

    def predict(self, probabilities: Floats, preferences: Sequence[float] = ()) -> Ints:
        """The likeliest choices, once each label's probability is multiplied by its entry in `preferences`."""
        weights = self.by_choice(np.array(preferences), no=np.ones(len(preferences))) if preferences else 1
        return np.asarray((probabilities * weights).argmax(axis=-1))

    def alpha(self, corpus: Corpus) -> float | None:
        """Krippendorff's nominal alpha: two answers agree only if they are equal."""
        return krippendorff_alpha(corpus.counts())

    def masi_alpha(self, corpus: Corpus) -> float | None:
        """Krippendorff's alpha with partial credit for answers that overlap, if they can."""
        return None

    def parse(self, cell: str) -> tuple[str, ...]:
        """The labels that a cell in a file of predictions names."""
        return (cell,)

    def join(self, named: Sequence[str]) -> str:
        """The answer that consists of the `named` labels. It is the inverse of `parse`."""
        return named[0]

    def checked(self, probabilities: tuple[float, ...], place: str) -> tuple[float, ...]:
        """Validate a file's row of `probabilities`. Rounded ones may miss 1 by a little, and are rescaled."""
        total = sum(probabilities)
        if min(probabilities) < 0 or not total or abs(total - 1) > _ROUNDING * len(probabilities) + 1e-9:
            raise UserError(
                f"{place}: its probabilities run from {min(probabilities):g} to {max(probabilities):g} and add up to "
                f"{total:g}. Give a column for every label, with figures from 0 to 1 that add up to 1, and not logits "
                "or percentages."
            )
        return tuple(value / total for value in probabilities)


SINGLE_LABEL = LabelType()


@dataclass(frozen=True)
class MultiLabel(LabelType):
    """An answer is a set of labels. `LabelType` documents each method."""

    is_multi_label: ClassVar = True
    sets: tuple[str, ...]
    """The distinct sets in the corpus, such as 'racist;sexist'."""

    def answers(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return self.sets

    def encode(self, answers: Sequence[str], labels: Sequence[str]) -> Ints:
        return indicators(answers, labels).astype(np.int64)

    def multi_hot(self, encoded: Ints, width: int) -> Floats:
        return encoded.astype(np.float64)

    def binary_questions(self, corpus: Corpus) -> list[Corpus]:
        return [
            replace(
                corpus,
                labels=(f"not {label}", label),
                votes=np.column_stack([corpus.votes[:, :2], has[corpus.votes[:, 2]]]),
                gold=np.where(corpus.gold == NO_GOLD, NO_GOLD, has[corpus.gold]),
                label_type=SINGLE_LABEL,
            )
            for label, has in zip(corpus.labels, corpus.multi_hot.T, strict=True)
        ]

    def by_choice(self, by_label: Floats, no: Floats, axis: int = -1) -> Floats:
        return np.stack([no, by_label], axis)

    def by_label(self, by_choice: Array) -> Array:
        return by_choice[..., 1]

    def frequencies(self, counts: Floats) -> Floats:
        return np.asarray(counts[:, 1] / counts.sum(axis=1))

    def for_heads(self, targets: Floats, heads: int) -> Floats:
        return np.tile(targets, heads)

    def alpha(self, corpus: Corpus) -> float | None:
        return _alpha_of_sets(corpus, 1 - np.eye(len(self.sets)))

    def masi_alpha(self, corpus: Corpus) -> float | None:
        return _alpha_of_sets(corpus, masi(corpus.multi_hot))

    def parse(self, cell: str) -> tuple[str, ...]:
        return tuple(part for part in map(str.strip, cell.split(SEPARATOR)) if label_key(part) not in ("", NONE))

    def join(self, named: Sequence[str]) -> str:
        return label_set(named)

    def checked(self, probabilities: tuple[float, ...], place: str) -> tuple[float, ...]:
        if min(probabilities) < 0 or max(probabilities) > 1:
            raise UserError(
                f"{place}: its probabilities run from {min(probabilities):g} to {max(probabilities):g}. Give figures "
                "from 0 to 1, and not logits or percentages."
            )
        return probabilities


def masi(multi_hot: Ints) -> Floats:
    """The MASI distance between each two rows of `multi_hot` (Passonneau 2006).

    It is 1 - Jaccard's index times 2/3 if one set holds the other, or times 1/3 if they only overlap.
    """
    both, sizes = multi_hot.astype(np.float64) @ multi_hot.T, multi_hot.sum(axis=1)
    is_nested = both == np.minimum.outer(sizes, sizes)
    distance = 1 - ratio(both, np.add.outer(sizes, sizes) - both, 0.0) * (1 + is_nested) / 3
    np.fill_diagonal(distance, 0)
    return np.asarray(distance)


def _alpha_of_sets(corpus: Corpus, distance: Floats) -> float | None:
    """Krippendorff's alpha from sparse counts, since a column for each distinct set may not fit in memory."""
    counts, answers = (each[corpus.voters > 1] for each in corpus.sparse_counts())
    columns = zip((counts / (counts.sum(axis=1, keepdims=True) - 1)).T, answers.T, strict=True)
    observed = sum(weight @ (distance[one[:, None], answers] * counts).sum(axis=1) for weight, one in columns)
    totals = np.bincount(answers.ravel(), counts.ravel(), len(distance)).astype(np.float64)
    return alpha_from_disagreement(observed, totals, distance)


def label_type_of(files: Sequence[Pooled], ordered: bool = False) -> LabelType:
    """The type of the labels in `files`. Raises `UserError` if they are to be `ordered`, and cannot be."""
    if not files[0].are_sets:
        return SINGLE_LABEL
    if ordered:
        raise UserError("ordered: a rating is one step of a scale, and multi_label allows several. Leave it out.")
    given = {label for file in files for own in file.annotations.values() for _, label in own}
    return MultiLabel(tuple(sorted(given | {item.gold for file in files for item in file.items if item.gold})))
