"""Krippendorff's alpha, from how many votes each item got for each label. docs/methods.md has its source."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray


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
