from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from flead_common.one_visit.features import queries_of
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.solver import NoisedSum, Solver
from flead_common.one_visit.sums import SumLayout

TASK, VOTES, NEW = "text_classification", 3, 1000


class Study:
    """Vectors whose directions weaken as an encoder's do, and votes that follow the first four, by `strength`."""

    def __init__(self, batches, size, strength, seed=0, classes=2):
        rng, labels = np.random.default_rng(seed), tuple(map(str, range(classes)))
        axes = np.linalg.qr(rng.normal(size=(128, 128))).Q / np.arange(1, 129)[:, None] ** 0.5
        hidden, layout = rng.normal(size=(batches * size + NEW, 128)), SumLayout(labels, TASK)
        truth = softmax(hidden[:, :4] @ rng.choice([-0.5, 0.5], (4, classes)) * strength, axis=1)
        (self.new, vectors), self.truth = np.split(hidden @ axes, [NEW]), truth[:NEW]
        places = np.arange(len(vectors)).reshape(batches, size)
        queries = np.concatenate([queries_of(vectors[items]) for items in places])
        counts = np.pad(rng.multinomial(VOTES, truth[NEW:]), ((0, 0), (0, 1)))
        sigma, votes = layout.sigma(3, 1e-6), np.full(size, float(VOTES))
        totals = (rng.normal(queries[items].T @ counts[items], sigma).ravel() for items in places)
        self.sums = [
            NoisedSum(total, sigma**2, VOTES * size, items, votes, votes)
            for total, items in zip(totals, places, strict=True)
        ]
        self.solver = Solver(LabelModel(TASK, labels), layout, vectors, queries)

    def predictions(self, sums):
        return softmax(self.solver.solve(sums)[0].logits(self.new), axis=1)

    def divergence(self, batches):
        """From the true probabilities, after so many `batches`."""
        return (self.truth * np.log(self.truth / self.predictions(self.sums[:batches]))).sum(axis=1).mean()


@pytest.mark.parametrize("seed", range(3))
def test_further_batches_improve_a_model_that_has_little_to_learn(seed):
    study = Study(batches=4, size=400, strength=0.5, seed=seed)
    assert study.divergence(4) < study.divergence(1)


def test_the_prior_stays_wide_where_the_labels_are_clear():
    """A narrow fixed prior would also stop batches from harming, but one of width 1 gives 0.59 here."""
    study = Study(batches=1, size=400, strength=4, classes=4)
    assert study.predictions(study.sums).max(axis=1).mean() > 0.65


def test_the_order_in_which_numbers_are_added_up_does_not_change_the_model():
    """That order is what the number of BLAS threads changes."""
    study = Study(batches=1, size=2000, strength=3, classes=20)
    backwards = [replace(each, items=each.items[::-1]) for each in study.sums]
    assert np.abs(study.predictions(backwards) - study.predictions(study.sums)).max() < 1e-5
