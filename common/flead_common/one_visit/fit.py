"""The linear model that best explains noised sums.

With p = softmax(XW), a sum ZᵀY is about normal around Zᵀ(votes * p). Its covariance is that of the votes' own chance,
plus the key holders' noise. The fit is the most probable W under a normal prior, given all sums at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from flead_common.one_visit.sums import Reals
from flead_common.study.label_noise import LabelNoise, noise_of
from flead_common.study.scale import positions
from flead_common.study.settings import Settings
from flead_common.study.tasks import MULTI_LABEL

SPREAD = 2.5
"""The standard deviation of the prior on each weight, for features whose rows have a length of about 1."""
_BIAS_PENALTY = 0.05
_SHARED_VIEW = 0.5
"""The correlation between two votes on one item, beyond what the model explains."""
_STEP_SPREADS = (1.0, 0.35, 0.12)
"""On a scale: the prior's widths for the weights of the rating's mean, spread and skew, relative to `SPREAD`."""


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


@dataclass(frozen=True)
class LabelModel:
    """How a study's labels follow from logits."""

    task: str
    labels: tuple[str, ...]
    is_scale: bool = False
    swaps: LabelNoise | None = None
    """The randomised response that annotators apply to their labels, if any."""

    @classmethod
    def of(cls, settings: Settings) -> "LabelModel":
        swaps = noise_of(settings.task, settings.labels, settings.label_epsilon)
        return cls(settings.task, settings.labels, settings.is_scale, swaps)

    def probabilities(self, logits: Reals) -> Reals:
        return np.asarray(expit(logits) if self.task == MULTI_LABEL else softmax(logits, axis=1))

    def expected_scores(self, p: Reals) -> tuple[Reals, Reals]:
        """Each item's cross-entropy and chance of a correct prediction, if votes follow its probabilities `p`."""
        if self.task == MULTI_LABEL:
            return -(p * np.log(p) + (1 - p) * np.log(1 - p)).mean(axis=1), np.maximum(p, 1 - p).prod(axis=1)
        return -(p * np.log(p)).sum(axis=1), p.max(axis=1)

    def fit(self, evidence: Sequence[Evidence]) -> Reals:
        """The most probable W given `evidence`: a row for each feature and the bias, and a column for each label."""
        if self.task != MULTI_LABEL:
            return _fit_softmax(evidence, self._codes(), self.swaps)
        fits = (
            _fit_softmax([_yes_or_no(each, label) for each in evidence], np.eye(2), self.swaps)
            for label in range(len(self.labels))
        )
        return np.column_stack([each[:, 1] - each[:, 0] for each in fits])

    def _codes(self) -> Reals:
        """A feature's weights for the labels are a mix of these rows. On a scale they are smooth along it."""
        if not self.is_scale:
            return np.eye(len(self.labels))
        steps = np.array(positions(self.labels))
        powers = np.vander(steps - steps.mean(), min(len(_STEP_SPREADS) + 1, len(steps)), increasing=True)
        shapes = np.linalg.qr(powers).Q[:, 1:]
        return np.asarray((shapes * _STEP_SPREADS[: shapes.shape[1]] * np.sqrt(len(steps) / 2)).T)

    def leanings(self, own: Evidence, weights: Reals) -> Reals:
        """The directions in which personal bias moves the ZᵀY of the items in `own`, under the model `weights`.

        A person may favour a label where it is plausible, add it anywhere, or follow the model more closely. Noise
        along these directions keeps a withdrawn upload from showing that.
        """
        logits = own.features @ weights[:-1] + weights[-1]
        p = self.probabilities(logits)

        def shift(by: Reals) -> Reals:
            return p * (1 - p) * by if self.task == MULTI_LABEL else p * (by - (p * by).sum(axis=1, keepdims=True))

        slopes = p * (1 - p) * own.votes[:, None] + 1e-12
        centred = logits - np.average(logits, axis=0, weights=slopes)
        standard = centred / np.sqrt(np.average(centred**2, axis=0, weights=slopes)).clip(1e-6)
        biases = [shift(np.broadcast_to(label, p.shape)) for label in np.eye(p.shape[1])]
        anywhere = [np.broadcast_to(each.mean(axis=0), p.shape) for each in biases]
        moves = [
            *(np.sqrt(2) * each for each in biases),
            *(each / np.sqrt(2) for each in anywhere),
            shift(standard) / 2,
        ]
        return np.stack([own.queries.T @ (each * own.votes[:, None]) for each in moves])


def _yes_or_no(evidence: Evidence, label: int) -> Evidence:
    """The binary problem of one `label`. The noise on "no" is minus that on "yes", which doubles the variance."""
    yes = evidence.total[:, label]
    total = np.column_stack([evidence.queries.T @ evidence.votes - yes, yes])
    return replace(evidence, total=total, noise=2 * evidence.noise)


def _fit_softmax(evidence: Sequence[Evidence], codes: Reals, swaps: LabelNoise | None) -> Reals:
    """Iteratively reweighted fit: the sums' covariances depend on the weights, so they are fitted three times."""
    size, classes = evidence[0].features.shape[1], codes.shape[1]
    floor, signal = (swaps.swap, swaps.keep - swaps.swap) if swaps else (0.0, 1.0)

    def weights_of(flat: Reals) -> Reals:
        return np.vstack([flat[:-classes].reshape(size, len(codes)) @ codes * SPREAD, flat[-classes:]])

    def predicted(each: Evidence, weights: Reals) -> Reals:
        return np.asarray(softmax(each.features @ weights[:-1] + weights[-1], axis=1))

    def precision(each: Evidence, weights: Reals) -> Reals:
        spread = (1 - np.square(floor + signal * predicted(each, weights)).sum(axis=1)).clip(0.1) / (classes - 1)
        chance = spread * each.votes * (1 + (each.voters - 1).clip(0) * _SHARED_VIEW)
        covariance = each.queries.T @ (each.queries * chance[:, None]) + each.noise
        return np.linalg.inv(covariance + 1e-3 * np.eye(len(covariance)))

    def loss(flat: Reals, precisions: Sequence[Reals]) -> tuple[float, Reals]:
        weights, prior = weights_of(flat), np.concatenate([flat[:-classes], _BIAS_PENALTY * flat[-classes:]])
        value, slope = flat @ prior / 2, np.zeros_like(weights)
        for each, inverse in zip(evidence, precisions, strict=True):
            p = predicted(each, weights)
            gap = each.queries.T @ ((floor + signal * p) * each.votes[:, None]) - each.total
            back = each.queries @ (inverse @ gap) * (signal * each.votes[:, None])
            by_logit = p * (back - (p * back).sum(axis=1, keepdims=True))
            value += (gap * (inverse @ gap)).sum() / 2
            slope += np.vstack([each.features.T @ by_logit, by_logit.sum(axis=0)])
        return float(value), prior + np.concatenate([(slope[:-1] @ codes.T * SPREAD).ravel(), slope[-1]])

    flat = np.zeros(size * len(codes) + classes)
    for _ in range(3):
        precisions = [precision(each, weights_of(flat)) for each in evidence]
        flat = minimize(loss, flat, (precisions,), jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
    return weights_of(flat)
