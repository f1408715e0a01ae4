"""Whether a model is any good, and which round's is the best, from summed counts alone."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from flead_common.scoring.calibration import LABELS_AN_ITEM, calibration
from flead_common.scoring.noised import SIGMA
from flead_common.scoring.sums import FEWEST_LABELS_TO_JUDGE, Sums

_SPREAD_OF_A_CHANGE = 0.25
"""About how much the change in an item's loss from round to round varies between items. Sums cannot show it."""
_TIE = 0.001
"""Cross-entropies so close are equal, to the digits that are shown."""
WIDEST_MARGIN = 0.03
"""The most cross-entropy that counts as noise. With few labels, a standard error can exceed all that training gains."""


class BestRound(NamedTuple):
    round: int
    reason: str


def best_round(
    scores: Mapping[int, Sums],
    last: int,
    stored: Container[int] | None = None,
    *,
    are_comparable: bool = True,
) -> BestRound:
    """Choose the round to export. Round 0 is untrained, and is never chosen.

    Args:
        scores: Held-out scores, by round.
        last: The last completed round.
        stored: The rounds whose checkpoints still exist. By default, all.
        are_comparable: Whether all rounds were scored on the same labels.
    """
    scores = {number: sums for number, sums in scores.items() if number > 0}
    stored = scores if stored is None else stored
    if not scores or scores[max(scores)].labels < FEWEST_LABELS_TO_JUDGE:
        doubt = "too few held-out labels have been scored to judge by"
    elif not are_comparable:
        doubt = "the held-out labels changed between rounds, so their scores do not compare"
    else:
        best = best_scored(scores, stored)
        if best is None or best == max(scores) < last:
            return BestRound(last, "the last; it has no score, and the round before was as good as any")
        is_lowest = not _are_tempered(scores) or best == min(
            scores, key=lambda at: calibration(scores[at]).cross_entropy
        )
        return BestRound(best, f"{'the latest within noise of ' * (not is_lowest)}the lowest held-out cross-entropy")
    # Each round can still be set beside guessing, on its own labels.
    useful = [number for number, sums in scores.items() if number in stored and not _is_guess(sums)]
    if useful and _is_guess(scores[max(scores)]):
        return BestRound(max(useful), f"the latest that is better than guessing; {doubt}")
    return BestRound(last, f"the last; {doubt}")


def best_scored(scores: Mapping[int, Sums], among: Container[int]) -> int | None:
    """The latest round `among` these that beats guessing, and whose calibrated loss is within noise of the lowest.

    If there is none, it is the latest with the lowest loss. On a few dozen items an early round often has the lowest
    by chance, before the rare labels have been learnt.
    """
    candidates = [number for number in scores if number in among]
    if not (candidates and _are_tempered(scores)):
        return min(candidates, key=lambda number: scores[number].cross_entropy, default=None)
    losses = {number: calibration(sums).cross_entropy for number, sums in scores.items()}
    lowest = min(losses, key=losses.__getitem__)
    margin = min(WIDEST_MARGIN, _SPREAD_OF_A_CHANGE / math.sqrt(scores[lowest].labels / LABELS_AN_ITEM))
    near = (number for number in candidates if losses[number] <= losses[lowest] + margin)
    good = [number for number in near if not _is_guess(scores[number])]
    least = min(losses[number] for number in candidates)
    return max(good or (number for number in candidates if losses[number] <= least + _TIE))


def _is_guess(sums: Sums) -> bool:
    """Whether the model is known to be no better than always guessing the label frequencies."""
    baseline = sums.baseline_cross_entropy
    return baseline is not None and sums.cross_entropy >= (1 - LEAST_GAIN) * baseline


def _are_tempered(scores: Mapping[int, Sums]) -> bool:
    return all(sums.tempered for sums in scores.values())


LEAST_GAIN = 0.01
"""A model must have a cross-entropy this share below the baseline's, to count as better."""
FAST_GAIN = 0.05
"""A round that takes this share off the lowest cross-entropy so far shows that more rounds would help."""


class Concern(StrEnum):
    """A reason to warn about a model."""

    NO_BETTER_THAN_GUESSING = "no_better_than_guessing"
    STILL_IMPROVING = "still_improving"


def mean_rating(counts: Sequence[int], positions: Sequence[float]) -> float | None:
    """The mean of ratings that lie at `positions` with these `counts`. None if either is empty."""
    return fmean(positions, counts) if counts and positions else None


@dataclass(frozen=True)
class Quality:
    """One round's model, on all annotators' held-out labels. What needs counts by class is empty without them."""

    round: int
    labels: int
    cross_entropy: float
    calibrated_cross_entropy: float = field(repr=False)
    baseline_cross_entropy: float | None
    accuracy: float = field(repr=False)
    macro_f1: float | None
    recall: dict[str, float | None] = field(repr=False)
    """By label. None for one that nobody gave to a held-out item."""
    labels_by_class: dict[str, int] = field(repr=False)
    concerns: list[Concern]
    is_noised: bool = field(default=False, repr=False)
    """The labels that it was scored on had been noised."""
    has_holder_noise: bool = field(default=False, repr=False)
    """The totals come from a secure sum. Those that a release without key holders stored are exact nonetheless."""
    is_estimate: bool = field(default=False, repr=False)
    are_sets: bool = field(default=False, repr=False)
    """An item has any number of labels. `labels` then counts the sets, and `accuracy` the exact matches."""
    micro_f1: float | None = field(default=None, repr=False)
    """For sets."""
    mean_rating_given: float | None = field(default=None, repr=False)
    mean_rating_chosen: float | None = field(default=None, repr=False)
    """On a scale: the mean of the annotators' ratings, and of the steps that the model chose for the same items."""
    is_falling: bool = field(default=False, repr=False)
    """This is the study's last round, and no earlier one had so low a cross-entropy. Only then may more rounds help."""

    @classmethod
    def of(
        cls,
        number: int,
        sums: Sums,
        labels: Sequence[str],
        earlier: Sequence[Sums] = (),
        *,
        scale: Sequence[float] = (),
    ) -> "Quality":
        """Judge one round's model.

        Args:
            number: The round.
            sums: Its total held-out scores.
            labels: The study's labels.
            earlier: Earlier rounds' scores on the same labels, to tell whether the model is still improving.
            scale: Where each label lies, if they are ordered.
        """
        loss, baseline, concerns = sums.cross_entropy, sums.baseline_cross_entropy, []
        if number and _is_guess(sums):
            concerns.append(Concern.NO_BETTER_THAN_GUESSING)
        lowest = min((each.cross_entropy for each in earlier), default=0.0)
        if loss < (1 - FAST_GAIN) * lowest:
            concerns.append(Concern.STILL_IMPROVING)
        by_class = zip(labels, sums.given, sums.right, strict=False)
        return cls(
            round=number,
            labels=sums.labels,
            cross_entropy=loss,
            calibrated_cross_entropy=calibration(sums).cross_entropy,
            baseline_cross_entropy=baseline,
            accuracy=sums.accuracy,
            macro_f1=sums.macro_f1,
            recall={label: right / given if given else None for label, given, right in by_class},
            labels_by_class=dict(zip(labels, sums.given, strict=False)),
            concerns=concerns,
            are_sets=sums.are_sets,
            micro_f1=sums.micro_f1,
            mean_rating_given=mean_rating(sums.given, scale),
            mean_rating_chosen=mean_rating(sums.chosen, scale),
            is_falling=loss < lowest,
        )

    @property
    def warnings(self) -> list[str]:
        return [f"{self.subject.capitalize()} {self._wording(concern)}" for concern in self.concerns]

    @property
    def subject(self) -> str:
        return "the model" if self.is_estimate else f"the model of round {self.round}"

    def _wording(self, concern: Concern) -> str:
        if concern == Concern.STILL_IMPROVING:
            return (
                f"was still improving fast: that round took more than {FAST_GAIN:.0%} off the cross-entropy. "
                "More rounds would probably give a better model."
            )
        baseline, calibrated = self.baseline_cross_entropy or 0.0, self.calibrated_cross_entropy
        helps = f" Calibration, which an export applies, brings it to {calibrated:.3f}."
        return (
            f"is no better than always guessing the label frequencies: its cross-entropy is {self.cross_entropy:.3f}, "
            f"and that guess has {baseline:.3f}.{helps * (calibrated < (1 - LEAST_GAIN) * baseline)} It needs more "
            f"labels{', more rounds' * self.is_falling} or another model."
        )

    @property
    def basis(self) -> str:
        """What the figures rest on."""
        return (
            f"the model's own estimate from about {self.labels} labels"
            if self.is_estimate
            else f"{self.labels} held-out labels"
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know to weigh these figures."""
        labels = "labels" if self.is_estimate else "held-out labels"
        notes = {
            "This is the starting model, before any training.": not self.round,
            f"With fewer than {FEWEST_LABELS_TO_JUDGE} {labels}, these figures are rough.": (
                self.labels < FEWEST_LABELS_TO_JUDGE
            ),
            "The held-out labels were noised (label_epsilon), so even a perfect model would miss some.": self.is_noised,
            f"Where key holders opened the totals, each added noise of about {SIGMA:g} to all but the number of "
            "labels. A figure or warning that rests on a few dozen labels is then rough.": self.has_holder_noise,
            "Each annotator's set of labels for an item counts once. The cross-entropy is the mean over the labels of "
            "that of yes or no, and the accuracy counts only sets that are wholly right.": self.are_sets,
            "These figures are an estimate: what the model would score on single votes for the study's items, if its "
            "probabilities were right. No label was held out or counted.": self.is_estimate,
            "The baseline, macro-F1 and recall need counts by class, which this study does not collect.": (
                not self.labels_by_class
            ),
        }
        return [note for note, applies in notes.items() if applies]
