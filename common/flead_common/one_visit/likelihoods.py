"""How answers follow from logits: by a softmax, or under `multi_label` by a sigmoid for each label.

All that differs between the two in one visit is here. The annotator's light install imports it, so it needs no SciPy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flead_common.study.label_types import indicators
from flead_common.study.tasks import MULTI_LABEL

Reals = NDArray[np.float64]


@dataclass(frozen=True)
class Evidence:
    """One opened sum, as the fit reads it. All but `total` and `noise` have a row for each of its items."""

    features: Reals
    queries: Reals
    """Z, scaled so that no row is longer than 1."""
    votes: Reals
    """How many labels each item is expected to have got."""
    total: Reals
    """ZᵀY, with a column for each label."""
    noise: Reals
    """The covariance of the noise on a column."""
    voters: Reals
    """How many people labelled the same item. For stand-in rows it differs from `votes`."""


SoftmaxFit = Callable[[Sequence[Evidence], Reals], Reals]
"""From sums, and the codes that a feature's weights are a mix of, to the weights of a softmax model."""


class Softmax:
    """An answer is exactly one of the labels."""

    is_one_hot = True

    def rows(self, values: Sequence[str], labels: Sequence[str]) -> Reals:
        """A row for each answer, with 1 in the column of its label."""
        return np.eye(len(labels))[list(map(labels.index, values))]

    def changed_columns(self, columns: int) -> int:
        """In how many of Y's `columns` two answers can differ."""
        return 2

    def probabilities(self, logits: Reals) -> Reals:
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))

    def shift(self, p: Reals, by: Reals) -> Reals:
        """How the probabilities `p` move when their logits move a little, in the direction `by`."""
        return np.asarray(p * (by - (p * by).sum(axis=1, keepdims=True)))

    def information(self, p: Reals) -> Reals:
        """The Fisher information that one vote on each item has about a logit, on average."""
        return np.asarray((p * (1 - p)).sum(axis=1) / (p.shape[1] - 1))

    def expected_scores(self, p: Reals) -> tuple[Reals, Reals]:
        """Each item's cross-entropy and chance of a correct prediction, if votes follow its probabilities `p`."""
        return -(p * np.log(p)).sum(axis=1), p.max(axis=1)

    def fit(self, fit_softmax: SoftmaxFit, evidence: Sequence[Evidence], codes: Reals) -> Reals:
        """The weights that `fit_softmax` finds, with a column for each label."""
        return fit_softmax(evidence, codes)


class Sigmoids:
    """An answer is any number of the labels. Each is a binary softmax of its own. The methods are as in `Softmax`."""

    is_one_hot = False

    def rows(self, values: Sequence[str], labels: Sequence[str]) -> Reals:
        return indicators(values, labels)

    def changed_columns(self, columns: int) -> int:
        return columns

    def probabilities(self, logits: Reals) -> Reals:
        return np.exp(-np.logaddexp(0, -logits))

    def shift(self, p: Reals, by: Reals) -> Reals:
        return p * (1 - p) * by

    def information(self, p: Reals) -> Reals:
        return np.asarray(2 * (p * (1 - p)).mean(axis=1))

    def expected_scores(self, p: Reals) -> tuple[Reals, Reals]:
        return -(p * np.log(p) + (1 - p) * np.log(1 - p)).mean(axis=1), np.maximum(p, 1 - p).prod(axis=1)

    def fit(self, fit_softmax: SoftmaxFit, evidence: Sequence[Evidence], codes: Reals) -> Reals:
        labels = range(codes.shape[1])
        fits = (fit_softmax([_yes_or_no(each, label) for each in evidence], np.eye(2)) for label in labels)
        return np.column_stack([each[:, 1] - each[:, 0] for each in fits])


def _yes_or_no(evidence: Evidence, label: int) -> Evidence:
    """The binary problem of one `label`. The noise on "no" is minus that on "yes", which doubles the variance."""
    yes = evidence.total[:, label]
    total = np.column_stack([evidence.queries.T @ evidence.votes - yes, yes])
    return replace(evidence, total=total, noise=2 * evidence.noise)


def likelihood_of(task: str) -> Softmax | Sigmoids:
    return Sigmoids() if task == MULTI_LABEL else Softmax()
