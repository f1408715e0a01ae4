import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from flead_common.algorithms.decision import preferences
from flead_common.algorithms.discriminant import solve
from flead_common.algorithms.item_sums import ItemSums, fewest_items
from flead_common.scoring.quality import macro_f1
from flead_common.scoring.sums import Sums
from flead_common.study.label_noise import LabelNoise

FREQUENCIES = np.array([0.8, 0.15, 0.05])
CENTRES = np.pad([[0, 0], [1.5, 0], [0, 1.5]], [(0, 0), (0, 10)])


def drawn(count, seed=0, apart=1.0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, count, p=FREQUENCIES)
    return 5 + apart * CENTRES[labels] + rng.normal(size=(count, 12)), np.eye(3)[labels]


def probabilities(solution, vectors):
    weight, bias, scale, prior = solution.head().values()
    odds = np.exp(np.tanh(vectors @ weight.T + bias) @ scale.T + prior)
    return odds / odds.sum(1, keepdims=True)


def loss(found, targets):
    return -(targets * np.log(found)).sum(1).mean()


def best_possible(vectors, targets):
    odds = FREQUENCIES * np.exp(-np.square(vectors[:, None] - 5 - CENTRES).sum(2) / 2)
    return loss(odds / odds.sum(1, keepdims=True), targets)


NEW = drawn(20_000, seed=99)


def test_the_solution_is_nearly_the_best_possible_and_knows_its_own_score():
    solution = solve(ItemSums.of(*drawn(2000)))
    found, expected = probabilities(solution, NEW[0]), solution.expected_scores(None, np.ones(3))
    assert loss(found, NEW[1]) < 1.03 * best_possible(*NEW)
    assert expected.cross_entropy == pytest.approx(loss(found, NEW[1]), abs=0.03)
    assert expected.accuracy == pytest.approx((found.argmax(1) == NEW[1].argmax(1)).mean(), abs=0.02)
    assert expected.are_possible(2010, classes=3)


def test_the_mean_of_sums_by_examples_is_the_sum_of_the_pooled_items():
    vectors, targets = drawn(1000)
    few, many, pooled = (ItemSums.of(vectors[part], targets[part]) for part in np.s_[:200, 200:, :])
    assert 0.2 * few.gram + 0.8 * many.gram == pytest.approx(pooled.gram)
    assert 0.2 * few.cross + 0.8 * many.cross == pytest.approx(pooled.cross, abs=2e-3)
    assert (0.2 * few.variances + 0.8 * many.variances) / 2 == pytest.approx(pooled.variances)


def test_where_the_items_say_nothing_it_is_as_good_as_the_frequencies():
    vectors, targets = drawn(5000, seed=99, apart=0)
    found = [probabilities(solve(ItemSums.of(*drawn(300, seed, apart=0))), vectors) for seed in range(8)]
    assert np.mean([loss(each, targets) for each in found]) < 1.015 * loss(FREQUENCIES, targets)


def test_randomised_response_is_undone():
    noise, (vectors, targets) = LabelNoise(("a", "b", "c"), 1.5), drawn(20_000)
    sums = ItemSums.of(vectors, np.random.default_rng(1).multinomial(1, targets @ noise.channel).astype(float))
    corrected, naive = (loss(probabilities(solve(sums, 1, each), NEW[0]), NEW[1]) for each in (noise, None))
    assert corrected < 1.03 * best_possible(*NEW) and naive > 1.3 * corrected


def test_noise_on_the_sums_does_not_make_the_model_too_sure():
    fits = (solve(ItemSums.of(*drawn(300, seed), 0.5, np.random.default_rng(seed))) for seed in range(8))
    assert np.mean([loss(probabilities(each, NEW[0]), NEW[1]) for each in fits]) < loss(FREQUENCIES, NEW[1])


def test_the_sums_do_not_hold_the_bits_to_tell_every_swap_of_two_votes():
    """One dimension, and two items that lie close together: exact sums would differ."""
    vectors, targets = np.linspace(0, 1, 100)[:, None], np.eye(2)[np.arange(100) % 2]
    swapped = targets[[1, 0, *range(2, 100)]]
    assert not np.allclose(vectors.T @ targets, vectors.T @ swapped)
    assert np.array_equal(ItemSums.of(vectors, targets).cross, ItemSums.of(vectors, swapped).cross)


@pytest.mark.parametrize("classes", [2, 3, 5, 40])
def test_at_most_one_number_in_four_items_depends_on_labels(classes):
    rows, columns = ItemSums.layout(24, classes)["cross"]
    assert fewest_items(24, classes) >= max(4 * rows * (columns - 1), 10 * rows)


def test_the_decision_for_macro_f1_raises_it():
    found, labels = probabilities(solve(ItemSums.of(*drawn(2000))), NEW[0]), NEW[1].argmax(1)
    chosen = ((found * preferences(decision, FREQUENCIES)).argmax(1) for decision in ("accuracy", "macro_f1"))
    likeliest, favoured = (macro_f1(Sums().with_classes(labels, each, 3)) for each in chosen)
    assert favoured > likeliest + 0.02


@pytest.mark.filterwarnings("error")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.tuples(*(arrays(float, shape, elements=st.floats(-1e9, 1e9, width=32)) for shape in [(4, 4), (4, 3), 2])))
def test_any_sums_give_a_finite_model(parts):
    solution = solve(ItemSums(*parts), 2)
    assert all(np.isfinite(values.astype(np.float32)).all() for values in solution.head().values())
    assert np.isfinite(solution.expected_scores(None, np.ones(3)).loss)
