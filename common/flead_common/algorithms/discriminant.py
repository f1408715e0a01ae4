"""From the annotators' sums to a calibrated classifier, with no look at any item.

Ridge regression gives each label a score, as it would on the pooled labels (Fed3R, Fanì et al. 2024). Linear
discriminant analysis of those scores turns them into probabilities (Hastie, Buja and Tibshirani 1995). Both allow for
how much better a fit looks on its own items than on new ones (Efron 2004), which takes the place of held-out items.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flead_common.algorithms.item_sums import ItemSums, Reals
from flead_common.scoring.calibration import LABELS_AN_ITEM
from flead_common.scoring.sums import Sums
from flead_common.study.label_noise import LabelNoise

_PENALTIES = np.logspace(-8, 4, 49)
"""Times the mean variance of a dimension."""
_HIGHEST_CORRELATION = 0.98
_TINY = 1e-12
_DRAWS = 2000


@dataclass(frozen=True)
class Discriminant:
    """With u = (x - mean) @ directions, the items of label k are taken to be normal around centres[:, k].

    The logits are log(frequencies) + limit * tanh(evidence / limit), where the evidence is each label's log-likelihood
    less the mean of all. Real items stray further than normal ones, and the limit keeps a stray from being too sure.
    """

    frequencies: Reals
    mean: Reals
    directions: Reals
    centres: Reals
    spreads: Reals
    """The variance around a centre, in each direction."""
    labels: int
    """About how many went into the sums."""

    @property
    def limit(self) -> float:
        return 3 + math.log(len(self.frequencies))

    def _evidence(self) -> tuple[Reals, Reals]:
        """Its slopes in u, and its value at 0."""
        slopes = self.centres / self.spreads[:, None]
        offsets = -(slopes * self.centres).sum(0) / 2
        return slopes - slopes.mean(1, keepdims=True), offsets - offsets.mean()

    def head(self) -> dict[str, Reals]:
        """The weights of a `LinearHead`, apart from its projection."""
        slopes, offsets = self._evidence()
        weight = self.directions @ slopes
        return {
            "head.evidence.weight": weight.T / self.limit,
            "head.evidence.bias": (offsets - self.mean @ weight) / self.limit,
            "head.output.weight": np.eye(len(offsets)) * self.limit,
            "head.output.bias": np.log(self.frequencies),
        }

    def expected_scores(self, noise: LabelNoise | None, preferences: Reals) -> Sums:
        """What new items would score if they were normal, on labels that go through `noise` as held-out ones do.

        The model's choice is the label whose probability times its entry in `preferences` is highest.
        """
        (slopes, offsets), classes = self._evidence(), len(self.frequencies)
        around = np.random.default_rng(0).normal(size=(_DRAWS, len(self.spreads))) * np.sqrt(self.spreads)
        channel = noise.channel if noise else np.eye(classes)
        loss, table = 0.0, np.zeros((classes, classes))
        for label, centre in enumerate(self.centres.T):
            odds = self.frequencies * np.exp(self.limit * np.tanh(((around + centre) @ slopes + offsets) / self.limit))
            given = self.frequencies[label] * channel[label]
            loss -= np.log(odds / odds.sum(1, keepdims=True) @ channel).mean(0) @ given
            table += np.outer(given, np.bincount((odds * preferences).argmax(1), minlength=classes) / _DRAWS)
        counts = np.rint(table * self.labels).astype(np.int64)
        by_class = (tuple(each.tolist()) for each in (counts.sum(1), counts.sum(0), counts.diagonal()))
        return Sums(int(counts.sum()), int(counts.trace()), float(loss * counts.sum()), (), *by_class)


class _Ridge(NamedTuple):
    """In the coordinates of the vectors' principal components."""

    weights: Reals
    covariance: Reals
    """Of the scores with the labels, as new items would give it."""
    risk: float


def _ridge(variances: Reals, cross: Reals, of_labels: Reals, penalty: float, items: float, noise: float) -> _Ridge:
    """`cross` is the covariance of the components with the labels' codes, and `of_labels` that of the codes."""
    weights, shrinkage = cross / (variances + penalty)[:, None], variances / (variances + penalty)
    residual = of_labels - weights.T @ (cross * (2 - shrinkage)[:, None])
    sizes, axes = np.linalg.eigh(residual)
    chance = (axes * sizes.clip(0)) @ axes.T / items + noise * np.eye(len(sizes))
    optimism = shrinkage.sum() * chance
    return _Ridge(weights, weights.T @ cross - optimism, float(np.trace(residual + 2 * optimism)))


def contrasts(classes: int) -> Reals:
    """Orthonormal codes that tell every label from every other."""
    return np.linalg.qr(np.tril(np.ones((classes, classes)))).Q[:, 1:]


def _covariance(frequencies: Reals, codes: Reals) -> Reals:
    centred = codes - frequencies @ codes
    return np.asarray(centred.T @ (centred * frequencies[:, None]))


def solve(
    sums: ItemSums, annotators: int = 1, noise: LabelNoise | None = None, codes: Reals | None = None
) -> Discriminant:
    """`sums` is the mean of so many annotators'. Whatever finite numbers it holds, the result is finite.

    `codes` has a row for each label, and orthonormal columns that add up to 0. Labels differ only as their rows do.
    """
    codes = contrasts(sums.cross.shape[1]) if codes is None else codes
    labels = annotators / float(sums.variances[0].clip(1e-8, 1))
    items, added = labels / min(annotators, LABELS_AN_ITEM), max(float(sums.variances[1]), 0) / annotators
    mean, given = sums.gram[0, 1:], _shares(sums.cross[0], labels, added)
    variances, components = np.linalg.eigh(sums.gram[1:, 1:] - np.outer(mean, mean))
    # Below this, the sums hold only the rounding of float32.
    is_real = variances > max(1e-6 * np.abs(sums.gram[1:, 1:]).max(), _TINY)
    variances, components = variances[is_real], components[:, is_real]
    cross = components.T @ (sums.cross[1:] - np.outer(mean, sums.cross[0])) @ codes
    of_labels, penalties = _covariance(given, codes), _PENALTIES * variances.sum() / len(mean)
    ridge = min(
        (_ridge(variances, cross, of_labels, each, items, added) for each in penalties), key=lambda fit: fit.risk
    )

    sizes, axes = np.linalg.eigh(ridge.weights.T @ (ridge.weights * variances[:, None]))
    is_real = sizes > max(1e-9 * sizes.max(), _TINY**2)
    whiten = axes[:, is_real] / np.sqrt(sizes[is_real])
    signal = noise.keep - noise.swap if noise else 1.0
    frequencies = _shares(noise.before(given), labels, noise.swap / labels / signal**2) if noise else given
    sizes, axes = np.linalg.eigh(_covariance(frequencies, codes))
    standard = axes / np.sqrt(sizes.clip(_TINY))
    left, _, right = np.linalg.svd(whiten.T @ ridge.weights.T @ cross @ standard, full_matrices=False)
    correlations = np.diag(left.T @ whiten.T @ ridge.covariance @ standard @ right.T) / signal
    correlations = correlations.clip(0, _HIGHEST_CORRELATION)
    directions = components @ ridge.weights @ whiten @ left
    centres = correlations[:, None] * right @ ((codes - frequencies @ codes) @ standard).T
    return Discriminant(frequencies, mean, directions, centres, 1 - correlations**2, round(labels))


def _shares(measured: Reals, labels: float, variance: float) -> Reals:
    """A label that nobody gave counts as half of one. One that noise has hidden counts as about the noise's size."""
    shares: Reals = ((measured + np.sqrt(measured**2 + 4 * variance)) / 2).clip(0.5 / labels)
    return shares / float(shares.sum())
