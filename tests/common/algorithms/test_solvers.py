"""The closed form for ratings and for sets of labels."""

import numpy as np
import pytest

from flead_common.algorithms.closed_form import items_needed
from flead_common.algorithms.item_sums import ItemSums
from flead_common.algorithms.solvers import solver_of
from flead_common.study.label_noise import noise_of
from flead_common.study.recipe import Recipe

ONE, SETS, STEPS, ORDERED = "text_classification", "multi_label", tuple(map(str, range(-5, 6))), Recipe(ordered=True)
FREQUENCIES = np.array([0.5, 0.1, 0.8])


def logits(head, vectors):
    weight, bias, scale, prior = head.values()
    return np.tanh(vectors @ weight.T + bias) @ scale.T + prior


def ratings(count, seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(count, 12))
    return vectors, np.eye(11)[np.rint(5 + 2.5 * vectors[:, 0] + rng.normal(0, 1.5, count)).clip(0, 10).astype(int)]


def sets(count, seed):
    rng = np.random.default_rng(seed)
    targets = (rng.random((count, 3)) < FREQUENCIES).astype(float)
    return rng.normal(size=(count, 12)) + np.pad(2 * targets, [(0, 0), (0, 9)]), targets


def test_a_rating_sends_three_numbers_a_dimension_however_many_steps_it_has():
    vectors, targets = ratings(300, 0)
    cross = ItemSums.of(vectors, targets, codes=solver_of(ONE, STEPS, ORDERED).codes).cross
    assert np.linalg.matrix_rank(cross[1:] - np.outer(vectors.mean(0), cross[0]), 1e-9) == 3
    assert (items_needed(ONE, STEPS, ORDERED), items_needed(ONE, STEPS, Recipe())) == (300, 1000)


def test_the_order_gives_a_better_spread_from_few_ratings():
    def loss(recipe, seed):
        solver, (vectors, targets) = solver_of(ONE, STEPS, recipe), ratings(5000, 99)
        found = logits(solver.solve(ItemSums.of(*ratings(200, seed), codes=solver.codes)).head, vectors)
        return (np.logaddexp.reduce(found, 1) - (found * targets).sum(1)).mean()

    ordered, unrelated = (np.mean([loss(recipe, seed) for seed in range(4)]) for recipe in (ORDERED, Recipe()))
    assert ordered < unrelated - 0.02


@pytest.mark.parametrize("epsilon", [None, 6.0])
def test_sets_are_solved_nearly_as_well_as_they_can_be(epsilon):
    noise, (vectors, targets), (new, wanted) = noise_of(SETS, "abc", epsilon), sets(8000, 0), sets(8000, 1)
    if noise:
        targets = np.abs(targets - (np.random.default_rng(2).random(targets.shape) < noise.swap))
    solver = solver_of(SETS, "abc", Recipe(), noise)
    head, expected = solver.solve(ItemSums.of(vectors, targets, codes=solver.codes))
    ideal = 2 * new[:, :3] - 2 + np.log(FREQUENCIES / (1 - FREQUENCIES))
    ours, best = ((np.logaddexp(0, each) - wanted * each).mean() for each in (logits(head, new), ideal))
    assert ours < 1.03 * best and expected.are_possible(8010, 3, are_sets=True)
    assert noise or expected.cross_entropy == pytest.approx(ours, abs=0.02)
