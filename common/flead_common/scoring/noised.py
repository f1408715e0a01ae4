"""Held-out scores in a secure sum: the clip on each item's loss, the key holders' noise, and the estimate from both.

An exact total of losses is a linear equation in the votes, with coefficients that the server can compute, and a few
such equations settle every vote. The noise defeats that solve. It is too small for a useful (epsilon, delta) bound:
docs/benchmarks.md has the figures.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from flead_common.scoring.calibration import USUAL_TEMPERATURE
from flead_common.scoring.sums import TEMPERATURES, Sums
from flead_common.study.tasks import MULTI_LABEL

SIGMA = 3.0
"""The standard deviation of one key holder's noise, on counts and on total losses alike."""
CLIP_ABOVE_UNIFORM = 6.0
"""An item's loss counts up to this much more than that of a uniform guess."""
_USUAL_CURVE = np.array([0.0, 0.15, -0.04])
_SPREAD_OF_CURVES = np.array([0.15, 0.15, 0.05])
"""A normal prior on an item's mean loss, as a cubic in the logarithm of the temperature: all terms but the constant."""

_Floats = NDArray[np.float64]


class ScoredStudy(Protocol):
    """What scoring reads from a study's `Settings` or a kit's `Terms`."""

    @property
    def task(self) -> str: ...
    @property
    def labels(self) -> Sequence[str]: ...
    @property
    def counted_classes(self) -> int: ...


def loss_bounds(study: ScoredStudy) -> tuple[float, ...]:
    """The most that one item adds to the loss, and to each tempered loss: log(choices) + clip / temperature.

    One bound for all temperatures would make a confident error cost the same at each, and so favour the lowest. A
    set's loss is a mean over choices of yes or no.
    """
    uniform = math.log(2 if study.task == MULTI_LABEL else len(study.labels))
    return tuple(uniform + CLIP_ABOVE_UNIFORM / temperature for temperature in (1.0, *TEMPERATURES))


def score_noise(study: ScoredStudy) -> list[tuple[int, float]]:
    """The noise that each key holder adds to `Sums.to_vector`, as runs of (how many values, standard deviation).

    The count of labels stays exact, since rounds are compared by it.
    """
    return [(1, 0.0), (Sums.vector_length(study.counted_classes) - 1, SIGMA)]


def estimate_sums(total: _Floats, study: ScoredStudy) -> Sums:
    """Denoise `total`, a noised sum of `Sums.to_vector`, into consistent sums. Empty if it counts no labels."""
    head, by_class = np.split(total, [Sums.vector_length(0)])
    if (labels := round(float(head[0]))) <= 0:
        return Sums()
    loss, *tempered = _smoothed(head[2:], labels).clip(0, labels * np.array(loss_bounds(study))).tolist()
    correct = round(float(head[1].clip(0, labels)))
    if not study.counted_classes:
        return Sums(labels, correct, loss, tuple(tempered))
    given, chosen, right = np.split(by_class, 3)
    are_sets = study.task == MULTI_LABEL
    given, chosen = (
        each.round().clip(0, labels) if are_sets else _nearest_counts(each, labels, 0, labels)
        for each in (given, chosen)
    )
    fewest, most = np.maximum(given + chosen - labels, 0), np.minimum(given, chosen)
    if are_sets:
        right = right.round().clip(fewest, most)
    else:
        # Both `correct` and the total of `right` measure the matches, the latter with a variance for each class.
        matches = (len(right) * head[1] + right.sum()) / (len(right) + 1)
        correct = round(float(matches.clip(fewest.sum(), most.sum())))
        right = _nearest_counts(right, correct, fewest, most)
    return Sums(labels, correct, loss, tuple(tempered), *(tuple(map(int, each)) for each in (given, chosen, right)))


def _smoothed(losses: _Floats, labels: int) -> _Floats:
    """The posterior mean of the totals at each temperature, under two holders' noise.

    Among a few dozen labels the noise would decide the shape of their curve, and so the temperature. With many labels
    the totals hardly move. Their mean never does.
    """
    terms = labels * np.log(np.array([1.0, *TEMPERATURES]) / USUAL_TEMPERATURE)[:, None] ** np.arange(1, 4)
    terms -= terms.mean(axis=0)
    precision = terms.T @ terms + np.diag(2 * (SIGMA / _SPREAD_OF_CURVES) ** 2)
    curve = _USUAL_CURVE + np.linalg.solve(precision, terms.T @ (losses - terms @ _USUAL_CURVE))
    return np.asarray(losses.mean() + terms @ curve)


def _nearest_counts(values: _Floats, total: int, fewest: _Floats | int, most: _Floats | int) -> _Floats:
    """Whole numbers within bounds that add up to `total`: shift all values alike, then round by largest remainder."""
    shifts = np.sort(np.concatenate([fewest - values, most - values]))
    totals = (values + shifts[:, None]).clip(fewest, most).sum(axis=1)
    counts, remainders = np.divmod((values + np.interp(total, totals, shifts)).clip(fewest, most), 1)
    counts[np.argsort(-remainders, kind="stable")[: total - int(counts.sum())]] += 1
    return counts
