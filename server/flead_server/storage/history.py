"""What a checkpoint records about the study so far, and what follows from it: the best round, and what to keep."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from flead_common.averaging.mean import rounds_to_average, with_averaged
from flead_common.scoring.calibration import calibration
from flead_common.scoring.quality import BestRound, Quality, best_round, best_scored
from flead_common.scoring.sums import Sums
from flead_common.seeds import digest
from flead_common.study.labels import positions
from flead_common.study.model_pin import ModelPin

FEWEST_SCORERS = 2
"""The score of one annotator alone would be that annotator's own, which is never stored or shown."""


@dataclass(frozen=True)
class CurvePoint:
    """One round's model, scored on the held-out labels of all who answered."""

    round: int
    sums: Sums
    annotators: int
    scored: str
    """A hash of who scored and how many labels. Points compare fairly only if it is the same."""
    is_estimate: bool = False
    """Whether the scores are a one-visit model's own estimate, and were not counted on held-out labels."""
    predates_noise: bool = False
    """Whether the scores come from a secure sum made before key holders added noise to scores."""

    @classmethod
    def of(cls, number: int, sums: Mapping[str, Sums]) -> "CurvePoint | None":
        scorers = {name: own for name, own in sorted(sums.items()) if own.labels}
        if len(scorers) < FEWEST_SCORERS:
            return None
        scored = digest({name: own.labels for name, own in scorers.items()})[:12]
        return cls(number, sum(scorers.values(), Sums()), len(scorers), scored)


class Export(NamedTuple):
    rounds: list[int]
    """The rounds whose models are averaged. The best one comes last."""
    reason: str


@dataclass(frozen=True)
class Record:
    """A checkpoint's metadata. It is self-contained, so that a study can resume or export from any checkpoint."""

    round: int
    time: float
    model: ModelPin
    frozen: Mapping[str, Any]
    """The settings that cannot change once training has begun, which `identity.FROZEN` names."""
    training: Mapping[str, Any]
    """The settings, other than the frozen ones, with which this round was trained."""
    members: tuple[str, ...] = ()
    """Whose updates this round averaged."""
    seconds: float = 0.0
    """From the round's opening to its close."""
    first_rounds: Mapping[str, int] = field(default_factory=dict)
    curve: tuple[CurvePoint, ...] = ()
    finished: bool = False
    """Whether the study ended here: the final evaluation is over or, in one visit, no upload is awaited."""
    hashes: Mapping[str, str] = field(default_factory=dict)
    earlier_sizes: Mapping[str, int] = field(default_factory=dict)
    """The previous record's `sizes`. Keys are strings, so that the checksum sorts them as JSON reads them back."""
    answers: Mapping[str, int] = field(default_factory=dict)
    """In a one-visit study, how many of each annotator's answers the model was fitted to."""
    sums: str = ""
    """In a one-visit study, the fingerprint of the opened sums that the model was fitted to."""

    @property
    def sizes(self) -> dict[str, int]:
        """How many annotators shaped each round so far, as far as the study's records go back."""
        return {**self.earlier_sizes, str(self.round): len(self.members)} if self.round else {}

    @property
    def one_visit(self) -> bool:
        return bool(self.frozen["tuning"] == "linear")

    @property
    def scores(self) -> dict[int, Sums]:
        return {point.round: point.sums.for_task(self.frozen["task"]) for point in self.curve}

    def curve_with(self, point: CurvePoint | None) -> tuple[CurvePoint, ...]:
        return (*(old for old in self.curve if old.round != point.round), point) if point else self.curve

    def best_round(self, stored: Collection[int]) -> BestRound:
        if self.one_visit:
            return BestRound(self.round, "fitted to all the sums")
        are_comparable = len({point.scored for point in self.curve if point.round > 0}) == 1
        return best_round(self.scores, self.round, stored, are_comparable=are_comparable)

    def export(
        self, stored: Collection[int], averaged: int, is_whole: Callable[[int], bool] = lambda _: True
    ) -> Export | None:
        """What 'flead export' writes. Only the rounds that it would use are checked with `is_whole`."""
        usable = set(stored) - {0}
        while usable:
            best, reason = self.best_round(usable)
            if best not in usable:
                best, reason = max(usable), "the last that is not damaged"
            rounds = rounds_to_average(best, averaged, usable)
            damaged = next((number for number in rounds if not is_whole(number)), None)
            if damaged is None:
                return Export(rounds, with_averaged(reason, rounds))
            usable.remove(damaged)
        return None

    def contributors(self, number: int | None = None) -> frozenset[str]:
        """The annotators whose labels are in a round's model, by default the best. In one visit: all of `members`."""
        if self.one_visit:
            return frozenset(self.members)
        number = self.best_round(range(1, self.round + 1)).round if number is None else number
        return frozenset(name for name, first in self.first_rounds.items() if first <= number)

    def quality(self, number: int, *, is_last: bool = True) -> Quality | None:
        """The quality of round `number` or, if it has no scores, of the last scored round before it.

        `is_last` is False while rounds are still to come, when a model that is still improving is no concern.
        """
        if not (points := [each for each in self.curve if each.round <= number]):
            return None
        *before, point = points
        # Further rounds cannot improve on one visit's fit.
        could_go_on = is_last and point == self.curve[-1] and not self.one_visit
        earlier = [each.sums for each in before if could_go_on and each.scored == point.scored]
        labels = self.frozen["labels"]
        scale = positions(labels) if self.training.get("ordered") else ()
        quality = Quality.of(point.round, self.scores[point.round], labels, earlier, scale=scale)
        has_holder_noise = self.frozen["privacy"] == "secure" and not (point.is_estimate or point.predates_noise)
        is_noised = self.frozen.get("label_epsilon") is not None
        return replace(quality, has_holder_noise=has_holder_noise, is_noised=is_noised, is_estimate=point.is_estimate)

    def temperature(self, number: int) -> float:
        """The calibration temperature for a round's logits. An unscored round takes that of the last scored one."""
        scored = [point for point in self.curve if 0 < point.round <= number]
        return calibration(scored[-1].sums).temperature if scored else 1.0

    def rounds_to_keep(self, recent: int, averaged: int = 1) -> set[int]:
        before_joining = {first - 1 for first in self.first_rounds.values()}
        # A withdrawal goes back to before someone joined, and then needs the best round up to there.
        best = (
            best_scored({number: sums for number, sums in self.scores.items() if 0 < number < end}, range(end))
            for end in {*before_joining, self.round + 1}
        )
        chosen = (self.round, *before_joining, *filter(None, best))
        exported = (number for each in chosen for number in rounds_to_average(each, averaged, range(each)))
        return {0, *exported, *range(self.round, self.round - recent, -1)}
