import numpy as np
import pytest

from flead_common.one_visit.features import FeatureMap
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.selection import select

BINARY = LabelModel("text_classification", ("no", "yes"))


def test_each_choice_leaves_the_least_variance_that_trying_every_candidate_finds():
    rng = np.random.default_rng(0)
    vectors, logits = rng.normal(size=(40, 6)), rng.normal(size=(40, 2))
    yes = BINARY.probabilities(logits)[:, 1:]
    features = np.column_stack([FeatureMap.of(vectors)(vectors), np.full(40, 20**0.5)])
    rows, labelled = features * np.sqrt(1.5 * 2 * yes * (1 - yes)), list(range(10))

    def variance_after(number):
        then = rows[[*labelled, number]]
        return np.trace(rows[10:] @ np.linalg.inv(np.eye(7) + then.T @ then) @ rows[10:].T)

    while len(labelled) < 40:
        labelled.append(min(set(range(40)) - set(labelled), key=variance_after))
    assert (select(BINARY, vectors, logits, 10, 99) + 10).tolist() == labelled[10:]


def test_choices_spread_over_the_topics_that_the_study_lacks():
    topics = np.array([0] * 20 + [0, 1, 2] * 10)
    vectors = np.eye(3)[topics] + np.random.default_rng(0).normal(scale=0.01, size=(50, 3))
    assert sorted(topics[20:][select(BINARY, vectors, np.zeros((50, 2)), 20, 2)]) == [1, 2]


@pytest.mark.parametrize(("task", "sure"), [("text_classification", [9, 0, 0]), ("multi_label", [9, -9, -9])])
def test_texts_that_the_model_is_sure_of_come_last(task, sure):
    vectors, logits = np.random.default_rng(0).normal(size=(20, 8)), np.zeros((20, 3))
    logits[:15] = sure
    assert sorted(select(LabelModel(task, ("a", "b", "c")), vectors, logits, 5, 5)) == [10, 11, 12, 13, 14]
