"""The linear model that best explains noised sums.

With p = softmax(XW), a sum ZᵀY is about normal around Zᵀ(votes * p). Its covariance is that of the votes' own chance,
plus the key holders' noise. The fit is the most probable W under a normal prior, given all sums at once.

The prior's width is fitted too (empirical Bayes), since no one width suits all tasks. Batches have different queries,
so under too wide a prior the weak features explain the chance differences between batches, and a further batch harms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from flead_common.one_visit.likelihoods import Evidence, Reals, Sigmoids, Softmax, likelihood_of
from flead_common.study.label_noise import LabelNoise, noise_of
from flead_common.study.labels import positions
from flead_common.study.settings import Settings

SPREAD = 2.5
"""A first guess at the standard deviation of the weights, for features whose rows have a length of about 1."""
_SPREAD_WORTH = 2
"""`SPREAD` counts for as much as this many known weights, so that a small study stays near it."""
_CONVERGED = {"ftol": 1e-11}
"""Where L-BFGS stops short, its result depends on rounding, and so on the number of BLAS threads."""
_BIAS_PENALTY = 0.05
_SHARED_VIEW = 0.5
"""The correlation between two votes on one item, beyond what the model explains."""
_STEP_SPREADS = (1.0, 0.35, 0.12)
"""On a scale: the prior's widths for the weights of the rating's mean, spread and skew, relative to the fitted one."""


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
    """Iteratively reweighted fit: the sums' covariances and the prior's spread follow from the last pass's weights."""
    size, classes = evidence[0].features.shape[1], codes.shape[1]
    floor, signal = (swaps.swap, swaps.keep - swaps.swap) if swaps else (0.0, 1.0)

    def weights_of(flat: Reals) -> Reals:
        return np.vstack([flat[:-classes].reshape(size, len(codes)) @ codes, flat[-classes:]])

    def predicted(each: Evidence, weights: Reals) -> Reals:
        return np.asarray(softmax(each.features @ weights[:-1] + weights[-1], axis=1))

    def precision(each: Evidence, weights: Reals) -> Reals:
        impurity = (1 - np.square(floor + signal * predicted(each, weights)).sum(axis=1)).clip(0.1) / (classes - 1)
        chance = impurity * each.votes * (1 + (each.voters - 1).clip(0) * _SHARED_VIEW)
        covariance = each.queries.T @ (each.queries * chance[:, None]) + each.noise
        return np.linalg.inv(covariance + 1e-3 * np.eye(len(covariance)))

    def information(each: Evidence, weights: Reals) -> Reals:
        """The Fisher information that a sum has about one label's weights and bias."""
        slopes = signal * each.votes * Softmax().information(predicted(each, weights))
        jacobian = (each.queries.T * slopes) @ np.column_stack([each.features, np.ones(len(slopes))])
        return np.asarray(jacobian.T @ precision(each, weights) @ jacobian)

    def loss(scaled: Reals, steps: Reals, precisions: Sequence[Reals], penalties: Reals) -> tuple[float, Reals]:
        flat = scaled * steps
        weights, prior = weights_of(flat), penalties * flat
        value, slope = flat @ prior / 2, np.zeros_like(weights)
        for each, inverse in zip(evidence, precisions, strict=True):
            p = predicted(each, weights)
            gap = each.queries.T @ ((floor + signal * p) * each.votes[:, None]) - each.total
            back = each.queries @ (inverse @ gap) * (signal * each.votes[:, None])
            by_logit = Softmax().shift(p, back)
            value += (gap * (inverse @ gap)).sum() / 2
            slope += np.vstack([each.features.T @ by_logit, by_logit.sum(axis=0)])
        return float(value), steps * (prior + np.concatenate([(slope[:-1] @ codes.T).ravel(), slope[-1]]))

    flat, variance, repeats = np.zeros(size * len(codes) + classes), SPREAD**2, [len(codes)] * size + [classes]
    for number in range(3):
        precisions = [precision(each, weights_of(flat)) for each in evidence]
        known = np.sum([information(each, weights_of(flat)) for each in evidence], axis=0)
        if number:
            variance = _prior_variance(flat[:-classes], known[:-1, :-1] * variance, codes)
        penalties = np.repeat([1 / variance] * size + [_BIAS_PENALTY], repeats)
        # L-BFGS needs far fewer iterations when each weight is in units of its own uncertainty.
        steps = (penalties + np.repeat(known.diagonal(), repeats)) ** -0.5
        given = (steps, precisions, penalties)
        flat = steps * minimize(loss, flat / steps, given, jac=True, method="L-BFGS-B", options=_CONVERGED).x
    return weights_of(flat)


def _prior_variance(weights: Reals, information: Reals, codes: Reals) -> float:
    """One step towards the prior's variance that makes the sums most probable (MacKay's evidence approximation).

    It is the sum of the squared `weights` over the number of them that the sums determine. `information` is the sums'
    about a column, in units of the present prior's precision.
    """
    contrasts = np.linalg.svd(codes - codes.mean(axis=1, keepdims=True), compute_uv=False)
    ratios = np.outer(np.linalg.eigvalsh(information), contrasts**2)
    return float((weights @ weights + _SPREAD_WORTH * SPREAD**2) / ((ratios / (1 + ratios)).sum() + _SPREAD_WORTH))
