import numpy as np
import pytest

from flead_common.study.label_types import label_type
from flead_common.texts.tally import Ballot


@pytest.mark.parametrize(("task", "kept"), [("text_classification", "a"), ("multi_label", "ab")])
def test_totals_that_no_votes_could_give_are_left_out(task, kept):
    totals = {"a": [1, 1, 1], "b": [3, 3, 0], "c": [2, 0, 2], "d": [3, 1, -1], "e": [-(2**30)] * 3, "f": [2**15] * 3}
    counted = Ballot.of(totals, label_type(task, ["good", "bad"])).counted(
        np.array(list(totals.values())) + 3, voters=3
    )
    assert counted == {key: totals[key] for key in kept}
