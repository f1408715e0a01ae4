import pytest

from flead_common.protocol.codes import Outcome, attempt_group, message_id
from flead_server.storage.spool import Holder, OpenRound, Spool

HOLDERS = (Holder("hal", 9, "ab" * 32),)
FORMER = OpenRound("sum1", 1.0, ("ana", "bo", "cy"), holders=HOLDERS, run=1)


def upload(spool, group, node):
    return spool.file(message_id(attempt_group(group, 0, [HOLDERS[0].key]), node), Outcome.UPDATE)


@pytest.fixture
def spool(tmp_path):
    (spool := Spool(tmp_path)).save_round(FORMER)
    for node in (2, 3, 4):
        upload(spool, "sum1", node).write_text(f"of {node}")
    return spool


@pytest.mark.parametrize("moved_before_a_crash", [[], [3], [3, 4]])
def test_unopened_uploads_are_carried_over_to_the_next_sum(spool, moved_before_a_crash):
    for node in moved_before_a_crash:
        upload(spool, "sum1", node).rename(upload(spool, "sum3", node))
    spool.carry_over(FORMER, "sum3", [3, 4, 5], now=7.0)
    assert spool.saved_round() == OpenRound("sum3", 7.0, holders=HOLDERS)
    left = {path: path.read_text() for path in spool.path.glob("sum*")}
    assert left == {upload(spool, "sum3", node): f"of {node}" for node in (3, 4)}


def test_with_no_upload_to_carry_over_the_spool_is_left_empty(spool):
    spool.carry_over(FORMER, "sum2", [5], now=7.0)
    assert not list(spool.path.iterdir())
