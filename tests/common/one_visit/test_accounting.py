"""The bound, checked against OpenDP's accounting and sampler, and against a search over all pairs of answers."""

import itertools
import random

import numpy as np
import opendp.prelude as dp
import pytest
from scipy.stats import ks_2samp

from flead_common.one_visit.accounting import WITHDRAWAL_FACTOR, epsilon_after
from flead_common.one_visit.sums import BOUND, QUERY_SIZE, SumLayout
from flead_common.secure.noise import discrete_gaussian
from flead_common.study.label_types import label_set

dp.enable_features("contrib")
CLASSES, RATINGS = ("good", "bad", "so-so"), tuple("123456")
LAYOUTS = {
    "class": SumLayout(CLASSES, "text_classification"),
    "rating": SumLayout(RATINGS, "text_classification"),
    "multi_label": SumLayout(CLASSES, "multi_label"),
    "own vectors": SumLayout(CLASSES, "features", 4),
    "own multi_label": SumLayout(CLASSES, "multi_label", 4),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def gaussian(sigma):
    """On whole numbers it is the discrete Gaussian."""
    return dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T=float), float(sigma))


def epsilon_by_opendp(sigmas, sensitivity, delta):
    releases = dp.c.make_composition([gaussian(sigma) for sigma in sigmas])
    return dp.c.make_zCDP_to_approxDP(releases).map(float(sensitivity)).epsilon(delta)


def largest_move(layout):
    """Over all pairs of answers to one item beside another, and vectors of every sort that a client accepts."""
    sets = (label_set(chosen) for size in range(4) for chosen in itertools.combinations(layout.labels, size))
    answers, draw = [None, *(sets if layout.task == "multi_label" else layout.labels)], np.random.default_rng(0)
    if layout.own_dimensions:
        rows = [*draw.normal(size=(20, 4)), np.eye(4)[0] * 1e30, np.zeros(4), np.full(4, np.nan), np.full(4, np.inf)]
    else:
        drawn = draw.normal(size=(20, QUERY_SIZE))
        unit = [np.eye(QUERY_SIZE)[0], *(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))]
        rows = (BOUND * np.array(unit)).astype(np.int64)
    upload = layout.of_vectors if layout.own_dimensions else layout.of_queries
    with np.errstate(invalid="ignore"):
        sums = [[upload(np.array([row, rows[1]]), [each, answers[1]]) for each in answers] for row in rows]
    return max(np.linalg.norm(one - other) for each in sums for one, other in itertools.combinations(each, 2))


@each_layout
def test_the_sensitivity_is_the_most_that_one_answer_moves_an_upload(layout):
    assert 0.995 * layout.sensitivity < largest_move(layout) <= layout.sensitivity * (1 + 1e-12)


@each_layout
@pytest.mark.parametrize(("epsilon", "delta"), [(3, 1e-6), (0.1, 1e-12), (1, 1e-2), (20, 1e-9)])
def test_a_sum_and_a_withdrawal_together_spend_epsilon_by_opendps_accounting(layout, epsilon, delta):
    sigma = layout.sigma(epsilon, delta)
    assert 0.995 * epsilon < epsilon_by_opendp([sigma, WITHDRAWAL_FACTOR * sigma], layout.sensitivity, delta) <= epsilon


@pytest.mark.parametrize("releases", [2, 3])
def test_the_epsilon_of_further_releases_is_opendps(releases):
    sigma = (layout := LAYOUTS["own vectors"]).sigma(3, 1e-6)
    theirs = epsilon_by_opendp([sigma, WITHDRAWAL_FACTOR * sigma] * releases, layout.sensitivity, 1e-6)
    assert theirs <= epsilon_after(releases, 3, 1e-6) < 1.001 * theirs


@each_layout
def test_the_sampler_draws_as_opendps_does(layout):
    """OpenDP takes no seed, so the limits are ones that chance passes once in a billion runs."""
    sigma, rng = layout.sigma(3, 1e-6), random.Random(0)
    own, theirs = [discrete_gaussian(sigma**2, rng) for _ in range(5000)], gaussian(sigma)([0] * 5000)
    assert ks_2samp(own, theirs).pvalue > 1e-9 and np.std(own) == pytest.approx(sigma, rel=0.03)
    assert np.std(theirs) == pytest.approx(sigma, rel=0.07)
