import math

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import softmax
from scipy.stats import wasserstein_distance
from sklearn import metrics as sklearn

from flead_lab.evaluation.label_types import NO_GOLD
from flead_lab.evaluation.metrics import Reference, scores, soft_targets
from flead_lab.evaluation.results import Corpus

COUNTS = np.array([[3, 0, 0], [2, 1, 0], [0, 1, 2], [0, 3, 0]])
PROBABILITIES = np.array([[0.75, 0.25, 0.0], [0.25, 0.5, 0.25], [0.75, 0.125, 0.125], [0.25, 0.5, 0.25]])


def test_every_metric_worked_out_by_hand():
    found = scores(PROBABILITIES, Reference(COUNTS, np.array([0, 0, 2, 1]), scale=np.arange(3.0)))
    assert found == pytest.approx(
        {
            "accuracy": 2 / 4,
            "macro_f1": (1 / 2 + 2 / 3 + 0) / 3,
            "weighted_f1": (2 * 1 / 2 + 2 / 3 + 0) / 4,
            "cross_entropy": (math.log(4 / 3) + (2 * math.log(4) + math.log(2)) / 3 + math.log(8) + math.log(2)) / 4,
            "dist_ce": (1 / 4 + 5 / 12 + 3 / 4 + 1 / 2) / 4,
            "wasserstein": (1 / 4 + (5 / 12 + 1 / 4) + (3 / 4 + 13 / 24) + 1 / 2) / 4,
            "ece": (abs(1.5 - 1) + abs(1 - 1)) / 4,
            "soft_ece": (abs(1.5 - 1) + abs(1 - 4 / 3)) / 4,
            "any_annotator": 1 / 2,
        }
    )


@pytest.mark.parametrize("seed", range(6))
def test_metrics_agree_with_scikit_learn_and_scipy(seed):
    random = np.random.default_rng(seed)
    items, width = random.integers(3, 40), random.integers(2, 8)
    counts = random.multinomial(5, random.dirichlet(np.ones(width)), items)
    probabilities, truth = random.dirichlet(np.ones(width), items), counts.argmax(axis=1)
    scale, predicted = random.permutation(20)[:width].astype(float), probabilities.argmax(axis=1)
    found = scores(probabilities, Reference(counts, truth, scale=scale))
    item, label = np.nonzero(counts)
    expected = {
        "accuracy": sklearn.accuracy_score(truth, predicted),
        "macro_f1": sklearn.f1_score(truth, predicted, average="macro"),
        "weighted_f1": sklearn.f1_score(truth, predicted, average="weighted"),
        "cross_entropy": sklearn.log_loss(
            label, probabilities[item], sample_weight=counts[item, label], labels=range(width)
        ),
        "wasserstein": np.mean(
            [wasserstein_distance(scale, scale, *row) for row in zip(probabilities, counts, strict=True)]
        ),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert soft_targets(counts * 300, "softmax") == pytest.approx(softmax(counts * 300, axis=1))


def test_a_probability_of_zero_is_clipped():
    found = scores(np.array([[1.0, 0.0]]), Reference(np.array([[1, 1]]), np.array([0])))
    assert found["cross_entropy"] == pytest.approx(6 * math.log(10))
    assert found["any_annotator"] is None
    assert "wasserstein" not in found


def test_the_softmax_target_changes_only_soft_metrics():
    found = scores(np.array([[0.5, 0.5]]), Reference(np.array([[2, 0]]), np.array([0]), "softmax"))
    assert (found["dist_ce"], found["accuracy"]) == pytest.approx((1 / (1 + math.exp(-2)) - 0.5, 1))


def test_an_item_without_votes_is_scored_against_its_gold_label():
    found = scores(np.array([[0.75, 0.25]]), Reference(np.array([[0, 0]]), np.array([1]), "softmax"))
    assert (found["cross_entropy"], found["any_annotator"]) == (pytest.approx(math.log(4)), None)


@pytest.mark.parametrize(
    "labels", [range(1, 7), range(-5, 6), ["low", "2", "high"]], ids=["CSC", "Paraphrase", "words"]
)
def test_wasserstein_is_lewidi_2025s_cheapest_transport_at_a_cost_of_1_a_step(labels):
    size, draw = len(labels), np.random.default_rng(0)
    votes = np.array([(0, who, draw.integers(size)) for who in range(4)])
    corpus = Corpus(tuple(map(str, labels)), tuple("wxyz"), [("text",)], votes, np.array([NO_GOLD]), ordered=True)
    reference, said = Reference.of(corpus), draw.dirichlet(np.ones(size), 1)
    margins = np.vstack([np.kron(np.eye(size), np.ones(size)), np.kron(np.ones(size), np.eye(size))])
    costs = np.abs(np.subtract.outer(range(size), range(size))).ravel()
    cheapest = linprog(costs, A_eq=margins, b_eq=[*said[0], *reference.targets[0]]).fun
    assert scores(said, reference)["wasserstein"] == pytest.approx(cheapest)


def tied(texts, gold=NO_GOLD):
    votes = [(item, who, who) for item in range(len(texts)) for who in (0, 1)]
    return Corpus(("a", "b", "c"), ("x", "y"), texts, np.array(votes), np.full(len(texts), gold))


def test_a_tie_follows_the_seed_and_the_text_and_not_the_order():
    texts = [(f"text {number}",) for number in range(200)]
    truth = tied(texts).truth(0)
    assert set(truth) == {0, 1}
    assert 70 < truth.sum() < 130
    assert list(tied(texts[::-1]).truth(0)) == list(truth[::-1])
    assert list(tied(texts).truth(1)) != list(truth)


def test_gold_wins_except_in_a_subset_of_annotators():
    corpus = tied([("text",)], gold=2)
    assert (list(corpus.truth(0)), list(corpus.only(["y"]).truth(0))) == ([2], [1])
    assert corpus.only(["y"]).votes.tolist() == [[0, 0, 1]]
