import random

import numpy as np
import pytest
from scipy import stats

from flead_common.secure.noise import discrete_gaussian


def drawn(variance, count):
    rng = random.Random(variance)
    return np.array([discrete_gaussian(variance, rng) for _ in range(count)])


@pytest.mark.parametrize(("variance", "reach"), [(1, 3), (2, 4), (9, 9)])
def test_each_whole_number_comes_as_often_as_the_formula_says(variance, reach):
    support = np.arange(-50, 51)
    expected = np.bincount(support.clip(-reach, reach) + reach, np.exp(-(support**2) / (2 * variance)))
    counts = np.bincount(drawn(variance, 10_000).clip(-reach, reach) + reach)
    assert stats.chisquare(counts, expected / expected.sum() * counts.sum()).pvalue > 0.001


def test_at_the_scale_of_words_it_is_normal_and_its_low_bits_are_even():
    noise = drawn((sigma := 3 * 2**28) ** 2, 4000)
    assert stats.kstest(noise / sigma, "norm").pvalue > 0.001
    assert stats.chisquare(np.bincount(noise % 16)).pvalue > 0.001


def test_no_variance_is_no_noise():
    assert not drawn(0, 10).any()
