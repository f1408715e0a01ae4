"""Held-out scores, kept as sums so that those of many annotators can be added."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flead_common.study.tasks import MULTI_LABEL

CLIP = 1e-12
"""Cross-entropy takes a smaller probability to be this, so one item costs at most 27.6."""
LARGEST_LOSS = -math.log(CLIP)
"""One item's cross-entropy is clipped here, so the sum has a bound that the server can check."""
TEMPERATURES = (2**-0.5, 2**0.5, 2.0)
FEWEST_LABELS_TO_JUDGE = 30

WireRecord = dict[str, int | float | list[int] | list[float]]
_Number = TypeVar("_Number", int, float)
_BY_CLASS = ("given", "chosen", "right")
_BEFORE_CLASSES = 3 + len(TEMPERATURES)


@dataclass(frozen=True)
class Sums:
    """A model's scores on held-out labels: how many there were, how many it got right, and its total loss.

    The tuples are optional. Adding keeps one only if both sides have it, so that all fields describe the same labels.
    """

    labels: int = 0
    correct: int = 0
    loss: float = 0.0
    tempered: tuple[float, ...] = ()
    """The loss with the logits divided by each of `TEMPERATURES`."""
    given: tuple[int, ...] = ()
    """For each class, how often annotators gave it."""
    chosen: tuple[int, ...] = ()
    """For each class, how often the model chose it."""
    right: tuple[int, ...] = ()
    """For each class, how often both did."""
    are_sets: ClassVar = False

    def __add__(self, other: "Sums") -> "Sums":
        scored = [each for each in (self, other) if each.labels]
        totals = {
            name: tuple(map(sum, zip(*(getattr(each, name) for each in scored), strict=False)))
            for name in ("tempered", *_BY_CLASS)
        }
        return Sums(self.labels + other.labels, self.correct + other.correct, self.loss + other.loss, **totals)

    @property
    def cross_entropy(self) -> float:
        return self.loss / self.labels

    @property
    def accuracy(self) -> float:
        return self.correct / self.labels

    @property
    def baseline_cross_entropy(self) -> float | None:
        """That of always guessing the label frequencies f: sum(f * log(1 / f)). None without counts by class."""
        return _entropy(self.given, self.labels) if self.given else None

    @property
    def macro_f1(self) -> float | None:
        """The mean of the classes' F1. None without counts by class."""
        return self._f1("macro_f1")

    @property
    def micro_f1(self) -> float | None:
        """One F1 over all classes together. None with one label an item, where it would repeat the accuracy."""
        return None

    def _f1(self, name: str) -> float | None:
        return defined(f1_scores(self.right, self.given, self.chosen)[name]) if self.right else None

    def for_task(self, task: str) -> "Sums":
        """These numbers, read as `task` means them. Sums travel and are stored without their task."""
        return SetSums(**vars(self)) if task == MULTI_LABEL else self

    def with_classes(self, given: ArrayLike, chosen: ArrayLike, classes: int) -> "Sums":
        """Add counts for so many `classes`, from each label's `given` class and the model's `chosen` one."""
        given, chosen = np.asarray(given, np.int64), np.asarray(chosen, np.int64)
        counts = (np.bincount(each, minlength=classes) for each in (given, chosen, given[given == chosen]))
        by_given, by_chosen, by_right = (tuple(each.tolist()) for each in counts)
        return replace(self, given=by_given, chosen=by_chosen, right=by_right)

    def with_sets(self, given: ArrayLike, chosen: ArrayLike) -> "Sums":
        """Add counts by class, from the `given` and `chosen` sets: a row for each, with a 0 or 1 for each class."""
        given, chosen = np.asarray(given, bool), np.asarray(chosen, bool)
        by_given, by_chosen, by_right = (tuple(each.sum(axis=0).tolist()) for each in (given, chosen, given & chosen))
        return replace(self, given=by_given, chosen=by_chosen, right=by_right)

    def without_classes(self) -> "Sums":
        return replace(self, given=(), chosen=(), right=())

    def are_possible(self, most_labels: int, classes: int) -> bool:
        """Whether an honest client could have sent these sums.

        Args:
            most_labels: How many labels it can have scored.
            classes: How many classes the counts by class must cover, if there are any.
        """
        largest_loss = self.labels * LARGEST_LOSS * (1 + 1e-9)
        return (
            0 <= self.correct <= self.labels <= most_labels
            and all(0 <= loss <= largest_loss for loss in (self.loss, *self.tempered))
            and len(self.tempered) in (0, len(TEMPERATURES))
            and (self == self.without_classes() or self._are_counts_possible(classes))
        )

    def _are_counts_possible(self, classes: int) -> bool:
        if not len(self.given) == len(self.chosen) == len(self.right) == classes:
            return False
        by_class = zip(self.given, self.chosen, self.right, strict=True)
        are_bounded = all(
            max(0, given + chosen - self.labels) <= right <= min(given, chosen) for given, chosen, right in by_class
        )
        return are_bounded and (self.are_sets or sum(self.given) == sum(self.chosen) == self.labels)

    def to_wire(self) -> WireRecord:
        """The fields as a Flower metric record, without the empty ones."""
        lists = {name: list(values) for name in ("tempered", *_BY_CLASS) if (values := getattr(self, name))}
        return {"labels": self.labels, "correct": self.correct, "loss": self.loss, **lists}

    @classmethod
    def from_wire(cls, record: Mapping[str, object]) -> "Sums":
        """The inverse of `to_wire`. Raises KeyError if `record` lacks a number, and TypeError for a wrong type."""
        labels, correct = _numbers(int, [record["labels"], record["correct"]])
        (loss,) = _numbers(float, [record["loss"]])
        by_class = (_numbers(int, record.get(name, [])) for name in _BY_CLASS)
        return cls(labels, correct, loss, _numbers(float, record.get("tempered", [])), *by_class)

    @staticmethod
    def vector_length(classes: int) -> int:
        return _BEFORE_CLASSES + len(_BY_CLASS) * classes

    def to_vector(self, classes: int) -> NDArray[np.float64]:
        """For a secure sum, where all must send the same length. With 0 `classes`, it has no counts by class."""
        if classes and self.labels and len(self.given) != classes:
            raise ValueError(f"the sum needs counts for {classes} classes")
        tempered = self.tempered or [self.loss] * len(TEMPERATURES)
        by_class = [getattr(self, name) or [0] * classes for name in _BY_CLASS if classes]
        return np.concatenate([[self.labels, self.correct, self.loss], tempered, *by_class], dtype=np.float64)


class SetSums(Sums):
    """Under `multi_label`, `labels` counts the sets, and `correct` those that the model matched exactly.

    A set's loss is the mean, over all the study's labels, of the cross-entropy of having that label or not.
    """

    are_sets: ClassVar = True

    @property
    def baseline_cross_entropy(self) -> float | None:
        counts = (*self.given, *(self.labels - count for count in self.given))
        return _entropy(counts, self.labels) / len(self.given) if self.given else None

    @property
    def micro_f1(self) -> float | None:
        return self._f1("micro_f1")


def _entropy(counts: Sequence[int], total: int) -> float:
    return sum(count * math.log(total / count) for count in counts if count) / total


def _numbers(kind: type[_Number], values: object) -> tuple[_Number, ...]:
    if not isinstance(values, Sequence) or not all(isinstance(value, int | kind) for value in values):
        raise TypeError(f"expected values of type {kind.__name__}")
    return tuple(map(kind, values))


def ratio(above: ArrayLike, below: ArrayLike, otherwise: float = math.nan) -> NDArray[np.float64]:
    """`above` / `below`, elementwise, and `otherwise` where `below` is 0."""
    return np.asarray(np.divide(above, below, out=np.full(np.shape(above), otherwise), where=np.greater(below, 0)))


def defined(value: float | NDArray[np.float64]) -> float | None:
    """`value` as JSON can hold it: None in place of NaN."""
    return float(value) if math.isfinite(value) else None


def f1_scores(right: ArrayLike, given: ArrayLike, chosen: ArrayLike) -> dict[str, NDArray[np.float64]]:
    """Macro, micro and weighted F1, from counts whose last axis is the classes. NaN where one is not defined.

    A class's F1 is 2 * right / (given + chosen). The macro mean leaves out a class that was never given or chosen.

    Args:
        right: How often the class was both true and predicted.
        given: How often it was true.
        chosen: How often it was predicted.
    """
    twice, seen = np.multiply(2, right), np.add(chosen, given)
    by_class = ratio(twice, seen, 0.0)
    return {
        "macro_f1": ratio(by_class.sum(axis=-1), (seen > 0).sum(axis=-1)),
        "micro_f1": ratio(twice.sum(axis=-1), seen.sum(axis=-1)),
        "weighted_f1": ratio(np.multiply(by_class, given).sum(axis=-1), np.sum(given, axis=-1)),
    }
