"""What a checkpoint records about the study so far, and what follows from it: the best round, and what to keep."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flead_common.averaging.rounds import rounds_to_average
from flead_common.calibration import calibration, last_good_round
from flead_common.model_pin import ModelPin
from flead_common.schema import build
from flead_common.scores import FEWEST_LABELS_TO_JUDGE, Sums
from flead_common.seeds import digest

FEWEST_SCORERS = 2
"""The score of one annotator alone would be that annotator's own, which is never stored or shown."""


@dataclass(frozen=True)
class Point:
    """One round's model, scored on the held-out labels of all who answered."""

    round: int
    sums: Sums
    annotators: int
    scored: str
    """A hash of who scored and how many labels. Points compare fairly only if it is the same."""

    @classmethod
    def of(cls, number: int, sums: Mapping[str, Sums]) -> "Point | None":
        scorers = {name: own for name, own in sorted(sums.items()) if own.labels}
        if len(scorers) < FEWEST_SCORERS:
            return None
        scored = digest({name: own.labels for name, own in scorers.items()})[:12]
        return cls(number, sum(scorers.values(), Sums()), len(scorers), scored)


@dataclass(frozen=True)
class Record:
    """Stands alone, so that the study can resume or be exported from any checkpoint."""

    round: int
    time: float
    model: ModelPin
    frozen: Mapping[str, Any]
    training: Mapping[str, Any]
    """The other settings that made this round."""
    members: tuple[str, ...] = ()
    """Whose updates this round averaged."""
    seconds: float = 0.0
    """From the round's opening to its close."""
    first_rounds: Mapping[str, int] = field(default_factory=dict)
    curve: tuple[Point, ...] = ()
    finished: bool = False
    """The last exchange has been held on this round's model."""
    hashes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> "Record":
        curve = tuple(Point(**{**point, "sums": _sums(**point["sums"])}) for point in raw["curve"])
        return cls(**{**raw, "model": build(ModelPin, raw["model"]), "members": tuple(raw["members"]), "curve": curve})

    def curve_with(self, point: Point | None) -> tuple[Point, ...]:
        return (*(old for old in self.curve if old.round != point.round), point) if point else self.curve

    def best_round(self, stored: Collection[int]) -> tuple[int, str]:
        """Which of the `stored` rounds to export, and why."""
        points = [point for point in self.curve if point.round > 0]
        if not points or points[-1].sums.labels < FEWEST_LABELS_TO_JUDGE:
            return self.round, "the last; too few held-out labels have been scored to judge by"
        if len({point.scored for point in points}) > 1:
            return self.round, "the last; the held-out labels changed between rounds, so their scores do not compare"
        lowest = _best(points, stored)
        if lowest is None or (lowest == points[-1] and lowest.round < self.round):
            return self.round, "the last; it has no score, and the round before was as good as any"
        near = "the latest within noise of " * _are_tempered(points)
        return lowest.round, f"{near}the lowest held-out cross-entropy"

    def temperature(self, number: int) -> float:
        """What the logits of that round's model are best divided by. One with no score takes the last that has one."""
        scored = [point for point in self.curve if 0 < point.round <= number]
        return calibration(scored[-1].sums).temperature if scored else 1.0

    def rounds_to_keep(self, recent: int, averaged: int = 1) -> set[int]:
        before_joining = {first - 1 for first in self.first_rounds.values()}
        # A withdrawal goes back to before someone joined, and then needs the best round up to there.
        best = (
            _best([p for p in self.curve if 0 < p.round < end], range(end)) for end in {*before_joining, self.round + 1}
        )
        chosen = (self.round, *before_joining, *(point.round for point in best if point))
        exported = (number for each in chosen for number in rounds_to_average(each, averaged, range(each)))
        return {0, *exported, *range(self.round, self.round - recent, -1)}


def _sums(tempered: Sequence[float] = (), **others: Any) -> Sums:
    return Sums(**others, tempered=tuple(tempered))


def _are_tempered(points: list[Point]) -> bool:
    return all(point.sums.tempered for point in points)


def _best(points: list[Point], among: Collection[int]) -> Point | None:
    if points and _are_tempered(points):
        chosen = last_good_round({point.round: point.sums for point in points}, among)
        return next((point for point in points if point.round == chosen), None)
    return min((point for point in points if point.round in among), key=lambda p: p.sums.cross_entropy, default=None)
