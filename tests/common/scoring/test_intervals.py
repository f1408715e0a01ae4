import numpy as np
import pytest
from scipy.stats import binomtest

from flead_common.scoring.intervals import macro_f1_interval, wilson
from flead_common.scoring.sums import Sums


@pytest.mark.parametrize("right", [0, 7, 30])
def test_wilsons_interval_is_scipys(right):
    assert wilson(right / 30, 30) == pytest.approx(tuple(binomtest(right, 30).proportion_ci(method="wilson")))


def test_the_interval_of_macro_f1_covers_the_truth_even_if_all_three_annotators_agree():
    random = np.random.default_rng(0)

    def drawn(items):
        given = random.choice(3, items, p=[0.6, 0.3, 0.1])
        chosen = np.where(random.random(items) < 0.6, given, random.choice(3, items))
        return Sums(3 * items).with_classes(given.repeat(3), chosen.repeat(3), 3)

    truth, limits = drawn(100_000).macro_f1, np.array([macro_f1_interval(drawn(100), 3) for _ in range(300)])
    assert np.mean((limits[:, 0] < truth) & (truth < limits[:, 1])) > 0.95
    assert np.ptp(limits, axis=1).mean() < 0.35
