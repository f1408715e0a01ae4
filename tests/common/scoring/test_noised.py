import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from flead_common.learning.objectives import objective_of
from flead_common.scoring.calibration import calibration
from flead_common.scoring.noised import estimate_sums, loss_bounds
from flead_common.scoring.quality import Quality
from flead_common.scoring.sums import Sums
from flead_common.study.tasks import DEFAULT_TASK, MULTI_LABEL
from flead_server.storage.history import CurvePoint, Record
from tests.support.vote_recovery import Study, invented_votes, sigmas, with_noise

THREE = Study.of(3)


def scored(count, seed, too_sure_by=1.0):
    draw = torch.Generator().manual_seed(seed)
    logits = 1.5 * torch.randn(count, 3, generator=draw)
    votes = logits.softmax(-1).multinomial(1, generator=draw)[:, 0]
    return objective_of(THREE.task, THREE.labels).sums(logits * too_sure_by, votes, bounds=loss_bounds(THREE))


def opened(sums, holders, rng):
    return estimate_sums(with_noise(sums.to_vector(3), THREE, holders, rng), THREE)


def test_six_rounds_of_exact_totals_give_all_fifty_votes_and_the_same_solve_fails_on_noised_ones():
    rng, right = np.random.default_rng(1000), []
    for case in (invented_votes(50, seed) for seed in range(5)):
        assert (case.exact.solved_votes() == case.votes).all()
        right.append(np.array([case.guess, case.clipped.with_noise(1, rng).solved_votes()]) == case.votes)
    guess, noised = np.mean(right, axis=(0, 2))
    assert noised <= guess


@pytest.mark.slow
def test_with_one_holders_noise_the_likeliest_votes_are_little_better_than_the_models_guess():
    rng, right = np.random.default_rng(1000), []
    for case in (invented_votes(50, seed) for seed in range(30)):
        equations = case.clipped
        found = (equations.with_noise(holders, rng).likeliest_votes() for holders in (1 / 9, 1))
        right.append(np.array([case.guess, *found]) == case.votes)
    guess, at_a_third_of_the_noise, noised = np.mean(right, axis=(0, 2))
    assert noised < guess + 0.05 < at_a_third_of_the_noise


def test_a_missing_members_counts_by_class_no_longer_follow_from_two_totals():
    rng, others, missing = np.random.default_rng(0), scored(45, 0), scored(15, 1)

    def is_found(holders):
        with_them, without = (opened(each, holders, rng).given for each in (others + missing, others))
        return tuple(np.subtract(with_them, without)) == missing.given

    assert is_found(0) and np.mean([is_found(1) for _ in range(200)]) < 0.05


@pytest.mark.parametrize("study", [THREE, THREE._replace(counted_classes=0)])
def test_every_score_is_noised_but_the_count_of_labels(study):
    assert (sigmas(study) > 0).tolist() == [False] + [True] * (len(Sums().to_vector(study.counted_classes)) - 1)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([DEFAULT_TASK, MULTI_LABEL]), st.integers(2, 6), st.booleans(), st.integers(1, 2000), st.data())
def test_any_total_gives_possible_sums_and_sound_figures(task, classes, is_counted, labels, data):
    study, are_sets = Study.of(classes, task)._replace(counted_classes=classes * is_counted), task == MULTI_LABEL
    values = st.floats(-10, labels + 10) | st.floats(-1e12, 1e12)
    total = np.array([labels, *(data.draw(values) for _ in sigmas(study)[1:])])
    sums = estimate_sums(total, study)
    assert sums.labels == labels and sums.for_task(task).are_possible(labels, study.counted_classes)
    assert Sums.from_wire(sums.to_wire()) == sums
    quality = Quality.of(1, sums.for_task(task), study.labels, scale=() if are_sets else range(classes))
    assert all(0 <= (share or 0) <= 1 for share in (quality.accuracy, quality.macro_f1, *quality.recall.values()))
    assert 0 <= quality.calibrated_cross_entropy < math.inf


@pytest.mark.parametrize("labels", [0, -3])
def test_a_total_of_no_labels_is_empty_whatever_its_noise(labels):
    assert estimate_sums(np.array([labels, *[2.5] * 14]), THREE) == Sums()


def test_counts_that_are_possible_stay_and_others_move_to_the_nearest():
    sums = scored(60, 0)
    found = estimate_sums(sums.to_vector(3), THREE)
    assert (found.correct, found.given, found.chosen, found.right) == (
        sums.correct,
        sums.given,
        sums.chosen,
        sums.right,
    )
    found = estimate_sums(np.array([10, 7, 5, 5, 5, 5, 8, 6, -4, 5.2, 3.9, 0.9, 9, 2, 1]), THREE)
    assert (found.given, found.chosen, found.right, found.correct) == ((6, 4, 0), (5, 4, 1), (5, 3, 0), 8)


def test_noise_hardly_moves_the_temperature_of_few_labels_and_many_labels_still_decide_it():
    rng, few, many = np.random.default_rng(0), scored(50, 0), scored(2000, 0, too_sure_by=1.6)
    assert np.std([calibration(opened(few, 2, rng)).temperature for _ in range(100)]) < 0.08
    assert calibration(opened(many, 2, rng)).temperature == pytest.approx(1.6, abs=0.1)


@pytest.mark.parametrize(("task", "answer", "choices"), [(DEFAULT_TASK, "1", 3), (MULTI_LABEL, "1;2", 2)])
def test_a_confident_error_costs_no_more_than_the_bound_at_each_temperature(task, answer, choices):
    study = Study.of(3, task)
    objective = objective_of(task, study.labels)
    logits, targets = torch.tensor([[10.0, -10, -10]]), objective.targets([answer])
    clipped = objective.sums(logits, targets, bounds=loss_bounds(study))
    expected = math.log(choices) + np.array([6, 6 * 2**0.5, 6 / 2**0.5, 3])
    assert [clipped.loss, *clipped.tempered] == pytest.approx(expected)
    assert objective.sums(logits, targets).loss > 10
    assert objective.sums(logits / 10, targets, bounds=loss_bounds(study)) == objective.sums(logits / 10, targets)


@pytest.mark.parametrize(
    ("privacy", "is_estimate", "is_said"), [("secure", False, True), ("secure", True, False), ("plain", False, False)]
)
def test_the_notes_tell_of_the_noise_where_scores_were_counted_in_a_secure_sum(privacy, is_estimate, is_said):
    frozen = {"privacy": privacy, "tuning": "lora", "task": THREE.task, "labels": THREE.labels}
    record = Record(1, 0.0, None, frozen, {}, curve=(CurvePoint(1, scored(60, 0), 3, "", is_estimate),))
    assert any("noise" in note and " 3 " in note for note in record.quality(1).notes) == is_said
