"""Gaussian-process preference learning, the baseline for Humour in SemEval-2021 Task 12.

The model is Chu and Ghahramani's: a score f ~ GP(0, k), and P(a is preferred to b) = Phi((f(a) - f(b)) / sqrt(2)).
As in Simpson and Gurevych, k is a Matern 3/2 kernel and a few hundred inducing points stand for the items. Where they
use stochastic variational inference, this takes Laplace's approximation, which needs no step size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse, special

from flead_common.items.annotations import Texts
from flead_lab.evaluation.results import Floats, Ints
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


@dataclass(frozen=True)
class _Basis:
    """Coordinates in which the process is linear: f(x) = of(x) . w, with w ~ N(0, amplitude**2 I)."""

    centre: Floats
    spread: Floats
    inducing: Floats
    length: float
    root: Floats

    def scaled(self, features: ArrayLike) -> Floats:
        return (np.asarray(features, np.float64) - self.centre) / self.spread

    def of(self, features: ArrayLike) -> Floats:
        kernel = _matern(_distances(self.inducing, self.scaled(features)), self.length)
        return np.asarray(linalg.solve_triangular(self.root, kernel, lower=True).T)


@dataclass(frozen=True)
class Gppl:
    """A fitted posterior over the items' scores."""

    basis: _Basis
    amplitude: float
    weights: Floats
    precision_root: Floats
    evidence: float

    def scores(self, features: ArrayLike) -> Floats:
        """The posterior mean of each row's score."""
        return self.basis.of(features) @ self.weights

    def probabilities(self, first: ArrayLike, second: ArrayLike) -> Floats:
        """For each pair of rows, P(the first is preferred). It is nearer one half where the scores are unsure."""
        gaps = self.basis.of(first) - self.basis.of(second)
        variance = (linalg.solve_triangular(self.precision_root, gaps.T, lower=True) ** 2).sum(0)
        apart = np.linalg.norm(self.basis.scaled(first) - self.basis.scaled(second), axis=1)
        unexplained = np.maximum(2 - 2 * _matern(apart, self.basis.length) - (gaps**2).sum(1), 0)
        return np.asarray(special.ndtr(gaps @ self.weights / np.sqrt(2 + variance + self.amplitude**2 * unexplained)))


def _laplace(basis: _Basis, rows: Floats, signs: sparse.csr_array, amplitude: float, weights: Floats) -> Gppl:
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
    return Gppl(basis, amplitude, weights, root, float(evidence))


def fit_gppl(features: ArrayLike, pairs: ArrayLike, *, inducing: int = 500, seed: int = 0) -> Gppl:
    """Fit the process. The kernel's length and amplitude maximise the approximate marginal likelihood on a grid.

    Args:
        features: A row for each item.
        pairs: A row for each judgement: the winner's index in `features`, then the loser's.
        inducing: The most inducing points.
        seed: Chooses those points.
    """
    items, judgements = np.asarray(features, np.float64), np.asarray(pairs, np.intp).reshape(-1, 2)
    centre, spread = items.mean(0), np.where(items.std(0) > 0, items.std(0), 1)
    points = (np.random.default_rng(seed).permutation(items)[:inducing] - centre) / spread
    distances = _distances(points, points)
    median = float(np.median(distances)) or 1.0
    entries = np.tile([1, -1], len(judgements)) / np.sqrt(2)
    places = (np.repeat(np.arange(len(judgements)), 2), judgements.ravel())
    signs = sparse.csr_array((entries, places), shape=(len(judgements), len(items)))
    fits = []
    for length in _LENGTHS:
        root = linalg.cholesky(_matern(distances, length * median) + _JITTER * np.eye(len(points)), lower=True)
        basis = _Basis(centre, spread, points, length * median, root)
        rows, weights = basis.of(items), np.zeros(len(points))
        for amplitude in _AMPLITUDES:
            fits.append(_laplace(basis, rows, signs, amplitude, weights))
            weights = fits[-1].weights
    return max(fits, key=lambda fit: fit.evidence)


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
    features, pairs = table(corpus.texts)
    judged = pairs[corpus.votes[:, 0]]
    fitted = fit_gppl(features, np.where(corpus.votes[:, 2:] == 0, judged, judged[:, ::-1]), seed=trial.settings.seed)
    features, pairs = table(trial.test)
    first = fitted.probabilities(features[pairs[:, 0]], features[pairs[:, 1]])
    return Fitted(np.stack([first, 1 - first], axis=1))
