"""Krippendorff's alpha, from how many votes each item got for each label. docs/methods.md has its source."""

import math
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flead_common.scoring.sums import ratio

_RESAMPLES = 2000
_Z = NormalDist().inv_cdf(0.975)


def krippendorff_alpha(
    counts: NDArray[np.integer],
    level: Literal["nominal", "ordinal", "interval"] = "nominal",
    scale: NDArray[np.float64] | None = None,
) -> float | None:
    """1 - observed / expected disagreement. None if none could be expected, as when all votes are for one label.

    Args:
        counts: Votes, with a row for each item and a column for each label.
        level: How the distance between two labels is measured.
        scale: Where the labels lie. By default, one step apart.
    """
    votes = np.asarray(counts[counts.sum(axis=1) > 1], np.float64)
    used = votes.sum(axis=0)
    places = np.arange(len(used), dtype=np.float64) if scale is None else scale.copy()
    if level == "ordinal":
        order = np.argsort(places)
        places[order] = used[order].cumsum() - used[order] / 2
    distance = 1 - np.eye(len(used)) if level == "nominal" else np.subtract.outer(places, places) ** 2
    coincidences = (votes / (votes.sum(axis=1, keepdims=True) - 1)).T @ votes
    return alpha_from_disagreement((coincidences * distance).sum(), used, distance)


def alpha_from_disagreement(
    observed: float, totals: NDArray[np.float64], distance: NDArray[np.float64]
) -> float | None:
    """Alpha from the `observed` disagreement, each answer's `totals` of votes, and the `distance` between answers."""
    expected = totals @ distance @ totals
    return float(1 - (totals.sum() - 1) * observed / expected) if expected else None


def weighted_alphas(counts: NDArray[np.int64], weights: NDArray[np.int64], *, ordinal: bool) -> NDArray[np.float64]:
    """Alpha for each row of `weights`, which says how often each item of `counts` is taken. NaN where it has none."""
    votes = counts * (counts.sum(axis=1, keepdims=True) > 1.0).astype(np.float64)
    voters, used = votes.sum(axis=1), weights @ votes
    total = used.sum(axis=1)
    # The distances between all pairs of votes, added up within each item and over all items.
    if ordinal:
        places = used.cumsum(axis=1) - used / 2
        within = voters * (places**2 @ votes.T) - (places @ votes.T) ** 2
        overall = total * (used * places**2).sum(axis=1) - (used * places).sum(axis=1) ** 2
    else:
        within, overall = voters**2 - (votes**2).sum(axis=1), total**2 - (used**2).sum(axis=1)
    observed = (weights * within / np.maximum(voters - 1, 1)).sum(axis=1)
    return 1 - ratio((total - 1) * observed, overall)


def alpha_interval(counts: NDArray[np.int64], *, ordinal: bool = False, seed: int = 0) -> tuple[float, float] | None:
    """A 95% interval for alpha, by a bootstrap over items. None if the resamples do not vary, as when all agree.

    Plain percentiles are too narrow on a few dozen items, so they are moved out to where Student's t has its own.

    Args:
        counts: Votes by item, question and answer. Several questions give the interval of their mean alpha.
        ordinal: Whether the answers are a scale.
        seed: Draws the resamples.
    """
    if (items := len(counts)) < 2:
        return None
    rows, repeats = np.unique(counts, axis=0, return_counts=True)
    weights = np.random.default_rng(seed).multinomial(items, repeats / items, _RESAMPLES)
    alphas = np.array([weighted_alphas(each, weights, ordinal=ordinal) for each in rows.swapaxes(0, 1)])
    means = ratio(np.nansum(alphas, axis=0), np.isfinite(alphas).sum(axis=0))
    if not np.isfinite(means).any():
        return None
    student = _Z + (_Z**3 + _Z) / (4 * (items - 1))
    tail = NormalDist().cdf(-student * math.sqrt(items / (items - 1)))
    low, high = np.nanquantile(means, [tail, 1 - tail]).tolist()
    return None if math.isclose(low, high) else (low, high)
