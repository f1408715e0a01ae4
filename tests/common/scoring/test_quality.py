"""What summed counts say of a model."""

import numpy as np
import pytest

from flead_common.scoring.quality import Concern, Quality
from flead_common.scoring.sums import SetSums, Sums

LABELS = ["a", "b", "c", "unused"]


def sums(cross_entropy):
    return Sums(40, 30, 40 * cross_entropy, (), (20, 20), (20, 20), (15, 15))


@pytest.mark.parametrize("seed", range(5))
def test_the_counts_of_three_annotators_give_the_scores_of_their_pooled_labels(seed):
    random = np.random.default_rng(seed)
    given, chosen = random.choice(3, 90, p=[0.6, 0.3, 0.1]), random.choice(2, 90)
    own = [Sums(30, 0, 9.0).with_classes(given[start::3], chosen[start::3], 4) for start in range(3)]
    quality = Quality.of(1, sum(own, Sums()), LABELS)
    recall = [np.mean(chosen[given == each] == each) for each in range(3)]
    precision = [np.mean(given[chosen == each] == each) for each in range(2)]
    f1 = [2 / (1 / precision[each] + 1 / recall[each]) for each in range(2)]
    assert list(quality.recall.values()) == [*recall, None]
    assert quality.macro_f1 == pytest.approx(sum(f1) / 3)
    assert quality.baseline_cross_entropy == pytest.approx(-np.log(np.bincount(given)[given] / 90).mean())


@pytest.mark.parametrize(
    ("number", "cross_entropy", "earlier", "concerns"),
    [
        (2, 0.60, [0.7, 0.62], []),
        (2, 0.69, [0.7, 0.7], [Concern.NO_BETTER_THAN_GUESSING]),
        (2, 0.50, [0.7, 0.6], [Concern.STILL_IMPROVING]),
        (2, 0.50, [0.5, 0.9], []),
        (0, 0.90, [], []),
    ],
)
def test_concerns(number, cross_entropy, earlier, concerns):
    quality = Quality.of(number, sums(cross_entropy), LABELS[:2], [sums(each) for each in earlier])
    assert (quality.concerns, len(quality.warnings)) == (concerns, len(concerns))


def test_without_counts_by_class_it_claims_nothing_about_them():
    quality = Quality.of(1, sums(5.0).without_classes(), LABELS)
    assert (quality.baseline_cross_entropy, quality.macro_f1, quality.recall, quality.concerns) == (None, None, {}, [])
    assert "macro-F1" in quality.notes[0]


def test_label_counts_alone_give_the_baseline():
    quality = Quality.of(1, Sums(40, 30, 20.0, given=(20, 20)), LABELS[:2])
    assert (quality.baseline_cross_entropy, quality.macro_f1, quality.recall) == (pytest.approx(np.log(2)), None, {})


@pytest.mark.parametrize("seed", range(3))
def test_the_counts_of_sets_give_the_scores_of_the_pooled_sets(seed):
    metrics = pytest.importorskip("sklearn.metrics")
    given, chosen = np.random.default_rng(seed).random((2, 90, 3)) < [0.7, 0.4, 0.1]
    own = [Sums(30, 0, 9.0).with_sets(given[start::3], chosen[start::3]) for start in range(3)]
    total = sum(own, Sums())
    quality = Quality.of(1, total.for_task("multi_label"), LABELS[:3])
    for average in ("micro", "macro"):
        assert getattr(quality, f"{average}_f1") == pytest.approx(metrics.f1_score(given, chosen, average=average))
    guesses = [metrics.log_loss(column, np.full(90, column.mean())) for column in given.T]
    assert quality.baseline_cross_entropy == pytest.approx(np.mean(guesses))
    assert (total.for_task("multi_label").are_possible(90, 3), total.are_possible(90, 3)) == (True, False)


@pytest.mark.parametrize(("given", "chosen", "right"), [(11, 0, 0), (0, 11, 0), (3, 3, 4), (8, 8, 5), (-1, -1, -1)])
def test_counts_that_no_sets_could_give_are_impossible(given, chosen, right):
    assert not SetSums(10, 0, 1.0, (), (given,), (chosen,), (right,)).are_possible(10, 1)


def test_a_scale_has_mean_ratings():
    quality = Quality.of(1, Sums(4, 2, 1.0).with_classes([0, 0, 1, 2], [1, 0, 1, 1], 3), LABELS[:3], scale=[-1, 0, 4])
    assert (quality.mean_rating_given, quality.mean_rating_chosen, quality.micro_f1) == (0.5, -0.25, None)


@pytest.mark.parametrize(("earlier", "is_advised"), [([0.9, 0.8], True), ([0.9, 0.7], False), ([], False)])
def test_more_rounds_are_advised_only_while_the_curve_falls(earlier, is_advised):
    (warning,) = Quality.of(2, sums(0.79), LABELS[:2], [sums(each) for each in earlier]).warnings
    assert ("more rounds" in warning) == is_advised
