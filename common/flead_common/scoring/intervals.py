"""95% intervals for scores of which only summed counts are known."""

import math
from dataclasses import dataclass
from statistics import NormalDist, fmean

from flead_common.scoring.sums import Sums

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Score:
    value: float
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        limits = f" (95% interval {self.interval[0]:.3f} to {self.interval[1]:.3f})" if self.interval else ""
        return f"{self.value:.3f}{limits}"


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval for a `share` of so many independent `trials`."""
    prior = _Z**2 / trials
    middle, half = share + prior / 2, math.sqrt(prior * share * (1 - share) + prior**2 / 4)
    return max(0.0, (middle - half) / (1 + prior)), min(1.0, (middle + half) / (1 + prior))


def macro_f1_interval(sums: Sums, labels_an_item: int) -> tuple[float, float]:
    """The mean of the classes' limits, which errs on the wide side. The labels of one item count as one trial.

    A class's F1 is 2J / (1 + J), where J is the share of right answers among those in which it was given or chosen.
    """
    either = (
        (right, given + chosen - right)
        for given, chosen, right in zip(sums.given, sums.chosen, sums.right, strict=True)
    )
    limits = [wilson(right / count, count / labels_an_item) for right, count in either if count]
    low, high = (fmean(2 * share / (1 + share) for share in side) for side in zip(*limits, strict=True))
    return low, high
