import numpy as np
import pytest

from flead_common.scoring.votes import alpha_interval, krippendorff_alpha, weighted_alphas


def votes(rng, items, annotators, shares, alpha):
    """Items' label probabilities are Dirichlet, for which the true nominal alpha is 1 / (1 + concentration)."""
    return rng.multinomial(annotators, rng.dirichlet(np.multiply(shares, 1 / alpha - 1), items))


@pytest.mark.parametrize("level", ["nominal", "ordinal"])
def test_a_resample_has_the_alpha_of_its_items(level):
    counts, weights = np.array([[3, 0, 0], [1, 1, 1], [0, 1, 0], [0, 2, 2]]), np.array([[1, 1, 1, 1], [2, 0, 1, 3]])
    expected = [krippendorff_alpha(counts.repeat(each, axis=0), level) for each in weights]
    assert weighted_alphas(counts, weights, ordinal=level == "ordinal") == pytest.approx(expected)


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.87, 0.13]])
def test_the_interval_covers_the_truth_about_95_times_in_100(shares):
    rng = np.random.default_rng(0)
    intervals = [alpha_interval(votes(rng, 30, 3, shares, 0.4)[:, None]) for _ in range(200)]
    assert 0.91 <= np.mean([low <= 0.4 <= high for low, high in filter(None, intervals)]) <= 0.99


def test_a_few_unanimous_items_leave_doubt_and_one_label_has_no_interval():
    low, high = alpha_interval(np.array([[[3, 0]], [[0, 3]]] * 5))
    assert 0.5 < low < 0.9 and high == 1
    assert alpha_interval(np.array([[[3, 0]]] * 5)) is None
