"""Sets of labels and ratings, as a model sees them."""

import math
from collections import Counter
from itertools import combinations

import pytest
import torch

from flead_common.errors import UserError
from flead_common.items.annotations import Example
from flead_common.learning.objectives import objective_of
from flead_common.study.label_noise import noise_of
from flead_common.study.label_types import label_set
from flead_common.study.labels import positions
from flead_common.study.presets import settings_from
from flead_common.study.training_config import TrainingConfig

SETS, ONE, LABELS, STEPS = "multi_label", "text_classification", ("b", "a", "c"), ("1", "2", "3", "4")
ORDERED = TrainingConfig(ordered=True)


def best_probabilities(objective, shares):
    logits = torch.zeros(1, len(shares), requires_grad=True)
    optimizer = torch.optim.LBFGS([logits], max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        (total := objective.training_losses(logits, shares[None]).sum()).backward()
        return total

    optimizer.step(loss)
    return objective.probabilities(logits)[0].tolist()


@pytest.mark.parametrize("epsilon", [None, 3.0])
@pytest.mark.parametrize(
    ("task", "training_config", "truth"), [(SETS, None, [0.9, 0.6, 0.1, 0.3]), (ONE, ORDERED, [0.45, 0.05, 0.1, 0.4])]
)
def test_the_loss_is_lowest_at_the_annotators_own_spread(task, training_config, truth, epsilon):
    noise, shares = noise_of(task, STEPS, epsilon), torch.tensor(truth)
    given = noise.swap + (noise.keep - noise.swap) * shares if noise else shares
    assert best_probabilities(objective_of(task, STEPS, training_config, noise), given) == pytest.approx(
        truth, abs=0.01
    )


def test_a_near_miss_costs_less_in_training_and_the_same_in_the_score():
    rating, logits = objective_of(ONE, STEPS, ORDERED), torch.tensor([[0.0, 3, 0, 0], [0, 0, 0, 3]])
    targets = rating.targets(["1", "1"])
    (near, far), scored = rating.training_losses(logits, targets), rating.losses(logits, targets)
    assert near < far - 1 and scored[0] == pytest.approx(scored[1])
    torch.testing.assert_close(
        rating.training_losses(logits, rating.soft_labels(targets).float()), torch.stack([near, far])
    )


def test_the_sums_of_sets_by_hand():
    sets, odds = objective_of(SETS, LABELS), torch.tensor([[3, 3, 1 / 3], [1 / 3, 1 / 3, 1 / 2]])
    sums = sets.sums(odds.log(), sets.targets(["a;b", "a"]))
    assert (sums.labels, sums.correct, sums.given, sums.chosen, sums.right) == (2, 1, (1, 2, 0), (1, 1, 0), (1, 1, 0))
    assert sums.loss == pytest.approx(-math.log(0.75**4 * 0.25 * 2 / 3) / 3)
    assert sums.for_task("multi_label").are_possible(2, 3)
    assert sets.named(sets.choices(odds.log())) == ["a;b", "none"]
    assert sets.named(sets.choices(odds.log(), [1, 1, 2.5])) == ["a;b", "c"]


def test_no_noised_set_tells_two_sets_apart_by_more_than_epsilon():
    noise, items = noise_of(SETS, LABELS, 1.5), [(str(number),) for number in range(8000)]
    of_none, of_all = (
        Counter(each.label for each in noise.apply([Example(item, value) for item in items], b"secret"))
        for value in ("none", "a;b;c")
    )
    outcomes = [label_set(chosen) for size in range(4) for chosen in combinations(LABELS, size)]
    assert max(abs(math.log(of_none[each] / of_all[each])) for each in outcomes) == pytest.approx(1.5, abs=0.15)
    assert "38 in 100" in noise.explanation


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"labels": "1,2,3,unsure", "ordered": True}, "'unsure' does not look like one"),
        ({"labels": "1,2,weird,3", "ordered": True}, "'weird'"),
        ({"labels": "low,high,Don't know", "ordered": True}, "to discard"),
        ({"labels": "N/A,low,high", "ordered": True}, "'N/A'"),
        ({"labels": "1,3,2", "ordered": True}, "in their order"),
        ({"labels": "a,b", "ordered": True, "task": SETS}, "ordered: "),
        ({"labels": "a;b,c", "task": SETS}, "parts the labels"),
        ({"labels": "a,None", "task": SETS}, "leave 'None' out"),
    ],
)
def test_labels_that_do_not_fit_their_kind_are_refused(values, words):
    with pytest.raises(UserError, match=words):
        settings_from(values)


@pytest.mark.parametrize(
    ("labels", "wanted"), [("no,unsure,yes", [1, 2, 3]), ("1,0,-3", [1, 0, -3]), ("0,1,2+", [1, 2, 3])]
)
def test_where_the_steps_lie(labels, wanted):
    assert positions(settings_from({"labels": labels, "ordered": True}).labels) == wanted
