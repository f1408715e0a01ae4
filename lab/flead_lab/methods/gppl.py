"""Gaussian-process preference learning, the baseline for Humour in SemEval-2021 Task 12.

The model is Chu and Ghahramani's: a score f ~ GP(0, k), and P(a is preferred to b) = Phi((f(a) - f(b)) / sqrt(2)).
As in Simpson and Gurevych, k is a Matern 3/2 kernel and a few hundred inducing points stand for the items. Where they
use stochastic variational inference, this takes Laplace's approximation, which needs no step size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from flead_common.items.annotations import Texts
from flead_lab.evaluation.label_types import Floats, Ints
from flead_lab.methods.pooled_training import Model
from flead_lab.methods.trial import Fitted, Trial

_LENGTHS = (0.5, 1.0, 2.0)
"""As multiples of the median distance between items."""
_AMPLITUDES = (0.25, 0.5, 1.0, 2.0, 4.0)
_JITTER = 1e-6
_NEWTON_STEPS = 30


def _distances(rows: Floats, others: Floats) -> Floats:
    squares = (rows**2).sum(1)[:, None] + (others**2).sum(1) - 2 * rows @ others.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _matern(distances: Floats, length: float) -> Floats:
    scaled = np.sqrt(3) * distances / length
    return np.asarray((1 + scaled) * np.exp(-scaled))


def _coordinates(items: Floats, points: Floats, length: float) -> Floats:
    """Coordinates of `items` in which the process on the inducing `points` is linear: f(x) = x . w, with w Gaussian."""
    root = linalg.cholesky(_matern(_distances(points, points), length) + _JITTER * np.eye(len(points)), lower=True)
    return np.asarray(linalg.solve_triangular(root, _matern(_distances(points, items), length), lower=True).T)


class _Posterior(NamedTuple):
    """Of the weights w, whose prior is N(0, amplitude**2 I)."""

    evidence: float
    mean: Floats
    precision_root: Floats


def _laplace(rows: Floats, signs: sparse.csr_array, amplitude: float, weights: Floats) -> _Posterior:
    """Newton's method from `weights`. `signs` takes the items' scores to each judgement's (winner - loser) / sqrt 2."""
    prior = amplitude**-2
    for _ in range(_NEWTON_STEPS):
        margins = signs @ (rows @ weights)
        log_likelihoods = special.log_ndtr(margins)
        slopes = np.exp(-(margins**2) / 2 - log_likelihoods) / np.sqrt(2 * np.pi)
        curvature = signs.T @ sparse.diags_array(slopes * (slopes + margins)) @ signs
        root = linalg.cholesky(rows.T @ (curvature @ rows) + prior * np.eye(len(weights)), lower=True)
        gradient = rows.T @ (signs.T @ slopes) - prior * weights
        step = linalg.cho_solve((root, True), gradient)
        if step @ gradient < 1e-3:
            break
        weights = weights + step
    evidence = log_likelihoods.sum() - prior * weights @ weights / 2 - np.log(amplitude * np.diag(root)).sum()
    return _Posterior(float(evidence), weights, root)


def preference_chances(
    features: Floats, judgements: Ints, pairs: Floats, *, inducing: int = 500, seed: int = 0
) -> Floats:
    """Fit the process, and return for each of `pairs` the probability that its first item is preferred.

    The kernel's length and amplitude maximise the approximate marginal likelihood on a grid. A probability is nearer
    one half where the scores are unsure.

    Args:
        features: A row for each judged item.
        judgements: A row for each: the winner's index in `features`, then the loser's.
        pairs: The features of the pairs to predict, by pair, item and feature.
        inducing: The most inducing points.
        seed: Chooses those points.
    """
    centre, spread = features.mean(0), np.where(features.std(0) > 0, features.std(0), 1)
    items, first, second = ((each - centre) / spread for each in (features, pairs[:, 0], pairs[:, 1]))
    points = np.random.default_rng(seed).permutation(items)[:inducing]
    entries = np.tile([1, -1], len(judgements)) / np.sqrt(2)
    places = (np.repeat(np.arange(len(judgements)), 2), judgements.ravel())
    signs = sparse.csr_array((entries, places), shape=(len(judgements), len(items)))
    fits = {}
    for length in np.multiply(_LENGTHS, np.median(_distances(points, points)) or 1.0):
        rows, weights = _coordinates(items, points, length), np.zeros(len(points))
        for amplitude in _AMPLITUDES:
            fits[length, amplitude] = _laplace(rows, signs, amplitude, weights)
            weights = fits[length, amplitude].mean
    (length, amplitude), best = max(fits.items(), key=lambda fit: fit[1].evidence)
    gaps = _coordinates(first, points, length) - _coordinates(second, points, length)
    variance = (linalg.solve_triangular(best.precision_root, gaps.T, lower=True) ** 2).sum(0)
    unexplained = np.maximum(2 - 2 * _matern(np.linalg.norm(first - second, axis=1), length) - (gaps**2).sum(1), 0)
    return np.asarray(special.ndtr(gaps @ best.mean / np.sqrt(2 + variance + amplitude**2 * unexplained)))


_BATCH_SIZE = 16


def _features(model: Model, texts: Sequence[str]) -> Floats:
    network = model.network
    inputs = [network.encode((text,)) for text in texts]
    rows = [
        network.head_input(inputs[start : start + _BATCH_SIZE]).cpu() for start in range(0, len(inputs), _BATCH_SIZE)
    ]
    return np.concatenate(rows, dtype=np.float64)


def gppl(trial: Trial) -> Fitted:
    """Gaussian-process preference learning (Simpson and Gurevych 2020), the base model of Uma et al. 2021 for humour.

    A text's score has a Gaussian-process prior over its features.
    """
    model, corpus = Model(trial), trial.training

    def table(pairs: Sequence[Texts]) -> tuple[Floats, Ints]:
        """The texts' features, and each pair as two of their rows."""
        rows = {text: row for row, text in enumerate(sorted({text for pair in pairs for text in pair}))}
        return _features(model, list(rows)), np.array([[rows[text] for text in pair] for pair in pairs])

    model.restart(corpus.texts)
    (features, pairs), (test_features, test_pairs) = table(corpus.texts), table(trial.test)
    judged = pairs[corpus.votes[:, 0]]
    winners_first = np.where(corpus.votes[:, 2:] == 0, judged, judged[:, ::-1])
    first = preference_chances(features, winners_first, test_features[test_pairs], seed=trial.settings.seed)
    return Fitted(np.stack([first, 1 - first], axis=1))
