"""The linear model that best explains noised sums.

With p = softmax(XW), a sum ZᵀY is about normal around Zᵀ(votes * p). Its covariance is that of the votes' own chance,
plus the key holders' noise. The fit is the most probable W under a normal prior, given all sums at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from flead_common.one_visit.likelihoods import Evidence, Reals, Sigmoids, Softmax, likelihood_of
from flead_common.study.label_noise import LabelNoise, noise_of
from flead_common.study.scale import positions
from flead_common.study.settings import Settings

SPREAD = 2.5
"""The standard deviation of the prior on each weight, for features whose rows have a length of about 1."""
_BIAS_PENALTY = 0.05
_SHARED_VIEW = 0.5
"""The correlation between two votes on one item, beyond what the model explains."""
_STEP_SPREADS = (1.0, 0.35, 0.12)
"""On a scale: the prior's widths for the weights of the rating's mean, spread and skew, relative to `SPREAD`."""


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

    @property
    def likelihood(self) -> Softmax | Sigmoids:
        return likelihood_of(self.task)

    def probabilities(self, logits: Reals) -> Reals:
        return self.likelihood.probabilities(logits)

    def fit(self, evidence: Sequence[Evidence]) -> Reals:
        """The most probable W given `evidence`: a row for each feature and the bias, and a column for each label."""
        return self.likelihood.fit(partial(_fit_softmax, swaps=self.swaps), evidence, self._codes())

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
        shift = partial(self.likelihood.shift, p)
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
