"""Which round's model is the best one. An export, `flead status`, pruning and the lab's methods all go by this."""

import math
from collections.abc import Container, Mapping
from typing import NamedTuple

from flead_common.scoring.calibration import LABELS_AN_ITEM, calibration
from flead_common.scoring.sums import FEWEST_LABELS_TO_JUDGE, Sums

_SPREAD_OF_A_CHANGE = 0.25
"""About how much the change in an item's loss from round to round varies between items. Sums cannot show it."""


class BestRound(NamedTuple):
    round: int
    reason: str


def best_round(
    scores: Mapping[int, Sums], last: int, stored: Container[int] | None = None, *, are_comparable: bool = True
) -> BestRound:
    """`scores` are by round, and `last` is the last completed one. Round 0 is never the best, since nobody shaped it.

    `stored` are the rounds whose models are still there. Scores compare only if they are all on the same labels.
    """
    scores = {number: sums for number, sums in scores.items() if number > 0}
    if not scores or scores[max(scores)].labels < FEWEST_LABELS_TO_JUDGE:
        return BestRound(last, "the last; too few held-out labels have been scored to judge by")
    if not are_comparable:
        return BestRound(last, "the last; the held-out labels changed between rounds, so their scores do not compare")
    best = best_scored(scores, scores if stored is None else stored)
    if best is None or best == max(scores) < last:
        return BestRound(last, "the last; it has no score, and the round before was as good as any")
    near = "the latest within noise of " * _are_tempered(scores)
    return BestRound(best, f"{near}the lowest held-out cross-entropy")


def best_scored(scores: Mapping[int, Sums], among: Container[int]) -> int | None:
    """The latest whose calibrated loss is within a standard error of the lowest, or else the lowest `among` them.

    On a few dozen items the lowest is often an early round's by chance, before the rare labels have been learnt.
    """
    candidates = [number for number in scores if number in among]
    if not (candidates and _are_tempered(scores)):
        return min(candidates, key=lambda number: scores[number].cross_entropy, default=None)
    losses = {number: calibration(sums).cross_entropy for number, sums in scores.items()}
    lowest = min(losses, key=losses.__getitem__)
    margin = _SPREAD_OF_A_CHANGE / math.sqrt(scores[lowest].labels / LABELS_AN_ITEM)
    good = [number for number in candidates if losses[number] <= losses[lowest] + margin]
    return max(good, default=min(candidates, key=losses.__getitem__))


def _are_tempered(scores: Mapping[int, Sums]) -> bool:
    return all(sums.tempered for sums in scores.values())
