from dataclasses import replace

import pytest

from flead_common.scoring.quality import best_round, best_scored
from flead_common.scoring.sums import Sums


def curve(labels, losses=(0.50, 0.40, 0.42, 0.428, 0.60), tempered=3):
    return {
        number: Sums(labels, 0, labels * loss, (labels * loss,) * tempered) for number, loss in enumerate(losses, 1)
    }


def test_an_earlier_round_is_chosen_only_if_it_is_better_beyond_noise():
    assert [best_round(curve(labels), 5).round for labels in (120, 300, 30_000)] == [4, 3, 2]
    assert [best_scored(curve(120), kept) for kept in ({2, 3, 5}, {1, 5}, {})] == [3, 1, None]


def test_scores_that_cannot_be_calibrated_give_the_lowest():
    assert best_round(curve(120, tempered=0), 5) == (2, "the lowest held-out cross-entropy")


@pytest.mark.parametrize(
    ("scores", "are_comparable", "why"),
    [
        (curve(29), True, "too few held-out labels"),
        ({0: Sums(100, 0, 1.0)}, True, "too few held-out labels"),
        (curve(300), False, "do not compare"),
        (curve(300, (0.9, 0.8, 0.7, 0.6)), True, "it has no score"),
    ],
)
def test_the_last_round_is_chosen_when_the_scores_cannot_speak_against_it(scores, are_comparable, why):
    chosen, reason = best_round(scores, 5, are_comparable=are_comparable)
    assert (chosen, why in reason) == (5, True)


def against_guessing(labels, *losses):
    """Guessing has a cross-entropy of 0.693."""
    return {number: replace(sums, given=(labels // 2,) * 2) for number, sums in curve(labels, losses).items()}


@pytest.mark.parametrize(
    ("scores", "are_comparable", "best"),
    [
        (against_guessing(48, 0.670, 0.680, 0.690, 0.699), True, 2),
        (against_guessing(48, 0.700, 0.705, 0.710, 0.715), True, 1),
        (against_guessing(48, 0.700, 0.7001, 0.710, 0.715), True, 2),
        (against_guessing(48, 0.500, 0.520, 0.540, 0.560), True, 2),
        (against_guessing(48, 0.600, 0.680, 0.700, 0.800), False, 2),
        (against_guessing(20, 0.600, 0.680, 0.700, 0.800), True, 2),
    ],
    ids=["past guessing", "all past guessing", "a tie", "few labels", "labels changed", "too few to judge"],
)
def test_a_rising_curve_is_not_followed_far_or_past_guessing(scores, are_comparable, best):
    assert best_round(scores, 4, are_comparable=are_comparable).round == best
