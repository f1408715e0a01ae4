"""What items' votes say: their majority, and Krippendorff's alpha. docs/methods.md has the formulas."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import Texts, item_key
from flead_common.scoring.sums import ratio
from flead_common.seeds import derive_seed

NO_VOTES = -1
_RESAMPLES = 2000
_UNANIMOUS, _SPLIT = 1.0, 0.5
"""The prior of `alpha_interval`, in items: unanimous ones, shared among the answers, and an evenly split one."""


def majority(
    counts: NDArray[np.int64], texts: Sequence[Texts], labels: Sequence[str], seed: int = 0
) -> NDArray[np.int64]:
    """Each item's column of `counts` with the most votes, or NO_VOTES. A hash of `seed` and its text breaks a tie."""
    leading = (counts == counts.max(axis=1, keepdims=True)) & (counts > 0)
    chosen = np.where(leading.any(axis=1), leading.argmax(axis=1), NO_VOTES)
    for item in np.flatnonzero(leading.sum(axis=1) > 1).tolist():
        key = item_key(texts[item]).hex()
        draws = {at: derive_seed("tie", seed, key, labels[at]) for at in np.flatnonzero(leading[item]).tolist()}
        chosen[item] = min(draws, key=draws.__getitem__)
    return chosen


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


def weighted_alphas(counts: NDArray[np.int64], weights: NDArray[np.float64], *, ordinal: bool) -> NDArray[np.float64]:
    """Alpha for each row of `weights`, which says how much each item of `counts` weighs. NaN where it has none."""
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
    """A 95% interval for alpha, by a Bayesian bootstrap over items. None if there is no alpha.

    A few dozen items often lack one on which all chose a rare label, and no resample of them could have one. A small
    prior stands for such items.

    Args:
        counts: Votes by item, question and answer. Several questions give the interval of their mean alpha.
        ordinal: Whether the answers are a scale.
        seed: Draws the resamples.
    """
    items, _, answers = counts.shape
    observed = np.array(
        [weighted_alphas(each, np.ones((1, items)), ordinal=ordinal)[0] for each in counts.swapaxes(0, 1)]
    )
    if not (has_alpha := np.isfinite(observed)).any():
        return None
    rows, repeats = np.unique(counts[:, has_alpha], axis=0, return_counts=True)
    voters = counts.sum(axis=2).max()
    split = np.bincount(np.arange(voters) % answers, minlength=answers)
    imagined = np.vstack([np.eye(answers, dtype=np.int64) * voters, split])
    shares = np.random.default_rng(seed).dirichlet([*repeats, *[_UNANIMOUS / answers] * answers, _SPLIT], _RESAMPLES)
    alphas = [
        weighted_alphas(np.vstack([each, imagined]), shares * items, ordinal=ordinal) for each in rows.swapaxes(0, 1)
    ]
    (low, high), alpha = np.nanquantile(np.mean(alphas, axis=0), [0.025, 0.975]), observed[has_alpha].mean()
    return float(min(low, alpha)), float(max(high, alpha))
