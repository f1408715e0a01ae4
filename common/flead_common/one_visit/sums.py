"""What an annotator uploads: ZᵀY, where Z has a query vector for each item and Y has their answer to it.

Y has a column for each label, and a last one for "unsure", for a blank, and for an answer that was sent before.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flead_common.errors import OutsideTerms
from flead_common.one_visit.accounting import noise_for
from flead_common.one_visit.likelihoods import Reals as Reals
from flead_common.one_visit.likelihoods import likelihood_of

Integers = NDArray[np.int64]
BOUND = 1000
"""No query vector is longer. The client checks that itself, so the privacy bound holds for any that a server picks."""
QUERY_SIZE = 97
"""The size of a query vector where the server hands out the texts: a batch's leading directions, and a constant."""
_CONSTANT = 0.3
LOG_RANGE = 6.0
"""The logarithm of the length of an annotator's own vector is clipped to plus or minus this."""


def as_queries(directions: Reals) -> Integers:
    """Normalise each row of `directions`, append a constant, and scale it to whole numbers of length up to `BOUND`."""
    unit = directions / np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-12)
    rows = np.column_stack([unit, np.full(len(unit), _CONSTANT)]) / math.hypot(1, _CONSTANT)
    return np.asarray(np.trunc(np.nan_to_num(rows) * BOUND * (1 - 1e-9)), np.int64)


@dataclass(frozen=True)
class SumLayout:
    """The values of an upload, and how much one answer can move them."""

    labels: tuple[str, ...]
    task: str
    own_dimensions: int | None = None
    """Where annotators bring their own items: how many numbers the public projection gives for each."""

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of ZᵀY."""
        return QUERY_SIZE if self.own_dimensions is None else self.own_dimensions + 1, len(self.labels) + 1

    @property
    def length(self) -> int:
        """How many values an upload has."""
        size, columns = self.shape
        return size * columns + (0 if self.own_dimensions is None else size * (size + 1) // 2 + 1)

    @property
    def unit(self) -> int:
        """What stands for 1 in the upload. Own items' sums are scaled up to the size of their ZᵀZ."""
        return BOUND if self.own_dimensions is None else BOUND**2

    @property
    def is_one_hot(self) -> bool:
        """Whether each row of Y has exactly one 1, which under `multi_label` it need not."""
        return likelihood_of(self.task).is_one_hot

    @property
    def sensitivity(self) -> float:
        """The L2 sensitivity to one answer: it changes two values in a row of Y, or under `multi_label` all of them."""
        return self.unit * math.sqrt(likelihood_of(self.task).changed_columns(self.shape[1]))

    def sigma(self, epsilon: float, delta: float) -> int:
        """The standard deviation of each key holder's noise, for the bound (`epsilon`, `delta`)."""
        return noise_for(self.sensitivity, epsilon, delta)

    def answers(self, values: Sequence[str | None]) -> Integers:
        """Y, with a row for each of `values`. None stands for no label."""
        rows, given = np.zeros((len(values), len(self.labels) + 1), np.int64), [each for each in values if each]
        has_label = np.array([bool(each) for each in values], bool)
        rows[has_label, :-1] = likelihood_of(self.task).rows(given, self.labels)
        rows[~has_label, -1] = 1
        return rows

    def of_queries(self, queries: Integers, values: Sequence[str | None]) -> Integers:
        """The upload for the server's items. Raises `OutsideTerms` for a vector that is too long."""
        if queries.shape != (len(values), self.shape[0]) or np.abs(queries).max(initial=0) > BOUND:
            raise OutsideTerms("its query vectors are malformed.")
        if np.square(queries).sum(axis=1).max(initial=0) > BOUND**2:
            raise OutsideTerms("it sent a query vector that is longer than the privacy bound allows.")
        return (queries.T @ self.answers(values)).ravel()

    def of_vectors(self, vectors: Reals, values: Sequence[str | None]) -> Integers:
        """The upload for an annotator's own items: ZᵀY, then ZᵀZ and the vectors' size, which no answer enters."""
        queries = as_queries(vectors)
        sizes = np.nan_to_num(np.log(np.linalg.norm(vectors, axis=1).clip(1e-12)) / LOG_RANGE).clip(-1, 1)
        gram = (queries.T @ queries)[np.triu_indices(self.shape[0])]
        return np.concatenate([self.of_queries(queries, values) * BOUND, gram, [round(sizes.sum() * self.unit)]])

    def split(self, total: Reals) -> tuple[Reals, Reals]:
        """ZᵀY and whatever follows it, for query vectors of length 1."""
        cross, rest = np.split(total / self.unit, [math.prod(self.shape)])
        return cross.reshape(self.shape), rest
