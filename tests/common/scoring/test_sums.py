from dataclasses import replace

import numpy as np
import pytest

from flead_common.scoring.sums import Sums

ANA = Sums(4, 2, 3.0, (3.5, 2.5, 2.25)).with_classes([0, 0, 1, 2], [0, 1, 1, 1], 3)
BO = Sums(2, 2, 0.5, (0.25, 0.75, 1.0)).with_classes([0, 0], [0, 0], 3)


def test_counts_by_class_add_up():
    assert (ANA.given, ANA.chosen, ANA.right) == ((2, 1, 1), (1, 3, 0), (1, 1, 0))
    assert Sums() + ANA + BO == Sums(6, 4, 3.5, (3.75, 3.25, 3.25), (4, 1, 1), (3, 3, 0), (3, 1, 0))


def test_a_total_never_holds_the_counts_of_only_some_scorers():
    assert sum([ANA, BO.without_classes(), ANA], Sums()) == (ANA + BO + ANA).without_classes()


@pytest.mark.parametrize("sums", [ANA, ANA.without_classes(), Sums(3, 1, 2.0), Sums()])
def test_sums_come_off_the_wire_as_they_went_on(sums):
    assert Sums.from_wire({**sums.to_wire(), "examples": 7}) == sums
    assert sums.are_possible(10, 3)


@pytest.mark.parametrize("wrong", [{"labels": 4.0}, {"loss": [3.0]}, {"tempered": 1.0}, {"given": [2.0, 1.0, 1.0]}])
def test_a_value_of_the_wrong_kind_is_not_read(wrong):
    with pytest.raises(TypeError):
        Sums.from_wire(ANA.to_wire() | wrong)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_sum_of_vectors_is_the_vector_of_the_sum(classes):
    total = sum(each.to_vector(classes) for each in (ANA, BO, Sums()))
    assert len(total) == Sums.vector_length(classes)
    assert total.tolist() == [6, 4, 3.5, 3.75, 3.25, 3.25, *[4, 1, 1, 3, 3, 0, 3, 1, 0] * bool(classes)]


def test_a_vector_without_tempered_losses_has_the_loss_in_their_place():
    assert ANA.to_vector(0).tolist() == [4, 2, 3.0, 3.5, 2.5, 2.25]
    assert Sums(4, 2, 3.0).to_vector(0).tolist() == [4, 2, 3.0, 3.0, 3.0, 3.0]


def test_missing_counts_are_not_summed_as_zeros():
    with pytest.raises(ValueError, match="counts for 3 classes"):
        ANA.without_classes().to_vector(3)


@pytest.mark.parametrize(
    "wrong",
    [
        {"correct": 5},
        {"tempered": (1.0,)},
        {"tempered": (1.0, 1.0, -1.0)},
        {"tempered": (1.0, 1.0, np.nan)},
        {"tempered": (1.0, 1.0, 1e9)},
        {"given": ()},
        {"given": (2, 1, 2)},
        {"chosen": (1, 4, -1)},
        {"right": (1, 1, 1)},
        {"given": (2, 2), "chosen": (2, 2), "right": (1, 1)},
    ],
)
def test_impossible_sums_are_caught(wrong):
    assert not replace(ANA, **wrong).are_possible(10, 3)


def test_there_is_a_limit_to_the_labels():
    assert not ANA.are_possible(3, 3)
